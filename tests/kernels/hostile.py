"""Run by test_bounds.py in a process of its own, in which Numba checks every index."""

import itertools
import sys

import numpy as np
import pytest

from monai_ext.kernels import Displacement, Window, sample
from monai_ext.kernels._support import vectors
from monai_ext.kernels._support.jit import compiled
from monai_ext.kernels.grid import Grid
from monai_ext.kernels.layers import WIDTH
from monai_ext.kernels.layers.convolution import Kernel, convolve, enlarge, project
from monai_ext.kernels.layers.normalisation import activate, channel_moments
from monai_ext.kernels.layers.winograd import convolve_by_tiles
from monai_ext.kernels.separable import sample_separable
from monai_ext.kernels.smoothing import smooth
from monai_ext.kernels.taps import area_taps, point_taps

PADDINGS = ("zeros", "border", "reflection", "mirror")
VALUES = [np.nan, np.inf, -np.inf, 1e308, -1e308, 2.0**63, 2.0**31, -(2.0**52), 1e-300, 0, 0, 1, -1, 0.5, 3]
PRECISIONS = [("f4", "f4"), ("f4", "f8"), ("f4", "f8"), ("f8", "f8")]


@compiled
def read_pairs(source, offsets, out):
    ((_, high),) = vectors.gather_pairs(source, (0,), offsets, 0)
    vectors.store(out, 0, high)


def the_checks_are_on():
    source, offsets = np.zeros(8, np.uint8)[:4], np.full(vectors.LANES, 2)
    read_pairs(source, offsets, out := np.empty(vectors.LANES))
    for arguments in [(offsets + 1, out), (offsets, out[1:])]:
        with pytest.raises(IndexError):
            read_pairs(source, *arguments)


def any_grid(rng, size, shape, dtype, precision):
    with np.errstate(over="ignore"):
        matrix = rng.choice([*VALUES, *rng.normal(size=30)], (len(size), len(size) + 1)).astype(dtype)
    return Grid(
        [rng.normal(size=count).astype(dtype) for count in shape], matrix, (2 / np.array(size)).astype(precision)
    )


def any_matrix_on_any_shape():
    rng = np.random.default_rng(0)
    for size in [*itertools.product([1, 2, 5], repeat=3), *itertools.product([1, 2, 5], repeat=2)]:
        rank, source = len(size), np.full((2, *size), 7, np.uint8)
        for mode, padding, trial in itertools.product(("linear", "nearest", "cubic", "vote"), PADDINGS, range(12)):
            shape = tuple(rng.integers(1, 12, rank))
            matrix, other = rng.choice(VALUES if trial else [0], (2, rank + 1, rank + 1))
            more = {}
            if trial in (6, 10):
                more["through"] = [Window(other, shape, padding, 7)]
            if trial == 7:
                more["displacement"] = Displacement(rng.choice([np.nan, np.inf, -3e38, 1], (rank, *shape)))
            if trial > 7:
                more["grid"] = any_grid(rng, size, shape, *PRECISIONS[trial - 8])
            result = sample(source, matrix, shape, mode=mode, padding=padding, fill=7, **more)
            np.testing.assert_allclose(result, 7, atol=1e-5)
        for mode, padding in itertools.product(("linear", "nearest"), PADDINGS):
            taps = [point_taps(rng.choice(VALUES, 6), length, mode, padding) for length in size]
            np.testing.assert_allclose(sample_separable(source, taps, fill=7), 7, atol=1e-5)
        np.testing.assert_allclose(sample_separable(source, [area_taps(length, 2) for length in size]), 7, atol=1e-5)
        constant = np.full((2, *size), 7, np.float32)
        smooth(constant, [np.ones(11) / 11] * rank, repeat_edge=True)
        np.testing.assert_allclose(constant, 7, atol=1e-5)


def past_two_to_the_31_voxels():
    """Pages of zeros that nobody writes take no memory."""
    source = np.zeros((1, 1700, 1650, 1600), np.uint8)
    assert source.size > 2**32
    source[0, -2:, -2:, -2:] = corner = np.arange(1, 9).reshape(2, 2, 2)
    matrix = np.eye(4)
    matrix[:3, 3] = np.array(source.shape[1:]) - 2
    for mode in ("linear", "nearest", "cubic", "vote"):
        np.testing.assert_array_equal(sample(source, matrix, (3, 3, 3), mode=mode)[0], np.pad(corner, (0, 1)))
    taps = [point_taps(np.array([length - 1.5]), length, "linear", "border") for length in source.shape[1:]]
    assert sample_separable(source, taps).item() == corner.mean()


def an_axis_whose_last_index_float32_rounds_up():
    source = np.zeros((1, 1, 2**24 + 4), np.uint8)
    source[..., -1] = 7
    grid = Grid([np.zeros(1, "f4")] * 2, np.float32([[0, 0, 0], [0, 0, 5]]), np.ones(2, "f4"))
    for mode in ("linear", "nearest"):
        assert sample(source, np.eye(3), (1, 1), mode=mode, padding="border", grid=grid).item() == 7


def layers_on_any_shape():
    random = np.random.default_rng(0)
    for _ in range(40):
        shape, channels = random.integers(1, [15, 23, 23]), random.choice([1, 3, WIDTH, 2 * WIDTH])
        source, size = np.ones((*shape, channels), np.float32), random.choice([1, 3, 5], 3)
        features = convolve(source, Kernel.of(np.ones((WIDTH, channels, *size), np.float32)), random.integers(1, 4, 3))
        kernel = Kernel.of(np.ones((2 * WIDTH, 2 * WIDTH, size[0], 3, 3), np.float32))
        activate(joined := convolve_by_tiles([features] * 2, kernel), *channel_moments(joined), 0.1, joined)
        pointwise = Kernel.of(np.ones((2 * WIDTH, WIDTH, 1, 1, 1), np.float32))
        enlarge(features, pointwise, random.permutation([1, 1, 2]))
        project(features, pointwise, np.empty((WIDTH + 3, *features.shape[:3]), np.float32))


if __name__ == "__main__":
    the_checks_are_on()
    any_matrix_on_any_shape()
    layers_on_any_shape()
    past_two_to_the_31_voxels()
    an_axis_whose_last_index_float32_rounds_up()
    assert not {"torch", "monai"} & set(sys.modules)
    print("all within bounds")
