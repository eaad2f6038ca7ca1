"""What follows the network: stitching its windows, exporting a mask and scoring it. The results must be MONAI's."""

import collections
import functools
import time
from importlib import import_module

import nibabel
import numpy as np
import torch
from monai.data import MetaTensor
from scipy import ndimage

from benchmarks.harness import apart, header, ms, row, verdict
from benchmarks.recipes import LIBRARIES, ct_steps
from benchmarks.scans import ORGANS, SPACING
from monai_ext import transforms

CLASSES = 14


def logits_for(label: torch.Tensor) -> torch.Tensor:
    """As a trained network's: sure inside each organ, and noisy where two meet."""
    logits = torch.randn(CLASSES, *label.shape[1:], generator=torch.Generator().manual_seed(0)).mul_(0.5)
    for number in range(ORGANS + 1):
        logits[number] += torch.from_numpy(10 * ndimage.uniform_filter((label[0] == number).float().numpy(), 3))
    return logits


def export(library: str, scans):
    t, folder = import_module(f"{library}.transforms"), scans.folder / f"{library}_masks"
    preprocessing = t.Compose(ct_steps(t))
    sample = preprocessing(scans.ct) | {"pred": MetaTensor(np.load(scans.folder / "logits.npy"))}
    steps = [
        t.Activationsd("pred", softmax=True),
        t.Invertd("pred", preprocessing, "image", nearest_interp=False),
        t.AsDiscreted("pred", argmax=True),
        t.SaveImaged("pred", output_dir=folder, separate_folder=False, print_log=False),
    ]
    return functools.partial(t.Compose(steps), sample), lambda _: np.asarray(
        nibabel.load(next(folder.iterdir())).dataobj
    )


class Network:
    """It gives fresh logits, as a real one does, and counts the time that making and freeing them takes."""

    seconds = 0.0
    scale = torch.linspace(-1, 1, CLASSES).reshape(-1, 1, 1, 1)

    def __init__(self) -> None:
        self.outputs = collections.deque(maxlen=3)  # Longer than an inferer keeps them.

    def __call__(self, windows: torch.Tensor) -> torch.Tensor:
        start = time.perf_counter()
        self.outputs.append(windows * self.scale)
        Network.seconds += time.perf_counter() - start
        return self.outputs[-1]


def window(library: str, image: torch.Tensor):
    inferer = import_module(f"{library}.inferers").SlidingWindowInferer(96, overlap=0.5, mode="gaussian")
    return functools.partial(inferer, image[None], Network()), np.asarray


def score(library: str, predicted: torch.Tensor, true: torch.Tensor):
    m = import_module(f"{library}.metrics")

    def work():
        dice = m.DiceMetric(include_background=False)(predicted, true)
        return dice, m.HausdorffDistanceMetric(percentile=95)(predicted, true, spacing=SPACING)

    return work, lambda values: torch.cat(values).numpy()


def compare(name: str, recipe, target: float, rounds: int, tolerance: float = 0) -> None:
    """Each library gives its work, and what reads the result. Ours is compiled first."""
    works = [recipe(library) for library in LIBRARIES]
    works[1][0]()
    times, results = np.empty((rounds, 2)), [None, None]
    for turn, side in np.ndindex(times.shape):
        results[side], Network.seconds, start = None, 0.0, time.perf_counter()
        results[side] = works[side][0]()
        times[turn, side] = time.perf_counter() - start - Network.seconds
    expected, found = (read(result) for (_, read), result in zip(works, results, strict=True))
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=0, err_msg=name)
    slow, fast = np.median(times, axis=0)
    row(name, ms(slow), ms(fast), f"{slow / fast:.1f}×", verdict(slow / fast, target))


def export_once(library: str, scans) -> None:
    torch.set_num_threads(1)
    export(library, scans)[0]()


def run(scans) -> None:
    header("Recipe", "MONAI (ms)", "Ours (ms)", "Ratio", "Target")
    coarse = transforms.Compose(ct_steps(transforms))(scans.ct)
    np.save(scans.folder / "logits.npy", logits_for(coarse["label"].as_tensor()))
    compare("export", functools.partial(export, scans=scans), 20, rounds=2)
    compare("window", functools.partial(window, image=coarse["image"].as_tensor()), 1.7, rounds=5)
    # The prediction is the label after a round trip through the coarse grid, moved by a few voxels.
    true = transforms.LoadImage(ensure_channel_first=True)(scans.ct["label"])
    predicted = transforms.ResampleToMatch(mode="nearest")(coarse["label"], true).roll((2, -1), (1, 2))
    pair = [transforms.AsDiscrete(to_onehot=ORGANS + 1)(mask)[None] for mask in (predicted, true)]
    compare("score", functools.partial(score, predicted=pair[0], true=pair[1]), 8, rounds=2, tolerance=1e-6)
    theirs, ours = (apart(export_once, library, scans)[1] for library in LIBRARIES)
    print(f"\nA process that exports once peaks at {theirs:.2f} GB with MONAI, and at {ours:.2f} GB with ours.")
