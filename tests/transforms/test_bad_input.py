"""Bad input gets an error that names the key and the value, and what MONAI does rightly still passes."""

import monai.transforms
import nibabel as nib
import numpy as np
import pytest
import torch
from monai.data import MetaTensor

import monai_ext.transforms as t
from tests.transforms.cases import KEYS, every_call, full_sample, ours, quiet

pytestmark = quiet


def image(*shape):
    return {"image": MetaTensor(torch.rand(shape))}


@pytest.fixture
def saved(tmp_path):
    nib.Nifti1Image(np.ones((12, 13, 14), np.float32), np.eye(4)).to_filename(tmp_path / "scan.nii")
    return {"image": tmp_path / "scan.nii"}


@pytest.mark.parametrize("loader", [t.LoadImaged, monai.transforms.LoadImaged])
@pytest.mark.parametrize(
    "transform", [t.Spacingd("image", 2), t.RandFlipd("image", 0), t.SpatialPadd("image", 20), t.RandWarpd("image")]
)
def test_a_scan_loaded_without_its_channel_axis(saved, loader, transform):
    with pytest.raises(
        ValueError, match=r"'image' \(.*scan.nii\) of shape \(12, 13, 14\) has no channel axis.*EnsureChannelFirstd"
    ):
        transform(loader("image")(saved))


def test_slices_and_declared_channels_are_not_taken_for_a_missing_axis(saved):
    flip, bare = t.Flipd("image", 0), t.LoadImaged("image")(saved)
    assert flip(t.EnsureChannelFirstd("image", channel_dim=0)(bare))["image"].shape == (12, 13, 14)
    assert flip({"image": t.LoadImaged("image")(saved)["image"][2:9]})["image"].shape == (7, 13, 14)


@pytest.mark.parametrize(
    ("transform", "shape", "value"),
    [
        (t.RandAffined("image", rotate_range=(0.1, 0.2, 0.3)), (9, 9, 9), r"rotate_range=\(0.1, 0.2, 0.3\)"),
        (t.RandAffined("image", (8, 8, 8)), (9, 9, 9), r"spatial_size=\(8, 8, 8\)"),
        (t.Spacingd("image", (2, 2, 2)), (9, 9, 9), r"pixdim=\(2, 2, 2\)"),
        (t.Rand3DElasticd("image", (1, 2), (1, 2)), (9, 9, 9), "3D images"),
        (t.Rotated("image", 0.1), (9, 9), "Rotated"),
    ],
)
def test_an_array_without_its_channel_axis(transform, shape, value):
    with pytest.raises(ValueError, match=rf"(?=.*'image' of shape \(9, 9)(?=.*{value}).*no channel axis"):
        transform({"image": np.zeros(shape)})


@pytest.mark.parametrize(
    "transform",
    [
        t.RandAffined("image", prob=1),
        t.Rotated("image", (0.1, 0, 0)),
        t.Spacingd("image", 2),
        t.Resized("image", (4, 4, 4)),
        t.Zoomd("image", 2),
        t.Rand3DElasticd("image", (1, 2), (1, 2), prob=1),
        t.RandGridDistortiond("image", prob=1),
        t.RandWarpd("image"),
    ],
)
def test_an_empty_volume(transform):
    with pytest.raises(ValueError, match=r"'image'.* shape \(1, 0, 8, 8\)"):
        transform(image(1, 0, 8, 8))


def test_an_empty_foreground_can_still_be_padded():
    steps = t.Compose([t.CropForegroundd("image", "image"), t.SpatialPadd("image", (4, 4, 4))])
    assert steps({"image": torch.zeros(1, 8, 8, 8)})["image"].shape == (1, 4, 4, 4)


@every_call
def test_a_nan_affine(rank, name, arguments):
    sample = full_sample(rank)
    sample["label"].affine = sample["label"].affine * torch.nan
    with pytest.raises(ValueError, match=r"the affine of 'label' is not finite: \[\[nan"):
        ours(name, arguments)(sample)


def test_a_nan_argument():
    with pytest.raises(ValueError, match=r"'image'.*translate_params=\(1, nan\).*not finite"):
        t.Affined("image", translate_params=(1, np.nan))(image(1, 8, 8))


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("RandAffined", "translate_range", (1, 2, 3, 4)),
        ("RandAffined", "shear_range", (0.1,) * 7),
        ("RandAffined", "rotate_range", ((0.1, 0.2, 0.3),)),
        ("Affined", "scale_params", (1, 2, 3, 4)),
        ("Rotated", "angle", (0.1, 0.2)),
        ("Zoomd", "zoom", (1.1, 1.2)),
        ("RandSpatialCropd", "roi_size", (4, 4)),
    ],
)
def test_a_wrong_number_of_values(name, argument, value):
    transform = getattr(t, name)("image", **{argument: value}, **{"prob": 1} if name == "RandAffined" else {})
    with pytest.raises(ValueError, match=r"'image' of shape \(1, 8, 8, 8\)") as caught:
        transform(image(1, 8, 8, 8))
    assert f"{argument}={value!r}" in str(caught.value)


def test_a_2d_image_still_takes_the_first_of_three_ranges():
    arguments = {"keys": KEYS, "prob": 1, "rotate_range": (0.3, 0.2, 0.1)}
    sample = {"image": torch.rand(3, 9, 9), "label": torch.rand(12, 9, 9)}
    result = t.RandAffined(**arguments).set_random_state(0)(sample)
    expected = monai.transforms.RandAffined(**arguments).set_random_state(0)(sample)
    np.testing.assert_allclose(result["label"], expected["label"], atol=1e-4)


@pytest.mark.parametrize(
    "transform",
    [
        t.Spacingd("image", 0.0001),
        t.Resized("image", (10**5,) * 3),
        t.SpatialPadd("image", 10**5),
        t.RandAffined("image", (10**5,) * 3),
        t.Rand3DElasticd("image", (1, 2), (1, 2), spatial_size=(10**5,) * 3),
        t.RandWarpd("image", 10**5, deform_range=(1, 2)),
        t.Compose([t.Spacingd("image", 0.0001), t.Flipd("image")], lazy=True),
    ],
)
def test_an_output_past_the_limit(transform):
    with pytest.raises(ValueError, match=r"'image' would grow from \(1, 8, 8, 8\) to 1x\d+x.*limit of 2,147,483,648"):
        transform(image(1, 8, 8, 8))


def test_the_limit_is_on_what_is_computed_and_can_be_changed(monkeypatch):
    monkeypatch.setenv("MONAI_EXT_MAX_VOXELS", "100")
    patch = t.Compose([t.Spacingd("image", 0.0003), t.CenterSpatialCropd("image", 8)], lazy=True)
    assert patch(image(1, 8, 8, 8))["image"].shape == (1, 8, 8, 8)
    with pytest.raises(ValueError, match="limit of 100; set MONAI_EXT_MAX_VOXELS"):
        t.SpatialPadd("image", 9)(image(1, 8, 8, 8))
