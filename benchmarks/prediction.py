"""DenseNet121 at 96³ over 1 mm .nii.gz heads on every core, against the loop of MONAI's 3D classification tutorial."""

import csv
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import nibabel
import numpy as np
import torch
from monai.data import DataLoader, ImageDataset
from monai.networks.nets import DenseNet121
from monai.transforms import Compose, EnsureChannelFirst, Resize, ScaleIntensity

from benchmarks.harness import header, median_times, row, verdict
from monai_ext.classification import pack, predict
from monai_ext.models.hardware import has_bf16

CONFIG = Path(__file__).parents[1] / "examples" / "classification_3d" / "densenet121.yaml"
SCANS_PER_CORE = 24
MOST_ROUNDS = 2


def write_heads(head_files: Sequence[str] | None, folder: Path, count: int) -> list[str]:
    """Each is the head in float32 with another shift and contrast, so that a row in the wrong place would show."""
    if head_files:
        head = nibabel.load(head_files[0])
    else:
        from nilearn import datasets

        head = datasets.load_mni152_template(resolution=1)
    name = Path(head_files[0]).name if head_files else "MNI152"
    print(f"{count} variants of {name}, {'×'.join(map(str, head.shape))}\n")
    voxels, paths = np.abs(head.get_fdata(dtype=np.float32)), [str(folder / f"{n:03}.nii.gz") for n in range(count)]
    for number, path in enumerate(paths):
        nibabel.Nifti1Image(np.roll(voxels, number % 16, 0) ** (0.7 + number / count), head.affine).to_filename(path)
    return paths


def tutorial_loader(scans: list[str], workers: int) -> DataLoader:
    transform = Compose([ScaleIntensity(), EnsureChannelFirst(), Resize((96, 96, 96))])
    return DataLoader(ImageDataset(scans, transform=transform), batch_size=2, num_workers=workers)


@torch.no_grad()
def tutorial(weights: Path, scans: list[str], workers: int) -> np.ndarray:
    network = DenseNet121(spatial_dims=3, in_channels=1, out_channels=2)
    network.load_state_dict(torch.load(weights, weights_only=True))
    network.eval()
    return torch.cat([network(images).softmax(1) for images in tutorial_loader(scans, workers)]).numpy()


@torch.no_grad()
def write_weights(path: Path, scans: list[str]) -> None:
    """Random weights, with the running statistics of real heads so that the output depends on the scan."""
    torch.manual_seed(0)
    norm = ("batch", {"momentum": None})
    network = DenseNet121(spatial_dims=3, in_channels=1, out_channels=2, norm=norm)
    network(next(iter(tutorial_loader([scans[0], scans[-1]], 0))))
    torch.save(network.state_dict(), path)


def compare(folder: Path, scans: list[str], cores: int, rounds: int) -> None:
    weights = folder / "weights.pt"
    write_weights(weights, scans)
    model = pack(CONFIG, weights, folder / "model")
    counts = sorted({0, 1, min(cores, 2), cores})
    trials = median_times([lambda n=n: tutorial(weights, scans[: 4 * cores], n) for n in counts], 1)
    workers = counts[int(np.argmin(trials))]
    found: dict[str, np.ndarray] = {}

    def theirs() -> None:
        found["tutorial"] = tutorial(weights, scans, workers)

    def ours(backend: str, precision: str, inputs: list[str] = scans) -> Callable[[], None]:
        def run() -> None:
            done = predict(
                model, inputs, folder / "p.csv", device="cpu", backend=backend, precision=precision, overwrite=True
            )
            with done.out.open(encoding="utf-8", newline="") as file:
                found[f"{backend}, {precision}"] = np.array([cells[2:4] for cells in csv.reader(file)][1:], float)

        return run

    precisions = ["fp32", "bf16"] if has_bf16(torch.device("cpu")) else ["fp32"]
    backends = ["torch", "openvino"] if find_spec("openvino") else ["torch"]
    ways = [(backend, precision) for precision in precisions for backend in backends]
    notes = []
    for way in ways:
        start = time.perf_counter()
        ours(*way, scans[:1])()
        notes.append(f"{', '.join(way)}: {time.perf_counter() - start:.1f} s")
    slow, *times = median_times([theirs, *(ours(*way) for way in ways)], rounds)

    header("Loop", "Scans a second", "Ratio", "Target", "Largest difference")
    row(f"MONAI's tutorial, {workers} worker(s), the best of {counts}", f"{len(scans) / slow:.2f}", "", "", "")
    for (backend, precision), seconds in zip(ways, times, strict=True):
        error = np.abs(found[f"{backend}, {precision}"] - found["tutorial"]).max()
        if error > (1e-4 if precision == "fp32" else 1e-2):
            raise AssertionError(f"the probabilities of {backend} in {precision} differ by {error:.1e}")
        target = 5.5 if precision == "bf16" else 3.5 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 1.5
        ratio = slow / seconds
        judged = verdict(ratio, target) if backend == backends[-1] else ""
        row(f"predict, {backend}, {precision}", f"{len(scans) / seconds:.2f}", f"{ratio:.2f}×", judged, f"{error:.0e}")
    print(f"\n{cores} cores. Every time includes opening the model; OpenVINO's conversion is cached.")
    print(f"A first job of one scan, with any conversion: {'; '.join(notes)}.")
    print(f"The scans' probabilities span {np.ptp(found['tutorial'][:, 0]):.2f}.")
    if len(precisions) == 1:
        print("This CPU has no bf16 instructions, so bf16 is not measured.")


def run(head_files: Sequence[str] | None, rounds: int) -> None:
    before, cores = (
        torch.get_num_threads(),
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
    )
    torch.set_num_threads(cores)
    try:
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, XDG_CACHE_HOME=folder):
            scans = write_heads(head_files, Path(folder), SCANS_PER_CORE * cores)
            compare(Path(folder), scans, cores, min(rounds, MOST_ROUNDS))
    finally:
        torch.set_num_threads(before)
