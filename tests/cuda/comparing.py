"""Compare a transform of ours with MONAI's on a card."""

import copy

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Randomizable

from tests.cuda.work import Work
from tests.transforms.cases import KEYS, each, seeded


def on_card(sample):
    return {key: value.cuda() if isinstance(value, MetaTensor) else value for key, value in sample.items()}


def measured(transform, sample, large, seed=1):
    """The results of a few draws, and their work. The call before them does what is done only once."""
    first, *copies = (copy.deepcopy(sample) for _ in range(4 if isinstance(transform, Randomizable) else 2))
    seeded(transform, seed)(first)
    seeded(transform, seed)
    with Work(large) as work:
        results = [transform(own) for own in copies]  # Some of MONAI's write into their input.
    return [patch for result in results for patch in each(result)], work


def assert_same(results, expected, keys=KEYS):
    for result, wanted in zip(results, expected, strict=True):
        for key in keys:
            found, right = (torch.as_tensor(sample[key]).cpu().numpy() for sample in (result, wanted))
            np.testing.assert_allclose(found, right, atol=0 if key == "label" else 1e-3 * np.ptp(right.astype(float)))


def assert_no_more_work(mine, monais):
    for measure in ("operations", "traffic", "copied"):
        assert getattr(mine, measure) <= getattr(monais, measure), f"ours: {mine}; MONAI's: {monais}"
