"""Seeded random shapes, dtypes, strides, affines and modes, against MONAI and against SciPy in world coordinates."""

import monai.transforms
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from scipy import ndimage
from scipy.spatial.transform import Rotation

import monai_ext.transforms
from tests.transforms.cases import quiet, seeded

pytestmark = [quiet, pytest.mark.parametrize("seed", range(60))]
PADDINGS = {"zeros": "grid-constant", "border": "nearest", "reflection": "reflect"}


def random_scan(random, rank):
    """Permuted, thinned and offset in memory, with an oblique affine that may be mirrored."""
    shape = np.array([random.integers(1, 4), *random.integers(2, 14, rank)])
    order, steps = random.permutation(rank + 1), random.integers(1, 3, rank + 1)
    dtype = [torch.uint8, torch.int16, torch.float32, torch.float64][random.integers(4)]
    stored = torch.from_numpy(random.uniform(0, 100, (shape * steps + 1)[order])).to(dtype)
    voxels = stored.permute(*np.argsort(order))[tuple(slice(1, None, step) for step in steps)]
    affine = np.eye(4)
    turn = Rotation.from_rotvec(random.normal(size=3) * [rank == 3, rank == 3, 1]).as_matrix()
    affine[:3, :3], affine[:3, 3] = turn * random.uniform(0.5, 3, 3) * random.choice([-1, 1], 3), random.normal(0, 9, 3)
    return MetaTensor(voxels, affine=affine)


def random_call(random, rank):
    def some(low, high):
        return tuple(random.uniform(low, high, rank).tolist())

    size = tuple(random.integers(2, 14, rank).tolist())
    motion = {"rotate": some(0, 3)[: 2 * rank - 3], "shear": some(0, 0.2), "translate": some(0, 4)}
    name, arguments = [
        ("Affined", {f"{kind}_params": value for kind, value in motion.items()} | {"scale_params": some(0.5, 2)}),
        ("RandAffined", {f"{kind}_range": value for kind, value in motion.items()} | {"prob": 1, "spatial_size": size}),
        ("Rotated", {"angle": motion["rotate"], "keep_size": bool(random.integers(2))}),
        ("RandRotated", {"range_x": 3, "range_y": 1, "range_z": 2, "prob": 1}),
        ("Spacingd", {"pixdim": some(0.4, 1.5), "diagonal": bool(random.integers(2))}),
    ][random.integers(5)]
    modes = {"mode": str(random.choice(["bilinear", "nearest"])), "padding_mode": str(random.choice(list(PADDINGS)))}
    return name, arguments | modes


def draw(seed):
    random, rank = np.random.default_rng(seed), 2 + seed % 2
    return random_scan(random, rank), *random_call(random, rank)


def run(library, name, arguments, scan):
    return seeded(getattr(library, name)("image", **arguments))({"image": scan})["image"]


def source_indices(scan, result):
    """Where, by the two affines, each voxel of the result lies in the scan."""
    kept = [*range(scan.ndim - 1), 3]
    matrix = np.linalg.solve(scan.affine.numpy(), result.affine.numpy())[np.ix_(kept, kept)]
    indices = np.indices(result.shape[1:])
    return np.tensordot(matrix[:-1], [*indices, np.ones(result.shape[1:])], 1)


def without_ties(points, mode):
    """Midway between two voxels either is the nearest, as at the middle of an odd grid laid over an even one."""
    return (abs(points % 1 - 0.5) > 1e-5).all(axis=0) | (mode != "nearest")


def test_the_result_is_monais(seed):
    scan, name, arguments = draw(seed)
    result, expected = run(monai_ext.transforms, name, arguments, scan), run(monai.transforms, name, arguments, scan)
    np.testing.assert_allclose(result.numpy(), expected.numpy(), atol=0.01)


def test_each_voxel_holds_what_lies_at_its_place_in_the_world(seed):
    scan, name, arguments = draw(seed)
    result = run(monai_ext.transforms, name, arguments, scan)
    points = source_indices(scan, result)
    decided = without_ties(points, arguments["mode"])
    settings = {"order": int(arguments["mode"] == "bilinear"), "mode": PADDINGS[arguments["padding_mode"]]}
    for got, channel in zip(result.numpy(), scan.double().numpy(), strict=True):
        expected = ndimage.map_coordinates(channel, points[:, decided], **settings)
        np.testing.assert_allclose(got[decided], expected, atol=0.001)
