import monai.data
import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_ext.transforms import Compose, Invertd, RandWarpd
from tests.transforms.cases import AFFINES, KEYS, OBLIQUE, assert_affine_is_true, noisy_sample, ramp, scan

RIGID = {"rotate_range": 0.6, "flip_prob": 0.5, "translate_range": 2}
AFFINE = RIGID | {"scale_range": (0.8, 1.2), "shear_range": 0.1}
DEFORM = {"deform_range": (4, 4.8), "deform_spacing": 12}
THICK = np.diag([1.0, 1, 3, 1])


def warp(keys="image", size=None, seed=0, **settings):
    return RandWarpd(keys, size, **settings).set_random_state(seed)


def world_of(shape, affine):
    """Each voxel holds its own position in the world."""
    return scan(
        (np.tensordot(affine[:3, :3], np.indices(shape), 1) + affine[:3, 3].reshape(3, 1, 1, 1)).astype("f4"), affine
    )


def test_by_default_nothing_changes():
    sample = noisy_sample(3)
    result = warp(KEYS, label_keys="label")(sample)
    for key in KEYS:
        assert torch.equal(result[key], sample[key])
        np.testing.assert_allclose(result[key].affine, sample[key].affine, atol=1e-9)


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_the_affine_is_true(rank, mode):
    source = ramp((30, 28, 26)[:rank], AFFINES[rank])
    transform = warp(size=10, pixdim=0.8, center="center", mode=mode, **AFFINE)
    for _ in range(10):
        assert_affine_is_true(transform({"image": source})["image"], source)


def test_a_sphere_stays_a_sphere_on_thick_slices():
    world = world_of((40, 40, 14), THICK)
    radius = (world - world.mean(dim=(1, 2, 3), keepdim=True)).norm(dim=0, keepdim=True)
    transform = warp(size=30, pixdim=1, rotate_range=np.pi)
    for _ in range(5):
        inside = np.argwhere(transform({"image": 20 - radius})["image"][0].numpy() > 8)
        np.testing.assert_allclose(2 * np.sqrt(5 * np.linalg.eigvalsh(np.cov(inside.T))), 24, rtol=0.02)


def test_keys_on_different_grids_stay_aligned():
    lps = np.array([[-2, 0, 0, 70], [0, -1.5, 0, 70], [0, 0, 2.5, -10], [0, 0, 0, 1]])
    sample = {"image": world_of((60, 60, 20), THICK), "label": world_of((42, 55, 34), lps)}
    transform = warp(KEYS, 12, pixdim=1.2, **AFFINE, **DEFORM)
    for _ in range(5):
        result = transform(sample)
        np.testing.assert_allclose(result["image"], result["label"], atol=1e-3)
        np.testing.assert_allclose(result["image"].affine, result["label"].affine, atol=1e-6)


def test_axes_are_the_worlds_whatever_the_storage_order():
    stored = np.array([[0, 0, -1, 19], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])
    source = world_of((20, 20, 20), stored)
    flipped = warp(flip_prob=(1, 0, 0))({"image": source})["image"]
    assert torch.equal(flipped, source.flip(3))
    turned = warp(size=8, rotate_range=(0, 0, 1))({"image": source})["image"]
    np.testing.assert_allclose(turned[2], source[2, 6:14, 6:14, 6:14], atol=1e-4)
    assert (turned[0] - source[0, 6:14, 6:14, 6:14]).abs().max() > 0.5


def test_in_plane_rotation_keeps_every_slice():
    tilted = np.eye(4)
    tilted[:3, :3] = np.linalg.qr(OBLIQUE[:3, :3])[0] * [4, 1, 1]
    source = ramp((5, 20, 20), tilted)
    result = warp(rotate_range=1, in_plane=True, padding_mode="border")({"image": source})["image"]
    np.testing.assert_allclose(result[0], source[0], atol=1e-4)
    assert (result[1] - source[1]).abs().max() > 1


def test_scale_magnifies_and_translation_is_in_millimetres():
    source = world_of((40, 40, 14), THICK)
    result = warp(size=(9, 9, 5), scale_range=(2, 2))({"image": source})["image"]
    np.testing.assert_allclose(result[:, 1, 1, 1] - result[:, 0, 0, 0], [0.5, 0.5, 1.5], atol=1e-4)
    plain, moving = warp(size=4)({"image": source})["image"], warp(size=4, translate_range=(0, 0, 6))
    shifts = np.array([(moving({"image": source})["image"] - plain)[:, 0, 0, 0] for _ in range(60)])
    np.testing.assert_allclose(abs(shifts).max(axis=0), [0, 0, 6], atol=0.5)


@pytest.mark.parametrize(
    ("name", "amount"),
    [("rotate", 1), ("scale", (1.2, 1.3)), ("shear", 0.3), ("translate", 3), ("deform", (3, 4))],
)
def test_each_motion_has_its_own_probability(name, amount):
    source, transform = ramp((6, 6, 6)), warp(**{f"{name}_range": amount, f"{name}_prob": 0.3})
    assert 40 <= sum(not torch.equal(transform({"image": source})["image"], source) for _ in range(200)) <= 80


def test_random_patches_are_plain_crops_that_reach_every_place():
    source, transform = ramp((8, 7, 4)), warp(size=(4, 4, 4), center="random")
    corners = set()
    for _ in range(200):
        patch = transform({"image": source})["image"]
        i, j, k = patch[:, 0, 0, 0].int().tolist()
        assert torch.equal(patch, source[:, i : i + 4, j : j + 4, k : k + 4])
        corners.add((i, j, k))
    assert len(corners) == 5 * 4


@pytest.mark.parametrize("one_hot", [False, True])
def test_patches_are_centred_on_foreground_as_often_as_asked(one_hot):
    label = torch.zeros(1, 40, 40, 40, dtype=torch.int16)
    label[0, 3, 35, 7], label[0, 30, 4, 33] = 1, 2
    sample = {"label": scan(torch.cat([label == 0, label]) if one_hot else label)}
    transform = warp("label", 5, label_keys="label", foreground_prob=0.6, rotate_range=1)
    middles = [int(transform(sample)["label"][-1, 2, 2, 2]) for _ in range(200)]
    np.testing.assert_allclose(np.bincount(middles) / 200, [0.4, 0.3, 0.3], atol=0.1)
    assert not transform({"label": scan(label * 0)})["label"].any()


@pytest.mark.parametrize("label_mode", ["nearest", "vote"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.bool])
def test_labels_keep_dtype_and_values(label_mode, dtype):
    label = scan(torch.where(noisy_sample(3)["label"].as_tensor() > 0, 2**40 + 1, 0).to(dtype))
    transform = warp(KEYS, label_keys="label", label_mode=label_mode, fill=-1000, **AFFINE, **DEFORM)
    result = transform(noisy_sample(3) | {"label": label})
    for values in (result["label"], transform.inverse(result)["label"]):
        assert values.dtype == dtype
        assert values.unique().tolist() == label.unique().tolist()
    assert result["image"].min() == -1000


def test_anti_aliasing_removes_what_the_patch_cannot_hold():
    stripes = {"image": scan(np.sin(np.indices((60, 20, 20))[:1] * 2.0), np.eye(4))}
    plain, smooth = (warp(size=(12, 4, 4), pixdim=3, anti_aliasing=on)(stripes)["image"] for on in (False, True))
    assert smooth.std() < 0.3 * plain.std()


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_anti_aliasing_equals_blurring_the_whole_source(padding):
    image = np.random.default_rng(0).random((1, 70, 60, 24), np.float32)
    settings = {"size": 9, "pixdim": 3, "padding_mode": padding, "center": "random", "translate_range": 30} | DEFORM
    blurred = ndimage.gaussian_filter(image, (0, 1, 1, 0), mode="nearest", truncate=3)
    for seed in range(8):
        result = warp(seed=seed, anti_aliasing=True, **settings)({"image": scan(image, THICK)})
        np.testing.assert_allclose(
            result["image"], warp(seed=seed, **settings)({"image": scan(blurred, THICK)})["image"], atol=1e-5
        )


@pytest.mark.parametrize("rank", [2, 3])
def test_the_strongest_deformation_does_not_fold_and_inverts(rank):
    source = ramp((44,) * rank, np.eye(4))
    inner = (slice(None), *[slice(14, -14)] * rank)
    for seed in range(4):
        transform = warp(seed=seed, rotate_range=0.3, padding_mode="border", **DEFORM)
        result = transform({"image": source})
        origins = result["image"][inner].numpy()
        jacobians = np.stack([np.stack(np.gradient(line), -1) for line in origins], -1)
        assert np.linalg.det(jacobians).min() > 0
        assert jacobians.std(axis=tuple(range(rank))).max() > 0.05
        np.testing.assert_allclose(transform.inverse(result)["image"][inner], source[inner], atol=0.1)


@pytest.mark.parametrize("rank", [2, 3])
def test_landmarks_follow_the_image_and_come_back(rank):
    source = ramp((40,) * rank, AFFINES[rank])
    points = np.random.default_rng(0).uniform(17, 22, (1, 9, rank))
    transform = warp(size=36, pixdim=0.8, point_keys="points", **AFFINE, **DEFORM)
    result = transform({"image": source, "points": torch.from_numpy(points)})
    found = [ndimage.map_coordinates(channel, result["points"][0].T, order=1) for channel in result["image"].numpy()]
    np.testing.assert_allclose(np.transpose(found), points[0], atol=0.02)
    np.testing.assert_allclose(transform.inverse(result)["points"], points, atol=1e-4)


def test_a_draw_survives_batching_and_replays():
    pipeline = Compose([warp(KEYS, 10, label_keys="label", mode="cubic", fill=-5, center="random", **AFFINE, **DEFORM)])
    (batch,) = monai.data.DataLoader(monai.data.Dataset([noisy_sample(3)] * 2, pipeline), batch_size=2)
    first, second = monai.data.decollate_batch(batch)
    assert not torch.equal(first["image"], second["image"])
    replayed = pipeline.transforms[0].replay(noisy_sample(3), second["warp_draw"])
    assert all(torch.equal(replayed[key], second[key]) for key in KEYS)
    inverted = Invertd("pred", pipeline, orig_keys="image")(second | {"pred": second["label"].as_tensor()})["pred"]
    assert inverted.shape == noisy_sample(3)["label"].shape
    assert set(np.unique(inverted)) == {0, 3, 7}


@pytest.mark.parametrize(
    "settings", [{}, {"mode": "cubic", "label_mode": "vote"}, {"anti_aliasing": True, "pixdim": 2.5}]
)
def test_gradients_flow(settings):
    settings = settings | AFFINE | DEFORM | {"label_keys": "label", "fill": (2, 1)}
    sample = noisy_sample(3)
    expected = warp(KEYS, **settings)(sample)
    sample = {key: value.float().requires_grad_() for key, value in sample.items()}
    result = warp(KEYS, **settings)(sample)
    np.testing.assert_allclose(result["image"].detach(), expected["image"], atol=1e-4)
    assert torch.equal(result["label"], expected["label"].float())
    result["image"].sum().backward()
    assert sample["image"].grad.sum() > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"deform_range": (0, 13)}, "could fold the image.*within 12.8 mm"),
        ({"deform_range": 4}, r"deform_range must be \(low, high\)"),
        ({"scale_range": 0.1}, r"scale_range must be positive \(low, high\)"),
        ({"shear_range": 0.5}, "shear_range must be"),
        ({"rotate_prob": 2}, "rotate_prob must lie between 0 and 1, not 2"),
        ({"in_plane": True, "rotate_range": (1, 1, 1)}, "rotate_range is one angle"),
        ({"label_keys": "mask"}, r"label_keys \['mask'\] are not among"),
        ({"foreground_prob": 0.5}, "needs label_keys or a foreground_key"),
        ({"mode": "area"}, "mode must be one of .* not 'area'"),
        ({"pixdim": 0}, "pixdim must be positive"),
        ({"pixdim": (1, 1)}, "pixdim must be one number, or one for each of the 3 axes"),
        ({"point_keys": "points"}, r"'points' must have shape \(..., 3\), not \(4, 2\)"),
        ({"keys": "path"}, "needs 'path' to be one channel-first 2D or 3D image, but got str"),
    ],
)
def test_wrong_arguments_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        warp(**settings)(noisy_sample(3) | {"points": np.zeros((4, 2)), "path": "a.nii"})
