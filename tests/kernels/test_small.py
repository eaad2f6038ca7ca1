"""Every loop on a few voxels, against SciPy and NumPy.

These are small enough to run with ``NUMBA_DISABLE_JIT=1``, which is how the kernels' lines count towards coverage.
"""

import numpy as np
import pytest
from scipy import ndimage

from monai_ext.kernels import Displacement, Window, buffers, sample
from monai_ext.kernels.copying import Code, Operation, copied, copy_into
from monai_ext.kernels.exact_zeros import settle_zeros
from monai_ext.kernels.grid import Grid, Summing
from monai_ext.kernels.layers import WIDTH
from monai_ext.kernels.layers.convolution import Kernel, convolve, enlarge, project
from monai_ext.kernels.layers.normalisation import activate, channel_moments
from monai_ext.kernels.layers.winograd import convolve_by_tiles
from monai_ext.kernels.moments import nonzero_values, spread
from monai_ext.kernels.mt19937 import signed_noise, skip_uniforms
from monai_ext.kernels.normals import normal_noise
from monai_ext.kernels.separable import sample_separable
from monai_ext.kernels.smoothing import smooth
from monai_ext.kernels.taps import area_taps, point_taps

PADDINGS = {"zeros": "grid-constant", "border": "nearest", "reflection": "reflect", "mirror": "mirror"}
SOURCE = np.random.default_rng(0).random((1, 4, 5, 20), np.float32)
MATRIX = np.array([[0.9, 0.21, 0.03, -0.703], [-0.23, 1.1, 0.05, 0.333], [0.11, -0.3, 0.47, -1.273], [0, 0, 0, 1]])
SHAPE = (3, 3, 51)


def points_of(shifts=0.0):
    return np.tensordot(MATRIX[:3], [*np.indices(SHAPE) + shifts, np.ones(SHAPE)], 1)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("mode", "order"), [("nearest", 0), ("linear", 1)])
@pytest.mark.parametrize("reach", [0, 2])
def test_sampling(mode, order, padding, reach):
    shifts = np.random.default_rng(1).uniform(-reach, reach, (3, *SHAPE)).astype(np.float32)
    settings = {"mode": mode, "padding": padding, "fill": 3, "displacement": Displacement(shifts) if reach else None}
    expected = ndimage.map_coordinates(SOURCE[0], points_of(shifts), order=order, mode=PADDINGS[padding], cval=3)
    np.testing.assert_allclose(sample(SOURCE, MATRIX, SHAPE, **settings)[0], expected, atol=1e-5)


def test_a_window_that_is_the_output_changes_nothing():
    result = sample(SOURCE, MATRIX, SHAPE, through=[Window(np.eye(4), SHAPE)])
    np.testing.assert_allclose(
        result[0], ndimage.map_coordinates(SOURCE[0], points_of(), order=1, mode="grid-constant"), atol=1e-5
    )


def test_vote():
    labels = (SOURCE * 3).astype(np.uint8)
    shares = [ndimage.map_coordinates(1.0 * (labels[0] == n), points_of(), order=1, mode="nearest") for n in range(3)]
    result = sample(labels, MATRIX, SHAPE, mode="vote", padding="border", dtype=np.uint8)
    np.testing.assert_allclose(np.take_along_axis(np.array(shares), result, 0)[0], np.max(shares, axis=0), atol=1e-6)


def test_cubic():
    shift = np.array([[1, 0, 0], [0, 1, 1.25], [0, 0, 1]])
    result = sample(np.arange(8.0)[None, None] ** 2, shift, (1, 9), mode="cubic", fill=-1)[0, 0]
    np.testing.assert_allclose(result[[0, 1, 2, 3, 4, 7, 8]], [*(np.arange(5) + 1.25) ** 2, -1, -1], atol=1e-5)


@pytest.mark.parametrize("modes", [("nearest",) * 3, ("linear",) * 3, ("nearest", "linear", "nearest")])
def test_lines(modes):
    lines, expected = [np.array([-0.4, 0.7, 2.0, 3.3])] * 3, SOURCE[0]
    for axis, (line, mode) in enumerate(zip(lines, modes, strict=True)):
        at = line.round() if mode == "nearest" else line
        expected = np.apply_along_axis(lambda values, at=at: np.interp(at, range(len(values)), values), axis, expected)
    taps = [point_taps(*given, "border") for given in zip(lines, SOURCE.shape[1:], modes, strict=True)]
    np.testing.assert_allclose(sample_separable(SOURCE, taps)[0], expected, atol=1e-6)


def test_area():
    result = sample_separable(SOURCE, [area_taps(4, 1), area_taps(5, 1), area_taps(20, 5)])
    np.testing.assert_allclose(result.ravel(), SOURCE.reshape(20, 5, 4).mean(axis=(0, 2)), atol=1e-6)


@pytest.mark.parametrize("repeat_edge", [False, True])
def test_smoothing(repeat_edge):
    taps, result = np.array([1, 2, 4, 2, 1]) / 10, SOURCE.copy()
    smooth(result, [taps] * 3, repeat_edge=repeat_edge)
    kernel = np.einsum("i,j,k", taps, taps, taps)
    expected = ndimage.convolve(SOURCE[0], kernel, mode="nearest" if repeat_edge else "constant")
    np.testing.assert_allclose(result[0], expected, atol=1e-6)


def test_noise():
    random, twin = np.random.RandomState(0), np.random.RandomState(0)
    noise = signed_noise(random.get_state(legacy=False), (700,))
    skip_uniforms(random, 700)
    np.testing.assert_array_equal(noise, twin.uniform(-1, 1, 700).astype(np.float32))
    assert random.rand() == twin.rand()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("view", [np.s_[:, 1:], np.s_[..., ::-1], np.s_[..., ::2]])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 2, 1), (0, 1, 3, 2)])
def test_copying_with_a_program(dtype, view, order):
    source = np.random.default_rng(0).integers(0, 4, (2, 3, 17, 18)).astype(dtype)[view].transpose(order)
    program = [Operation(Code.STANDARDISE_NONZERO, [2.5, 1.5], 3), Operation(Code.ADD, 0.1)]
    program += [Operation(Code.MULTIPLY, 7), Operation(Code.DIVIDE, 1.1), Operation(Code.CLAMP, -1, 2)]
    values = source.astype(np.float32)
    values = np.where(values != 0, (values - np.float32([2.5, 1.5]).reshape(2, 1, 1, 1)) / 3, 0)
    np.testing.assert_array_equal(copied(source, np.float32, program), ((values + 0.1) * 7 / 1.1).clip(-1, 2))


def test_copying_alone():
    source = np.arange(2 * 12 * 20 * 21, dtype=np.int16).reshape(2, 12, 20, 21)[:, ::-1]
    np.testing.assert_array_equal(copied(source), source)
    with pytest.raises(ValueError, match="cannot copy an array of shape"):
        copy_into(np.empty(3), source)


def test_moments():
    values = np.float32([*[0] * 40, *range(1, 90), 0, 0, 45])
    np.testing.assert_array_equal(kept := nonzero_values(values), values[values != 0])
    assert spread(kept, 45) == (pytest.approx(kept.std()), 2)


def test_normal_noise():
    mine, reference = np.random.RandomState(3), np.random.RandomState(3)
    for count in (2001, 2002):
        np.testing.assert_allclose(normal_noise(mine, 1, 2, (count,)), reference.normal(1, 2, count), rtol=2e-7)
    assert mine.normal() == reference.normal()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("last_first", "summing"), [(False, Summing.FUSED), *((True, kind) for kind in Summing)])
def test_a_grid_gives_its_matrix_to_within_rounding(dtype, last_first, summing):
    size = np.array(SOURCE.shape[1:])[:, None]
    matrix = (np.add(MATRIX[:3], [0, 0, 0, 0.5]) * 2 / size - [0, 0, 0, 1]).astype(dtype)
    grid = Grid(
        [np.arange(n, dtype=dtype) for n in SHAPE], matrix, np.ones(3, dtype), False, last_first, summing=summing
    )
    np.testing.assert_allclose(sample(SOURCE, MATRIX, SHAPE, grid=grid), sample(SOURCE, MATRIX, SHAPE), atol=1e-4)
    line = grid._replace(matrix=matrix * np.eye(3, 4, dtype=dtype)).lines(SOURCE.shape[1:], "border")[2]
    np.testing.assert_allclose(line, np.arange(SHAPE[2]) * MATRIX[2, 2] + 9.5, atol=1e-4)


@pytest.mark.parametrize(("align_corners", "shift"), [(False, 0.123), (False, 0), (True, 0.123)])
def test_a_float32_grid_finished_in_float64_on_and_off_ties(align_corners, shift):
    size = np.array(SOURCE.shape[1:])
    matrix = np.float32([[0.5, 0.25, 0, shift], [0, 1, 0.0625, shift], [0, -0.25, 0.5, shift]])
    grid = Grid([np.arange(n, dtype=np.float32) for n in SHAPE], matrix, 2 / size, align_corners)
    points = (matrix @ [*np.indices(SHAPE).reshape(3, -1), np.ones(np.prod(SHAPE))]).T * (size - align_corners) / size
    expected = ndimage.map_coordinates(SOURCE[0], (points + (size - 1) / 2).T, order=1, mode="grid-constant")
    np.testing.assert_allclose(sample(SOURCE, np.eye(4), SHAPE, grid=grid).ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("step", [1, -1])
def test_cancelled_sums_are_settled(step):
    source, lines = np.float32([0, 0, 0, 3, -3, 5]).reshape(1, 1, 1, 6)[..., ::step], [np.zeros(1)] * 2
    out = np.float32([0, 1e-12, 7]).reshape(1, 1, 1, 3)
    settle_zeros(source, [*lines, np.array([0.5, 3.5, 5]) if step == 1 else np.array([4.5, 1.5, 0])], out)
    assert out.ravel().tolist() == [0, 0, 7]


def test_a_buffer_is_reused_only_once_no_view_of_it_is_left():
    buffers.release()
    first = buffers.empty((2**20,), np.uint8)
    address, view = first.ctypes.data, first[5:]
    del first
    assert (second := buffers.empty((2**20,), np.uint8)).ctypes.data != address
    del view
    assert buffers.empty((2**20,), np.uint8).ctypes.data == address != second.ctypes.data


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def correlated(source, weights):
    padded = np.pad(source, [(size // 2,) * 2 for size in (*weights.shape[2:], 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[2:], (0, 1, 2))
    return np.einsum("zyxcijk,ocijk->zyxo", windows, weights, dtype=np.float64)


@pytest.mark.parametrize(("channels", "stride"), [(3, (1, 1, 1)), (WIDTH, (1, 2, 2))])
def test_a_convolution_of_any_stride(channels, stride):
    source, weights, bias = normal(3, 4, 5, channels), normal(WIDTH, channels, 3, 3, 3), normal(WIDTH)
    expected = correlated(source, weights)[:, :: stride[1], :: stride[2]] + bias
    np.testing.assert_allclose(convolve(source, Kernel.of(weights, bias), stride), expected, atol=1e-4)


def test_winograds_tiles_overhang_and_join_two_sources():
    sources, weights = normal(2, 2, 3, 5, WIDTH // 2), normal(WIDTH, WIDTH, 1, 3, 3) / 17
    expected = correlated(np.concatenate(sources, 3), weights)
    np.testing.assert_allclose(convolve_by_tiles(sources, Kernel.of(weights)), expected, atol=1e-4)


def test_pointwise_layers_place_their_outputs():
    source, weights = normal(2, 2, 3, WIDTH), normal(2 * WIDTH, WIDTH, 1, 1, 1)
    expected, logits = correlated(source, weights), np.empty((WIDTH + 1, 2, 2, 3), np.float32)
    enlarged = enlarge(source, Kernel.of(weights), (1, 2, 1))
    np.testing.assert_allclose(np.concatenate([enlarged[:, ::2], enlarged[:, 1::2]], 3), expected, atol=1e-4)
    project(source, Kernel.of(weights[: len(logits)]), logits)
    np.testing.assert_allclose(np.moveaxis(logits, 0, 3), expected[..., : len(logits)], atol=1e-4)


def test_a_norm_keeps_a_small_variance_beside_a_large_mean():
    features, added = normal(2, 2, 3, WIDTH) + 3000, normal(2, 2, 3, WIDTH)[::-1].copy()
    exact, (mean, variance) = features.astype(float), channel_moments(features)
    np.testing.assert_allclose([mean, variance], [exact.mean((0, 1, 2)), exact.var((0, 1, 2))], rtol=1e-7)
    activate(features, np.full(WIDTH, 0.5), np.full(WIDTH, -1500), 0.1, added)
    expected = exact / 2 - 1500 + added
    np.testing.assert_allclose(features, np.maximum(expected, 0.1 * expected), atol=1e-5)
