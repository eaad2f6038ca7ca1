"""The headline: one thread, a 1 mm head and its mask, against MONAI, with the results checked equal."""

from types import ModuleType

import monai.transforms
import numpy as np

import monai_ext.transforms
from benchmarks.harness import KEYS, MODES, SameDraw, header, median_times, ms, row, verdict

MOTION = {"prob": 1, "rotate_range": (0.3,) * 3, "scale_range": (0.1,) * 3, "translate_range": (10,) * 3, "mode": MODES}
PATCH = (128, 128, 128)
SPACING = (1.5, 1.5, 2.0)


def chain(library: ModuleType, lazy: bool):
    steps = [
        library.Spacingd(KEYS, (1.2, 1.2, 1.2), mode=MODES),
        library.RandFlipd(KEYS, prob=1, spatial_axis=0),
        library.RandRotated(KEYS, 0.3, 0.3, 0.3, prob=1, mode=MODES),
        library.RandZoomd(KEYS, prob=1, mode=("trilinear", "nearest")),
        library.RandSpatialCropd(KEYS, PATCH),
    ]
    # MONAI's lazy mode forgets each step's mode unless it is told again.
    overrides = {key: {"mode": mode} for key, mode in zip(KEYS, MODES, strict=True)}
    return library.Compose(steps, lazy=lazy, overrides=overrides if library is monai.transforms else None)


# The name, the least ratio that we aim for, and how to build it from either library.
WORK = [
    ("RandAffined, zeros padding", 30, lambda t: t.RandAffined(KEYS, padding_mode="zeros", **MOTION)),
    ("RandAffined, reflection padding", 30, lambda t: t.RandAffined(KEYS, **MOTION)),
    ("RandAffined to 128³", 20, lambda t: t.RandAffined(KEYS, PATCH, **MOTION)),
    ("RandRotated", 25, lambda t: t.RandRotated(KEYS, 0.3, 0.3, 0.3, prob=1, mode=MODES)),
    ("Spacingd to 1.5×1.5×2 mm", 30, lambda t: t.Spacingd(KEYS, SPACING, mode=MODES)),
    ("Rand3DElasticd to 128³", 25, lambda t: t.Rand3DElasticd(KEYS, (5, 8), (100, 200), PATCH, **MOTION)),
    ("RandGridDistortiond", 25, lambda t: t.RandGridDistortiond(KEYS, prob=1, mode=MODES)),
    ("RandZoomd, trilinear", 2.5, lambda t: t.RandZoomd(KEYS, prob=1, mode=("trilinear", "nearest"))),
    ("Resized to 96³, area", 2.5, lambda t: t.Resized(KEYS, (96, 96, 96), mode=("area", "nearest"))),
    ("Five-step lazy chain, against MONAI's lazy", 13, lambda t: chain(t, lazy=True)),
]


def check_equal(transform, sample: dict, expected: dict) -> str:
    """Images must agree within a thousandth of their range, and labels everywhere."""
    result = SameDraw(transform, sample)()
    error = float((result["image"] - expected["image"]).abs().max() / np.ptp(sample["image"].numpy()))
    differing = int((result["label"] != expected["label"]).sum())
    if error > 1e-3 or differing:
        raise AssertionError(f"the results differ: the image by {error:.1e} of its range, and {differing} labels")
    return f"{error:.0e}"


def run(head: dict, rounds: int) -> None:
    header("Work", "MONAI (ms)", "Ours (ms)", "Ratio", "Target", "Difference")

    def compare(name: str, target: float, reference, mine, difference: str) -> None:
        slow, fast = median_times([SameDraw(reference, head), SameDraw(mine, head)], rounds)
        row(name, ms(slow), ms(fast), f"{slow / fast:.1f}×", verdict(slow / fast, target), difference)

    for name, target, build in WORK:
        reference, mine = build(monai.transforms), build(monai_ext.transforms)
        compare(name, target, reference, mine, check_equal(mine, head, SameDraw(reference, head)()))
    eager, lazy = chain(monai.transforms, lazy=False), chain(monai_ext.transforms, lazy=True)
    compare("The same, against MONAI's eager", 45, eager, lazy, "eager blurs three times")
