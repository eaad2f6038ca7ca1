"""The peak memory of ``predict`` at 1,000 and 10,000 scans, each count in a process of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import torch

from benchmarks.harness import header, row
from monai_ext.classification import SmallConvNet, pack

COUNTS = (1_000, 10_000)
SHAPE = (64, 64, 64)
CONFIG = {
    "classes": ["a", "b"],
    "network": {"_target_": "SmallConvNet"},
    "preprocessing": [
        {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"},
        {"_target_": "Resized", "keys": "image", "spatial_size": [24, 24, 24]},
    ],
}
# Linux's getrusage would report the parent's peak if that were higher.
JOB = """
import re, sys
from monai_ext.classification import predict
done = predict(*sys.argv[1:], device="cpu", backend="torch")
print(done.count, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def peak_mib(folder: Path, count: int) -> float:
    scans = folder / str(count)
    scans.mkdir()
    for number in range(count):
        os.symlink(folder / "scan.nii", scans / f"{number}.nii")
    command = [sys.executable, "-c", JOB, folder / "model", scans, folder / f"{count}.csv"]
    scored, kib = map(int, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split())
    if scored != count:
        raise AssertionError(f"only {scored} of {count} scans were scored")
    return kib / 1024


def run() -> None:
    if sys.platform != "linux":
        print("This benchmark reads Linux's /proc.")
        return
    voxels = np.random.default_rng(0).random(SHAPE, np.float32)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(folder / "scan.nii")
        torch.save(SmallConvNet().state_dict(), folder / "weights.pt")
        pack(CONFIG, folder / "weights.pt", folder / "model")
        peak_mib(folder, 1)  # Compiling the kernels takes more memory than any job.
        peaks = [peak_mib(folder, count) for count in COUNTS]
    header("Scans", "Their voxels (MiB)", "Peak memory (MiB)")
    for count, peak in zip(COUNTS, peaks, strict=True):
        row(f"{count:,}", f"{count * voxels.nbytes / 2**20:,.0f}", f"{peak:.0f}")
    print(f"\nEach further scan adds {(peaks[1] - peaks[0]) * 1024 / (COUNTS[1] - COUNTS[0]):.1f} KiB.")
