"""Time for each voxel and peak memory, from a small volume to a whole-body CT."""

import math
import tracemalloc

import monai_ext.transforms as ours
from benchmarks.harness import KEYS, MODES, SameDraw, header, median_times, noise, row, verdict
from benchmarks.transforms import MOTION
from monai_ext.kernels import buffers

SHAPES = [(128, 128, 128), (256, 256, 300), (512, 512, 600)]
WORK = {
    "RandAffined": ours.RandAffined(KEYS, **MOTION),
    "Spacingd": ours.Spacingd(KEYS, 1.1, mode=MODES),
    "RandGridDistortiond": ours.RandGridDistortiond(KEYS, prob=1, mode=MODES),
    "Rand3DElasticd": ours.Rand3DElasticd(KEYS, (5, 8), (100, 200), **MOTION),
    "RandWarpd": ours.RandWarpd(KEYS, label_keys="label", rotate_range=0.3, deform_range=(4, 8)),
}


def peak_over_output(name: str, once) -> float:
    """NumPy and Numba both allocate through Python, so tracemalloc sees all that these transforms take."""
    buffers.release()  # Or the result would lie in memory that was taken before.
    tracemalloc.start()
    result = once()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    noise_field = 3 * result["image"].nbytes if name == "Rand3DElasticd" else 0
    return (peak - noise_field) / sum(result[key].nbytes for key in KEYS)


def run() -> None:
    cells: dict[str, list[tuple[float, float]]] = {name: [] for name in WORK}
    for shape in SHAPES:
        sample = noise(shape)
        for name, transform in WORK.items():
            once = SameDraw(transform, sample)
            (seconds,) = median_times([once], 3)
            cells[name].append((seconds / math.prod(shape) * 1e9, peak_over_output(name, once)))

    header("ns for each input voxel; peak memory over output", *("×".join(map(str, s)) for s in SHAPES), "Target")
    for name, found in cells.items():
        target = verdict(1.3**2 / max(memory for _, memory in found), 1.3)
        row(name, *(f"{time:.1f} ns; {memory:.2f}×" for time, memory in found), f"at most {target}")
    print("\nThe memory of Rand3DElasticd is without its noise field: three float32 values for each output voxel.")
