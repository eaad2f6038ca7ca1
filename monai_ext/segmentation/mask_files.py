"""The files of a job's masks: what each is called, and whose it is."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from monai_ext.cohort.masked import case_name
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.images.nifti import read_header
from monai_ext.io.images.writing import write_nifti
from monai_ext.segmentation.grids import ScanGrid

_SUFFIX = ".nii.gz"
_STAMP = b"monai-ext "
_LONGEST_NAME = 200


class MaskFiles:
    """A mask's header names the key of the scan and model that it came from, so no other file can pass for it."""

    def __init__(self, folder: Path, samples: Sequence[Sample]) -> None:
        self.folder, self._samples = folder, samples
        self._paths = {sample: folder / (stem + _SUFFIX) for sample, stem in distinct_stems(samples).items()}
        self._by_name: dict[str, list[Path]] = {}
        for sample, path in self._paths.items():
            self._by_name.setdefault(sample.name, []).append(path)

    def path_of(self, sample: Sample) -> Path:
        return self._paths[sample]

    def make_way(self, *, resumes: bool, overwrite: bool) -> None:
        """Refuse to replace what is not this job's, and remove what a killed run has left half written."""
        given = (file for s in self._samples for file in (s.source, *s.channels, *s.masks) if isinstance(file, Path))
        inputs = set(map(os.path.realpath, given))
        for path in filter(os.path.lexists, self._paths.values()):
            if os.path.realpath(path) in inputs:
                raise InputError(f"a mask would replace the input {path}; choose another --out")
            if not overwrite and not (resumes and _stamp_of(path).startswith(_STAMP)):
                raise InputError(f"{path} exists and is not from this job; choose another folder or pass --overwrite")
        for draft in self.folder.glob(f".*{_SUFFIX}.*.partial"):
            draft.unlink()

    def write(self, sample: Sample, labels: np.ndarray, grid: ScanGrid, key: str) -> None:
        image = grid.image_of(labels)
        image.header["descrip"] = _STAMP + key.encode()
        write_nifti(image, self._paths[sample])

    def is_written(self, name: str, key: str) -> bool:
        return any(_stamp_of(path) == _STAMP + key.encode() for path in self._by_name[name])


def distinct_stems(samples: Sequence[Sample]) -> dict[Sample, str]:
    """Each scan's own name. Where several have one, even but for case, their folders' names go before it."""
    choices = {(sample.name, sample.identity()): _stems_for(sample) for sample in samples}
    while True:
        folded = {scan: normalize("NFC", stems[0]).casefold() for scan, stems in choices.items()}
        counts = Counter(folded.values())
        clashing = [stems for scan, stems in choices.items() if counts[folded[scan]] > 1 and len(stems) > 1]
        if not clashing:
            return {sample: choices[sample.name, sample.identity()][0] for sample in samples}
        for stems in clashing:
            del stems[0]


def _stems_for(sample: Sample) -> list[str]:
    """From the shortest to one that no other scan can have."""
    if isinstance(sample.source, Path):
        path = Path(os.path.abspath(sample.source))
        own, folders = case_name(path), list(path.parts[1:-1])
        if sample.masks and own == f"{case_name(sample.masks[0])}_0000":  # As nnU-Net names a case's first channel.
            own = own.removesuffix("_0000")
    else:
        own, folders = re.sub(r"\W+", "_", Path(sample.name).name), []
    stems = ["_".join([*folders[start:], own]).lstrip(".") for start in range(len(folders), -1, -1)]
    digest = hashlib.sha256(ascii([sample.name, sample.identity()]).encode()).hexdigest()[:12]
    return [*(stem for stem in stems if 0 < len(os.fsencode(stem)) <= _LONGEST_NAME), f"{stems[0][:40]}_{digest}"]


def _stamp_of(path: Path) -> bytes:
    try:
        return read_header(path)["descrip"].item() if path.is_file() else b""
    except Exception:  # Whatever is wrong with it, it is not a mask of ours.
        return b""
