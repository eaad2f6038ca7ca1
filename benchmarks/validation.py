"""What follows the network: stitching its windows, exporting a mask and scoring it. The results must be MONAI's."""

import functools
import time
from importlib import import_module

import nibabel
import numpy as np
import torch
from monai.data import MetaTensor
from scipy import ndimage

from benchmarks.harness import header, ms, peak_bytes, row, verdict
from benchmarks.recipes import LIBRARIES, ct_steps
from benchmarks.scans import ORGANS, SPACING
from monai_ext import transforms
from monai_ext.kernels import buffers

CLASSES = 14
ROUNDS = 2  # MONAI's export takes most of a minute.


def logits_for(label: torch.Tensor) -> torch.Tensor:
    """As a trained network's: sure inside each organ, and noisy where two meet."""
    logits = torch.randn(CLASSES, *label.shape[1:], generator=torch.Generator().manual_seed(0)).mul_(0.5)
    for number in range(ORGANS + 1):
        logits[number] += torch.from_numpy(10 * ndimage.uniform_filter((label[0] == number).float().numpy(), 3))
    return logits


def export(library: str, scans, logits: torch.Tensor):
    t, folder = import_module(f"{library}.transforms"), scans.folder / f"{library}_masks"
    preprocessing = t.Compose(ct_steps(t))
    sample = preprocessing(scans.ct) | {"pred": MetaTensor(logits)}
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
    """It gives fresh logits, as a real one does, and counts the time that this takes."""

    seconds = 0.0
    scale = torch.linspace(-1, 1, CLASSES).reshape(-1, 1, 1, 1)

    def __call__(self, windows: torch.Tensor) -> torch.Tensor:
        start = time.perf_counter()
        logits = windows * self.scale
        Network.seconds += time.perf_counter() - start
        return logits


def window(library: str, image: torch.Tensor):
    inferer = import_module(f"{library}.inferers").SlidingWindowInferer(96, overlap=0.5, mode="gaussian")
    return functools.partial(inferer, image[None], Network()), np.asarray


def score(library: str, predicted: torch.Tensor, true: torch.Tensor):
    m = import_module(f"{library}.metrics")

    def work():
        dice = m.DiceMetric(include_background=False)(predicted, true)
        return dice, m.HausdorffDistanceMetric(percentile=95)(predicted, true, spacing=SPACING)

    return work, lambda values: torch.cat(values).numpy()


def compare(name: str, recipe, target: float, tolerance: float = 0) -> None:
    """Each library gives its work, and what reads the result. Ours is compiled first."""
    works = [recipe(library) for library in LIBRARIES]
    works[1][0]()
    times, peaks, results = np.empty((ROUNDS, 2)), [0.0, 0.0], [None, None]
    for turn, side in np.ndindex(times.shape):
        work, read = works[side]

        def timed(work=work, turn=turn, side=side):
            Network.seconds, start = 0.0, time.perf_counter()
            results[side] = work()
            times[turn, side] = time.perf_counter() - start - Network.seconds

        buffers.release()
        peak = peak_bytes(timed)
        peaks[side] = peaks[side] or peak
        results[side] = read(results[side]) if turn == ROUNDS - 1 else None
    np.testing.assert_allclose(results[1], results[0], rtol=tolerance, atol=0, err_msg=name)
    slow, fast = times.min(axis=0)
    row(
        name,
        ms(slow),
        ms(fast),
        f"{slow / fast:.1f}×",
        verdict(slow / fast, target),
        *(f"{p / 1e9:.2f}" for p in peaks),
    )


def run(scans) -> None:
    header("Recipe", "MONAI (ms)", "Ours (ms)", "Ratio", "Target", "MONAI's peak (GB)", "Our peak (GB)")
    coarse = transforms.Compose(ct_steps(transforms))(scans.ct)
    compare("export", functools.partial(export, scans=scans, logits=logits_for(coarse["label"].as_tensor())), 20)
    compare("window", functools.partial(window, image=coarse["image"].as_tensor()), 1.7)
    # The prediction is the label after a round trip through the coarse grid, moved by a few voxels.
    true = transforms.LoadImage(ensure_channel_first=True)(scans.ct["label"])
    predicted = transforms.ResampleToMatch(mode="nearest")(coarse["label"], true).roll((2, -1), (1, 2))
    pair = [transforms.AsDiscrete(to_onehot=ORGANS + 1)(mask)[None] for mask in (predicted, true)]
    compare("score", functools.partial(score, predicted=pair[0], true=pair[1]), 8, 1e-6)
