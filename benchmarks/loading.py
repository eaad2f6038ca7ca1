"""``LoadImaged`` on a 1 mm head in ``.nii.gz``, one thread, against MONAI, with the results checked equal."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import monai.transforms
import nibabel
import numpy as np
import torch

import monai_ext.transforms
from benchmarks.harness import header, median_times, ms, row, verdict

TARGET = 2.5


def write_template(folder: Path) -> list[Path]:
    """The template as it is distributed, and in float32 as most processed scans are."""
    from nilearn.datasets import MNI152_FILE_PATH

    template = nibabel.load(MNI152_FILE_PATH)
    floats = folder / "mni152_float32.nii.gz"
    nibabel.Nifti1Image(template.get_fdata(dtype=np.float32), template.affine).to_filename(floats)
    return [Path(MNI152_FILE_PATH), floats]


def run(head_files: Sequence[str] | None, rounds: int) -> None:
    header("File", "Stored as", "MONAI (ms)", "Ours (ms)", "Ratio", "Target")
    with TemporaryDirectory() as folder:
        for path in map(Path, head_files or write_template(Path(folder))):
            loads = [partial(t.LoadImaged("image"), {"image": path}) for t in (monai.transforms, monai_ext.transforms)]
            expected, result = (load()["image"] for load in loads)
            if not (torch.equal(result, expected) and torch.equal(result.affine, expected.affine)):
                raise AssertionError(f"the results differ for {path}")
            slow, fast = median_times(loads, rounds)
            stored = f"{'×'.join(map(str, result.shape))} {nibabel.load(path).get_data_dtype().name}"
            row(path.name, stored, ms(slow), ms(fast), f"{slow / fast:.1f}×", verdict(slow / fast, TARGET))
