"""Our masks against nnU-Net's, for models that it has trained briefly and for seeded networks under real plans."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np

import monai_ext
from benchmarks.harness import header
from benchmarks.nnunet_folders.folders import Peer, archive_of, as_old_plans
from benchmarks.segmenters.runs import attempt, report

# Whether it is residual, its configuration, its folds and its steps.
TRAINED = {
    "3d_fullres": (False, "3d_fullres", 1, 100),
    "3d_lowres, two folds": (False, "3d_lowres", 2, 150),
    "2d": (False, "2d", 1, 150),
    "3d_lowres, residual, regions, reorienting": (True, "3d_lowres", 1, 150),
}
# The encoder, task and configuration; the scan, and the part of it that makes a window or two; and a change of plans.
SEEDED = {
    "Brain tumour": ("ConvolutionalEncoder", "BrainTumour", "3d_fullres", "mr", np.s_[10:130, 10:160, 40:150], None),
    "Heart": ("ResidualEncoderM", "Heart", "3d_fullres", "mr", np.s_[:, 10:200, 40:160], None),
    "Prostate": ("ResidualEncoderM", "Prostate", "3d_fullres", "mr", np.s_[20:160, 30:180, 60:140], None),
    "Hippocampus": ("ResidualEncoderL", "Hippocampus", "3d_fullres", "mr", np.s_[40:90, 70:140, 40:90], None),
    "Liver": ("ConvolutionalEncoder", "Liver", "3d_lowres", "ct", np.s_[60:460, 100:400, :60], None),
    "Spleen": ("ConvolutionalEncoder", "Spleen", "2d", "ct", np.s_[:, :, :4], None),
    "Colon, old plans": (
        "ConvolutionalEncoder",
        "Colon",
        "3d_fullres",
        "ct",
        np.s_[100:350, 150:340, :60],
        as_old_plans,
    ),
}


def compared(ours: Path, theirs: Path) -> list[str]:
    """The voxels that differ, and the lowest Dice of any class: over all scans, and in any one."""
    counts, differing, total = [], 0, 0
    for path in sorted(theirs.glob("*.nii.gz")):
        (own,) = ours.glob(path.name.replace(".nii.gz", "*.nii.gz"))
        first, second = (np.asarray(nibabel.load(file).dataobj).ravel() for file in (own, path))
        counts.append([np.bincount(values, minlength=256) for values in (first[first == second], first, second)])
        differing, total = differing + np.count_nonzero(first != second), total + first.size
    shared, *sizes = np.moveaxis(counts, 1, 0)
    with np.errstate(invalid="ignore"):
        dices = 2 * shared.sum(0) / sum(sizes).sum(0), 2 * shared / sum(sizes)
    return [f"{differing:,} of {total:,}", *(f"{np.nanmin(dice):.4f}" for dice in dices)]


def compare(title: str, peer: Peer, results: Path, scans: Path, home: Path) -> None:
    peer.run(home / "theirs.json", "masks", results, scans, home / "theirs")
    shutil.rmtree(home / "ours", ignore_errors=True)
    monai_ext.predict(monai_ext.pack_nnunet(results, home / "model", overwrite=True), scans, home / "ours")
    report(peer.work, title, *compared(home / "ours", home / "theirs"))


def run(scans, plans: Path, hippocampus: Path, peer: Peer, only: Sequence[str]) -> None:
    header("Model", "Voxels that differ", "Lowest Dice of a class", "In any one scan")
    for number, (title, recipe) in enumerate(TRAINED.items()):
        if not only or "trained" in only:
            with attempt(title):
                compare(f"Trained: {title}", peer, *peer.trained(hippocampus, *recipe), peer.work / f"trained_{number}")
    for title, (encoder, task, configuration, kind, part, edit) in SEEDED.items():
        if not only or "seeded" in only:
            with attempt(title):
                results = peer.seeded(task, archive_of(plans, encoder, task), configuration, edit)
                folder = _cut(getattr(scans, kind)["image"], part, results)
                compare(f"Seeded: {title}, {configuration}, {encoder}", peer, results, folder, results.parent)


def _cut(file: str, part: tuple[slice, ...], results: Path) -> Path:
    """Each further channel is another power of the scan."""
    image, folder = nibabel.load(file).slicer[part], results.with_name("scans")
    voxels = image.get_fdata(dtype=np.float32)
    folder.mkdir(exist_ok=True)
    for channel in range(len(json.loads((results / "dataset.json").read_text())["channel_names"])):
        values = np.sign(voxels) * abs(voxels) ** (1 / (1 + channel))
        nibabel.save(nibabel.Nifti1Image(values, image.affine), folder / f"scan_{channel:04}.nii.gz")
    return folder
