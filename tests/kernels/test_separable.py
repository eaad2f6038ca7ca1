import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_ext.kernels.mt19937 import signed_noise, skip_uniforms
from monai_ext.kernels.separable import sample_separable
from monai_ext.kernels.smoothing import smooth
from monai_ext.kernels.taps import Taps, area_taps, point_taps
from tests.kernels.test_sampler import SCIPY_PADDING, by_scipy, random_case


@pytest.mark.parametrize("padding", SCIPY_PADDING)
@pytest.mark.parametrize(("mode", "order"), [("linear", 1), ("nearest", 0)])
@pytest.mark.parametrize("rank", [2, 3])
def test_lines_match_scipy(rank, mode, order, padding):
    for seed in range(15):
        source, _, shape = random_case(seed, rank, channels=1 + seed % 2)
        lines = [np.random.default_rng(seed).uniform(-6, 20, count) for count in shape]
        taps = [point_taps(line, size, mode, padding) for line, size in zip(lines, source.shape[1:], strict=True)]
        expected = by_scipy(source, np.meshgrid(*lines, indexing="ij"), order, padding, 9)
        result = sample_separable(np.asfortranarray(source) if seed % 3 else source, taps, fill=9)
        np.testing.assert_allclose(result, expected, atol=1e-4)


def test_area_matches_torch_on_any_number_of_threads():
    source = np.random.default_rng(0).random((2, 61, 70, 33), np.float32)
    for shape, threads in [((20, 31, 33), 1), ((100, 7, 40), 3)]:
        result = sample_separable(source, list(map(area_taps, source.shape[1:], shape)), threads=threads)
        np.testing.assert_allclose(result, torch.nn.AdaptiveAvgPool3d(shape)(torch.from_numpy(source)), atol=1e-6)


def test_taps_outside_the_source_are_refused():
    with pytest.raises(ValueError, match="axis 1 do not fit its 4 voxels"):
        sample_separable(np.ones((1, 4, 4)), [area_taps(4, 2), Taps(np.array([[4]]), np.ones((1, 1)))])


@pytest.mark.parametrize("repeat_edge", [False, True])
@pytest.mark.parametrize("shape", [(2, 9, 30), (1, 40, 17, 150), (3, 1, 5, 2), (1, 3, 1500)])
def test_smoothing_matches_scipy(shape, repeat_edge):
    rng = np.random.default_rng(0)
    expected = rng.random(shape, np.float32)
    result, filters = expected.copy(), []
    for axis in range(1, len(shape)):
        taps = rng.random(2 * rng.integers(0, 12) + 1)
        filters.append((taps + taps[::-1]) / taps.sum() / 2)
        expected = ndimage.correlate1d(expected, filters[-1], axis, mode="nearest" if repeat_edge else "constant")
    smooth(result, filters, repeat_edge=repeat_edge, threads=2)
    np.testing.assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize("generator", [np.random.MT19937, np.random.PCG64])
def test_skipping_equals_drawing(generator):
    skipped, drawn = np.random.RandomState(generator(1)), np.random.RandomState(generator(1))
    for count in (1, 310, 311, 312, 313, 624, 10_000):
        skip_uniforms(skipped, count)
        drawn.uniform(size=count)
        assert (skipped.normal(), skipped.randint(99)) == (drawn.normal(), drawn.randint(99))


@pytest.mark.parametrize("generator", [np.random.MT19937, np.random.PCG64])
def test_noise_is_numpys_to_the_bit(generator):
    random = np.random.RandomState(generator(1))
    for count in (1, 311, 312, 313, 1000, 150_001):
        noise = signed_noise(random.get_state(legacy=False), (count,), threads=3)
        np.testing.assert_array_equal(noise, random.uniform(-1, 1, count).astype(np.float32))
        random.randint(99)  # One word, so that the next doubles straddle the renewals of the state.
