import multiprocessing

import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_ext.kernels import Displacement, Window, sample
from monai_ext.kernels._sampling.coordinates import BLOCK
from monai_ext.kernels._sampling.loops import SLAB
from monai_ext.kernels.grid import Grid

SCIPY_PADDING = {"zeros": "grid-constant", "border": "nearest", "reflection": "reflect", "mirror": "mirror"}


def random_case(seed, rank, channels=2):
    rng = np.random.default_rng(seed)
    source = rng.uniform(0, 100, (channels, *rng.integers(1, 14, rank))).astype(np.float32)
    matrix = np.eye(rank + 1)
    matrix[:rank] += rng.normal(0, 0.5, (rank, rank + 1)) * [*[1] * rank, 6]
    return source, matrix, tuple(rng.integers(1, 40 if rank == 3 else 70, rank))


def points_of(matrix, shape, shifts=0):
    return np.tensordot(matrix[:-1, :-1], np.indices(shape) + shifts, 1) + matrix[:-1, -1].reshape(
        -1, *[1] * len(shape)
    )


def by_scipy(source, points, order=1, padding="zeros", fill=0.0):
    settings = {"order": order, "mode": SCIPY_PADDING[padding], "cval": fill}
    return np.stack([ndimage.map_coordinates(channel.astype(float), points, **settings) for channel in source])


@pytest.mark.parametrize("padding", SCIPY_PADDING)
@pytest.mark.parametrize(("mode", "order"), [("linear", 1), ("nearest", 0)])
@pytest.mark.parametrize("rank", [2, 3])
def test_matches_scipy(rank, mode, order, padding):
    for seed in range(25):
        source, matrix, shape = random_case(seed, rank)
        result = sample(source, matrix, shape, mode=mode, padding=padding, fill=-7)
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, by_scipy(source, points_of(matrix, shape), order, padding, -7), atol=1e-4)


@pytest.mark.parametrize("displaced", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "reflection"])
@pytest.mark.parametrize(("mode", "order"), [("linear", 1), ("nearest", 0)])
@pytest.mark.parametrize("shape", [(SLAB + 3, BLOCK // 29 + 2, 29), (2, 3, BLOCK + 7)])
def test_no_seam_between_blocks_or_slabs(shape, mode, order, padding, displaced):
    rng = np.random.default_rng(0)
    source, matrix = rng.uniform(0, 100, (1, 9, 10, 11)).astype(np.float32), np.eye(4)
    matrix[:3] = np.c_[(np.eye(3) + rng.normal(0, 0.1, (3, 3))) * 12 / shape, rng.uniform(-1, 0, 3)]
    shifts = rng.normal(size=(3, *shape)).astype(np.float32) * displaced
    field = Displacement(shifts) if displaced else None
    result = sample(source, matrix, shape, mode=mode, padding=padding, fill=-7, displacement=field)
    np.testing.assert_allclose(
        result, by_scipy(source, points_of(matrix, shape, shifts), order, padding, -7), atol=1e-4
    )


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f2", "f8", ">i2", "?"])
def test_reads_any_dtype(dtype):
    source, matrix, shape = random_case(1, 3)
    source = (source - 50).clip(0).astype(dtype)
    np.testing.assert_allclose(sample(source, matrix, shape), by_scipy(source, points_of(matrix, shape)), atol=1e-4)


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda a: np.moveaxis(np.moveaxis(a, 0, -1).copy(), -1, 0),
        lambda a: a.transpose(0, 3, 1, 2).copy().transpose(0, 2, 3, 1),
        lambda a: a[:, ::-1].copy()[:, ::-1],
        lambda a: np.repeat(a, 2, axis=3)[..., ::2],
        lambda a: np.pad(a, 2)[2:-2, 2:-2, 2:-2, 2:-2],
    ],
)
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_memory_order_does_not_matter(layout, mode):
    for seed in range(12):
        source, matrix, shape = random_case(seed, 3, channels=1 + seed % 2)
        expected = sample(source, matrix, shape, mode=mode)
        np.testing.assert_allclose(sample(layout(source), matrix, shape, mode=mode), expected, atol=1e-4)


@pytest.mark.parametrize("mode", ["nearest", "vote"])
def test_large_labels_stay_exact(mode):
    labels = 2**60 + np.random.default_rng(0).integers(0, 2, (1, 6, 6, 6))
    result = sample(labels, np.diag([0.7, 0.7, 0.7, 1]), (12, 12, 12), mode=mode, dtype=np.int64, fill=-1)
    assert set(np.unique(result)) == {-1, 2**60, 2**60 + 1}


def test_a_constant_stays_exactly_constant():
    _, matrix, shape = random_case(4, 3)
    assert (sample(np.full((1, 9, 9, 9), 3, np.uint8), matrix, shape, padding="border") == 3).all()


@pytest.mark.parametrize("rank", [2, 3])
def test_vote_is_the_argmax_of_interpolated_classes(rank):
    for seed in range(10):
        source, matrix, shape = random_case(seed, rank, channels=1)
        labels = (source // 25).astype(np.uint8)
        scores = by_scipy(labels == np.arange(4).reshape(-1, *[1] * rank), points_of(matrix, shape), padding="border")
        result = sample(labels, matrix, shape, mode="vote", padding="border", dtype=np.uint8)
        np.testing.assert_allclose(np.take_along_axis(scores, result, 0)[0], scores.max(axis=0), atol=1e-6)


def test_cubic_reproduces_a_quadratic():
    def quadratic(i, j, k):
        return (i * j - 2 * k * k + i * i + j * k)[None]

    matrix = np.array([[0.9, 0.1, 0, 2.3], [-0.1, 1, 0.2, 3.1], [0.1, 0, 0.8, 2.7], [0, 0, 0, 1]])
    result = sample(quadratic(*np.indices((16, 16, 16))), matrix, (8, 8, 8), mode="cubic")
    np.testing.assert_allclose(result, quadratic(*points_of(matrix, (8, 8, 8))), atol=1e-3)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_a_float32_grid_has_torchs_ties_and_zeros(precision, mode, padding):
    """With a matrix in 1/256ths the product is exact in any order, and some blocks have a tie while others do not."""
    for seed in range(20):
        rng = np.random.default_rng(seed)
        size, shape = rng.integers(2, 30, 3), (30, 2, int(rng.integers(1, 40)))
        source = (rng.random((1, *size)) * (rng.random(size) < 0.3)).astype(np.float32)
        matrix = np.float32(np.eye(3, 4) + rng.integers(-99, 99, (3, 4)) / (256 if seed % 4 else 64))
        positions, scale = [np.arange(n, dtype=np.float32) - n // 2 for n in shape], (2 / size).astype(precision)
        points = np.stack([*np.meshgrid(*positions, indexing="ij"), np.ones(shape, np.float32)], axis=-1) @ matrix.T
        tensors = torch.tensor(source.astype(precision)), torch.tensor(points * scale).flip(-1)
        expected = torch.nn.functional.grid_sample(
            *(tensor[None] for tensor in tensors), mode.replace("linear", "bilinear"), padding, align_corners=False
        )[0].numpy()
        result = sample(source, np.eye(4), shape, mode=mode, padding=padding, grid=Grid(positions, matrix, scale))
        np.testing.assert_allclose(result, expected, atol=1e-6)
        np.testing.assert_array_equal(result == 0, expected == 0)


def test_a_nan_fill_stays_outside():
    result = sample(np.ones((1, 4, 4)), [[1, 0, 0], [0, 1, -2], [0, 0, 1]], (4, 6), fill=np.nan)
    np.testing.assert_array_equal(result[0, 0], [np.nan, np.nan, 1, 1, 1, 1])


@pytest.mark.parametrize("rank", [2, 3])
def test_displacement_applies_before_the_matrix(rank):
    source, matrix, shape = random_case(5, rank)
    shifts = np.random.default_rng(0).normal(size=(rank, *shape)).astype(np.float32)
    result = sample(source, matrix, shape, displacement=Displacement(shifts))
    np.testing.assert_allclose(result, by_scipy(source, points_of(matrix, shape, shifts)), atol=1e-4)


def test_a_field_of_few_planes_is_mixed_along_the_first_axis():
    source, matrix, shape = random_case(6, 3)
    rng = np.random.default_rng(0)
    planes, first, weights = (
        rng.normal(size=(3, 5, *shape[1:])),
        rng.integers(0, 4, shape[0]),
        rng.random((shape[0], 2)),
    )
    shifts = np.stack([w[0] * planes[:, f] + w[1] * planes[:, f + 1] for f, w in zip(first, weights, strict=True)], 1)
    field = Displacement(planes, first, weights)
    np.testing.assert_allclose(field.dense(), shifts, atol=1e-5)
    expected = by_scipy(source, points_of(matrix, shape, shifts))
    np.testing.assert_allclose(sample(source, matrix, shape, displacement=field), expected, atol=1e-3)


def test_a_window_pads_as_a_computed_grid_would():
    source, matrix, _ = random_case(7, 3)
    shift = np.eye(4)
    shift[:3, 3] = -2
    inner = sample(source, matrix, (6, 7, 8), fill=5)
    expected = np.pad(inner, [(0, 0), *[(2, 2)] * 3], constant_values=-3)
    result = sample(source, matrix, (10, 11, 12), fill=5, through=[Window(shift, (6, 7, 8), "zeros", -3)])
    np.testing.assert_allclose(result, expected, atol=1e-4)


def sample_large(threads):
    source, matrix, _ = random_case(8, 3)
    return sample(source, matrix, (70, 51, 53), padding="reflection", threads=threads)


def test_threads_change_nothing_even_after_a_fork():
    expected = sample_large(1)
    np.testing.assert_array_equal(sample_large(3), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(sample_large, (3,)).get(timeout=60), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source": np.ones((4, 4))}, r"not shape \(4, 4\)"),
        ({"source": np.ones((1, 0, 4))}, "non-empty"),
        ({"shape": (2, 2, 2)}, r"shape \(2, 2, 2\) does not have"),
        ({"matrix": np.eye(4)}, "must be 3×3"),
        ({"mode": "sinc"}, "not 'sinc'"),
        ({"padding": "wrap"}, "not 'wrap'"),
        ({"dtype": np.uint8}, "gives float32, not uint8"),
        ({"displacement": Displacement(np.zeros((2, 3, 3)))}, "does not fit"),
    ],
)
def test_wrong_arguments_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        sample(**{"source": np.ones((1, 4, 4)), "matrix": np.eye(3), "shape": (2, 2)} | changes)
