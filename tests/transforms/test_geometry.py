"""The affine says where each voxel came from, and keys stay together."""

import numpy as np
import pytest
import torch
from monai.data import MetaTensor

import monai_ext.transforms as t
from monai_ext.transforms.deferred.deferring import keep_monais_mode
from tests.transforms.cases import (
    AFFINES,
    CALLS,
    KEYS,
    SHAPES,
    assert_affine_is_true,
    each,
    full_sample,
    ours,
    promised_indices,
    quiet,
    ramp,
    scan,
)
from tests.versions import unless_older_monai

pytestmark = quiet


def is_plain_sampling(call):
    """Area and cubic modes do not return a ramp, and no affine holds a deformation."""
    _, name, arguments = call.values
    mode = arguments.get("mode", ["linear"])[0]
    deforms = "Elastic" in name or "Distortion" in name
    return not deforms and mode not in (3, "area", "bicubic") and "anti_aliasing" not in arguments


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(("rank", "name", "arguments"), list(filter(is_plain_sampling, CALLS)))
def test_the_affine_is_true(rank, name, arguments, lazy):
    keep_monais_mode(step := ours(name, arguments))
    pipeline = t.Compose([step], lazy=lazy).set_random_state(3)
    sample = full_sample(rank) | {"image": ramp(SHAPES[rank], AFFINES[rank])}
    for _ in range(5 if name.startswith("Rand") else 1):
        for result in each(pipeline(sample)):
            assert_affine_is_true(result["image"], sample["image"])


@pytest.mark.parametrize(
    "transform",
    [
        t.RandAffined("image", prob=0.5, spatial_size=(8, 8, 8), translate_range=((3, 3),)),
        t.Rand3DElasticd("image", (2, 3), (0, 0), prob=0.5, spatial_size=(8, 8, 8), translate_range=((2, 2),)),
        t.Spacingd("image", 1.4, recompute_affine=True),
        t.Spacingd("image", 1.4, recompute_affine=True, scale_extent=True, align_corners=True),
    ],
)
def test_the_affine_is_true_where_monais_is_not(transform):
    keep_monais_mode(transform)
    source = ramp((16, 16, 16))
    for _ in range(20):
        assert_affine_is_true(transform({"image": source})["image"], source)


def test_the_2d_elastic_records_its_affine_part():
    source = ramp((40, 40), AFFINES[2])
    transform = t.Rand2DElasticd("image", 5, (0, 0), prob=1, spatial_size=(20, 20), translate_range=((4, 4), (-3, -3)))
    assert_affine_is_true(transform({"image": source})["image"], source, atol=1)  # MONAI's bicubic grid moves up to 1.


@pytest.mark.parametrize(
    ("transform", "atol"),
    [
        (t.Rand3DElasticd("image", (4, 5), (80, 100), prob=1, rotate_range=0.2, translate_range=(2, 2)), 0.1),
        (t.Rand3DElasticd("image", (4, 5), (0, 0), prob=1, spatial_size=(36, 36, 36), translate_range=((2, 2),)), 1e-3),
        (t.Rand2DElasticd("image", 12, (0.8, 1), prob=1, rotate_range=0.2), 0.1),
        (t.RandGridDistortiond("image", 4, prob=1, distort_limit=0.2), 0.1),
    ],
)
def test_deformations_invert(transform, atol):
    source = ramp((40, 40) if isinstance(transform, t.Rand2DElasticd) else (40, 40, 40))
    moved = transform.set_random_state(0)({"image": source})
    back = transform.inverse(moved)["image"]
    inner = (slice(None), *[slice(9, -9)] * (source.ndim - 1))
    assert (moved["image"][:, :20, :20][..., :20] - source[:, :20, :20][..., :20]).abs().max() > 0.5
    np.testing.assert_allclose(back[inner], source[inner], atol=atol)
    np.testing.assert_allclose(back.affine, source.affine, atol=1e-9)


@unless_older_monai("leaves these as they were")
def test_pixdim_follows_the_affine_and_the_callers_stays():
    image = MetaTensor(torch.rand(1, 8, 8, 8), meta={"pixdim": np.ones(8, np.float32), "filename_or_obj": "a.nii"})
    sample = {"image": image, "image_meta_dict": image.meta}
    result = t.Spacingd("image", (2, 1, 0.5))(sample)
    assert (
        result["image"].meta["pixdim"][1:4].tolist() == result["image_meta_dict"]["pixdim"][1:4].tolist() == [2, 1, 0.5]
    )
    assert (sample["image_meta_dict"]["pixdim"] == 1).all()


COARSE = {
    "image": scan(torch.rand(1, 24, 24, 24), np.eye(4)),
    "label": scan(torch.rand(1, 12, 12, 12), np.diag([2, 2, 2, 1])),
}
LPS = np.array([[-1, 0, 0, 23], [0, -1, 0, 23], [0, 0, 1, 0], [0, 0, 0, 1]])
MIRRORED = {"image": COARSE["image"], "label": scan(torch.rand(1, 24, 24, 24), LPS)}
MOTIONS = [
    ("RandAffined", {"prob": 1, "rotate_range": 0.5, "translate_range": ((3, 4),)}),
    ("Affined", {"translate_params": 3}),
    ("RandRotated", {"prob": 1, "range_x": (0.3, 0.5)}),
    ("Rotate90d", {"spatial_axes": (0, 2)}),
    ("Rand3DElasticd", {"sigma_range": (2, 3), "magnitude_range": (5, 9), "prob": 1}),
    ("RandGridDistortiond", {"prob": 1}),
    ("RandSpatialCropd", {"roi_size": 4}),
    ("RandCropByPosNegLabeld", {"label_key": "image", "spatial_size": 4}),
    ("CropForegroundd", {"source_key": "label"}),
]


@pytest.mark.filterwarnings("ignore:Num foregrounds")
@pytest.mark.parametrize("sample", [COARSE, MIRRORED], ids=["coarse", "mirrored"])
@pytest.mark.parametrize(("name", "arguments"), MOTIONS)
def test_keys_on_different_grids_do_not_move_apart_in_silence(name, arguments, sample):
    if name == "CropForegroundd":
        sample = sample | {"label": sample["label"] * 0}
        sample["label"][0, 1:4, 1:4, 1:4] = 1
    with pytest.raises(ValueError, match=f"{name} .*'label'.* lie on different grids"):
        ours(name, arguments)(sample)
    assert each(ours(name, arguments | {"check_alignment": False})(sample))[0]["label"].ndim == 4


def test_keys_on_different_grids_may_move_together():
    same_view = np.diag([2.0, 2, 2, 1])
    same_view[:3, 3] = 0.5
    sample = {"image": ramp((24, 24, 24), np.eye(4)), "label": scan(2 * np.indices((12, 12, 12)) + 0.5, same_view)}
    result = t.Rotated(KEYS, (0.3, 0.2, 0.1))(sample)
    pooled = torch.nn.functional.avg_pool3d(result["image"], 2)
    np.testing.assert_allclose(result["label"][:, 3:9, 3:9, 3:9], pooled[:, 3:9, 3:9, 3:9], atol=1e-3)
    assert t.Flipd(KEYS, 0)(MIRRORED)["label"].shape == (1, 24, 24, 24)


@pytest.mark.parametrize("wrap", [np.asarray, MetaTensor])
def test_a_label_with_no_affine_lies_on_its_images_grid(wrap):
    image = ramp((9, 9, 9))
    result = t.Rotated(KEYS, 0.4, mode="bilinear")({"image": image, "label": wrap(image.numpy())})
    assert torch.equal(result["image"], result["label"])


def test_inverses_of_results_whose_shape_changed():
    source = ramp((12, 10, 8))
    flip, turn, spacing = t.Flipd("image", 1), t.Rotated("image", 0.3), t.Spacingd("image", 0.8)
    smaller = flip({"image": source})["image"][:, ::2, ::2, :3]
    assert torch.equal(flip.inverse({"image": smaller})["image"], smaller.flip(2))
    with pytest.raises(ValueError, match=r"Rotated cannot invert 'image': its shape is \(6, 10, 8\)"):
        turn.inverse({"image": turn({"image": source})["image"][:, :6]})
    patch = t.SpatialCropd("image", roi_start=(3, 3, 3), roi_end=(12, 12, 12))(spacing({"image": source}))
    np.testing.assert_allclose(spacing.inverse(patch)["image"][:, 4:7, 4:7, 3:5], source[:, 4:7, 4:7, 3:5], atol=1e-4)
    with pytest.raises(RuntimeError, match="Flipd cannot invert data whose latest transform was Rotated"):
        flip.inverse(turn({"image": source}))


def test_an_axis_of_one_voxel_moves_as_far_as_any_other():
    sample = {"image": torch.ones(1, 4, 4, 1)}
    shifted = t.Affined("image", translate_params=(0, 0, 0.5), padding_mode="zeros")(sample)["image"]
    assert shifted.unique().tolist() == [0.5]
    source = ramp((1, 12, 12))
    turned = t.Rotated("image", (0, 0.3, 0), align_corners=True)({"image": source})["image"]
    np.testing.assert_allclose(turned[1:], promised_indices(turned, source)[1:], atol=1e-4)


def test_plain_arrays_have_no_place_in_the_world_to_lose():
    sample = {key: torch.rand(1, 6, 9) for key in KEYS}
    result = t.Compose([t.Rotate90d("label"), t.Flipd(KEYS, 0)])(sample)
    assert torch.equal(result["label"], sample["label"].rot90(1, (1, 2)).flip(1))
