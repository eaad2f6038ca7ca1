"""Time us against MONAI on a CUDA card: ``python -m benchmarks.gpu``. Nothing else should use the card meanwhile."""

import time
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module

import numpy as np
import torch

from benchmarks.harness import KEYS, MODES, as_sample, describe_machine, header, ms, row
from benchmarks.recipes import LIBRARIES, RECIPES, epoch

SHAPE = (256, 256, 128)  # The recipes' CT, once it has been resampled.
CLASSES = 8
ROUNDS, LEAST_ROUNDS, SECONDS_A_ROW = 15, 3, 8
MOTION = {"prob": 1, "rotate_range": (0.3,) * 3, "scale_range": (0.1,) * 3, "mode": MODES}
RESIZING = ("trilinear", "nearest-exact")


def lazy_chain(t, patch: Sequence[int]):
    steps = [
        t.Spacingd(KEYS, (1.37,) * 3, mode=MODES),
        t.RandFlipd(KEYS, prob=1, spatial_axis=0),
        t.RandRotated(KEYS, 0.3, 0.3, 0.3, prob=1, mode=MODES),
        t.RandSpatialCropd(KEYS, patch),
    ]
    # MONAI's lazy mode forgets each step's mode unless it is told again.
    overrides = {key: {"mode": mode} for key, mode in zip(KEYS, MODES, strict=True)}
    return t.Compose(steps, lazy=True, overrides=overrides if t.__name__ == "monai.transforms" else None)


# How to build each from a library, for a patch of half the scan's sides.
STEPS = {
    "RandAffined": lambda t, patch: t.RandAffined(KEYS, **MOTION),
    "RandRotated": lambda t, patch: t.RandRotated(KEYS, 0.3, 0.3, 0.3, prob=1, mode=MODES),
    "Spacingd": lambda t, patch: t.Spacingd(KEYS, (2.25, 2.25, 3), mode=MODES),
    "RandZoomd": lambda t, patch: t.RandZoomd(KEYS, prob=1, mode=RESIZING),
    "Resized": lambda t, patch: t.Resized(KEYS, patch, mode=RESIZING),
    "Rand3DElasticd": lambda t, patch: t.Rand3DElasticd(KEYS, (5, 8), (100, 200), patch, **MOTION),
    "RandGridDistortiond": lambda t, patch: t.RandGridDistortiond(KEYS, prob=1, mode=MODES),
    "NormalizeIntensityd": lambda t, patch: t.NormalizeIntensityd("image", nonzero=True),
    "A lazy chain": lazy_chain,
}


def phantom(shape: Sequence[int]) -> dict:
    """A noisy body in air, with shells of each class."""
    radius = np.sqrt(sum(line**2 for line in np.ix_(*(np.linspace(-1, 1, size) for size in shape))))
    label = np.ceil((0.6 - radius).clip(0) / 0.6 * (CLASSES - 1))
    image = (radius < 0.95) * (0.3 + 0.05 * label + 0.1 * np.random.default_rng(0).random(shape))
    return as_sample(image, label, np.diag([1.5, 1.5, 1.5, 1]))


def seconds_of(run: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    run()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def compare(name: str, prepares: Sequence[Callable], rounds: int, calls: int = 1) -> None:
    """Each of ``prepares`` seeds its library and returns the work, which gives a list of samples.

    The first run warms up and is compared. Then the two take turns, for fewer rounds if the row's time runs out.
    """
    pairs = list(zip(*(prepare()() for prepare in prepares), strict=True))
    error = max(float((a["image"] - b["image"]).abs().max() / (a["image"].max() - a["image"].min())) for a, b in pairs)
    differing = sum(int((a["label"] != b["label"]).sum()) for a, b in pairs)
    times: list[list[float]] = []
    while len(times) < rounds and (len(times) < LEAST_ROUNDS or np.sum(times) < SECONDS_A_ROW):
        times.append([seconds_of(prepare()) for prepare in prepares])
    slow, fast = np.median(times, axis=0) / calls
    row(name, ms(slow), ms(fast), f"{slow / fast:.1f}×", len(times), f"{error:.0e}", differing)


def step_on_card(build: Callable, library: str, sample: dict) -> Callable:
    transform = build(import_module(f"{library}.transforms"), [size // 2 for size in sample["image"].shape[1:]])

    def prepare() -> Callable[[], list]:
        own = {key: value.cuda() for key, value in sample.items()}  # Some of MONAI's write into their input.
        if hasattr(transform, "set_random_state"):
            transform.set_random_state(1)
        return lambda: [transform(own)]

    return prepare


def recipe_on_card(name: str, library: str, sample: dict, reads: int) -> Callable:
    """The recipe's random steps, on a scan that is cached on the card, with MONAI's advice not to copy the cache."""
    t, data = (import_module(f"{library}.{part}") for part in ("transforms", "data"))
    steps = RECIPES[name].steps(t)
    first = next(number for number, step in enumerate(steps) if isinstance(step, t.Randomizable))
    chain = t.Compose([t.EnsureTyped(KEYS, dtype=torch.float32, device="cuda"), *steps[first:]])
    loader = data.DataLoader(data.CacheDataset([sample], chain, progress=False, copy_cache=False), sampler=[0] * reads)

    def prepare() -> Callable[[], list]:
        batches = epoch(loader)
        return lambda: list(batches)

    return prepare


def _titles(first: str) -> None:
    print()
    header(first, "MONAI (ms)", "Ours (ms)", "Ratio", "Rounds", "Largest error", "Labels that differ")


def time_steps(shape: Sequence[int] = SHAPE, rounds: int = ROUNDS) -> None:
    _titles(f"One step at {'×'.join(map(str, shape))}")
    sample = phantom(shape)
    for name, build in STEPS.items():
        compare(name, [step_on_card(build, library, sample) for library in LIBRARIES], rounds)


def time_recipes(
    names: Sequence[str] = ("spleen", "btcv", "dynunet", "heavy"),
    shape: Sequence[int] = SHAPE,
    rounds: int = ROUNDS,
    reads: int | None = None,
) -> None:
    _titles("One read of a recipe")
    sample = phantom(shape)
    for name in names:
        count = reads or RECIPES[name].reads
        compare(name, [recipe_on_card(name, library, sample, count) for library in LIBRARIES], rounds, count)


def describe_card() -> str:
    if not torch.cuda.is_available():
        cause = "finds no CUDA card" if torch.version.cuda else "was built without CUDA"
        raise SystemExit(f"This needs a GPU, but torch {torch.__version__} {cause}. `make test` needs none.")
    return f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}, beside {describe_machine()}"


def main() -> None:
    print(describe_card())
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    time_steps()
    time_recipes()


if __name__ == "__main__":
    main()
