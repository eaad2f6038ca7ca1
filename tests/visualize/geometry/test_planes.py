import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from monai_ext.visualize.geometry.planes import slices

# Where a point that is right, anterior and superior of the centre must appear, as steps of (slice, row, column).
SCREEN = {
    0: np.array([[1, 0, 0], [0, 0, -1], [0, -1, 0]]),
    1: np.array([[0, 1, 0], [0, 0, -1], [-1, 0, 0]]),
    2: np.array([[0, 0, 1], [0, -1, 0], [-1, 0, 0]]),
}


def ball(shape, matrix, centre, radius):
    """A ball whose centre is given in millimetres from the middle of the volume, and the volume's affine."""
    world = (np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) - 1) / 2) @ matrix.T
    affine = np.eye(4)
    affine[:3, :3] = matrix
    return (np.linalg.norm(world - centre, axis=-1) <= radius).astype(np.uint8) * 255, affine


@pytest.mark.parametrize("seed", range(18))
def test_a_ball_is_round_and_in_its_place_under_any_affine(seed):
    random = np.random.default_rng(seed)
    spacing = random.permutation([1.0, 1.0, 2.0])
    matrix = np.eye(3)[random.permutation(3)] * random.choice([-1, 1], 3) * spacing
    if seed % 2:
        matrix = Rotation.from_rotvec(random.normal(size=3) * 0.4).as_matrix() @ matrix
    centre = random.permutation([3.0, 6.0, 9.0])
    volume, affine = ball(tuple((48 / spacing).astype(int)), matrix, centre, 10)
    axis = seed % 3
    frames = slices(volume, affine, axis, smooth=seed < 9)

    inside = np.argwhere(frames > 127)
    extent = np.abs(SCREEN[axis]) @ np.abs(matrix) @ volume.shape
    millimetres = (inside - (np.array(frames.shape) - 1) / 2) * extent / frames.shape
    np.testing.assert_allclose(millimetres.mean(axis=0), SCREEN[axis] @ centre, atol=0.5)
    assert inside[:, 1].std() == pytest.approx(inside[:, 2].std(), rel=0.05)
    assert seed < 9 or set(np.unique(frames)) == {0, 255}


@pytest.mark.parametrize("axis", range(3))
def test_all_48_axis_orders_give_the_same_slices(axis):
    volume = np.random.default_rng(0).integers(0, 256, (4, 5, 3), dtype=np.uint8)
    affine = np.diag([1.0, 1.5, 4.0, 1.0])
    expected = slices(volume, affine, axis, smooth=True)
    for order, signs in itertools.product(itertools.permutations(range(3)), itertools.product([1, -1], repeat=3)):
        stored = volume.transpose(order)[:: signs[0], :: signs[1], :: signs[2]]
        np.testing.assert_array_equal(slices(stored, affine[:, [*order, 3]] * [*signs, 1], axis, smooth=True), expected)


@pytest.mark.parametrize("affine", [None, np.zeros((4, 4)), np.full((4, 4), np.nan), np.eye(3), np.diag([1, 1, 0, 1])])
def test_with_no_usable_affine_the_array_is_cut_as_stored(affine):
    volume = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    np.testing.assert_array_equal(slices(volume, affine, 1, smooth=True), [volume[:, j] for j in range(3)])


def test_stretching_is_bounded_and_the_slices_still_span_the_volume():
    volume = np.broadcast_to(np.arange(200, dtype=np.uint8)[:, None, None], (200, 200, 4))
    frames = slices(volume, np.diag([0.005, 0.005, 1.0, 1.0]), 0, smooth=True)
    assert frames.shape == (64, 512, 128)
    assert frames[[0, -1], 0, 0].tolist() == [1, 198]


def test_axes_of_length_one():
    assert slices(np.ones((1, 1, 1), np.uint8), np.diag([1.0, 2.0, 6.0, 1.0]), 0, smooth=False).shape == (1, 3, 1)
