"""Keys that do not agree, affines that must follow the axes, and outputs whose names collide."""

import copy
import pickle

import monai.transforms as mt
import nibabel as nib
import numpy as np
import pytest
import torch
from monai.data import DataLoader, Dataset, MetaTensor

import monai_ext.transforms as ours
from monai_ext.errors import InputError
from tests.transforms.cases import KEYS, MODES, assert_affine_is_true, promised_indices, quiet, ramp, scan

pytestmark = quiet
SHAPE = (12, 10, 8)
GUIDED = {
    "CropForegroundd": {"source_key": "label"},
    "RandCropByPosNegLabeld": {"label_key": "label", "spatial_size": 4},
    "RandCropByLabelClassesd": {"label_key": "label", "spatial_size": 4, "num_classes": 2},
    "RandWeightedCropd": {"w_key": "label", "spatial_size": (4, 4, 4)},
    "MaskIntensityd": {"mask_key": "label"},
    "HistogramNormalized": {"mask_key": "label"},
    "FgBgToIndicesd": {"image_key": "label"},
    "ClassesToIndicesd": {"image_key": "label", "num_classes": 2},
    "AddExtremePointsChanneld": {"label_key": "label"},
    "ConcatItemsd": {"keys": KEYS, "name": "both"},
    "RandCoarseDropoutd": {"keys": KEYS, "holes": 1, "spatial_size": 2},
}
CROPS = list(GUIDED)[:4]


def guided(name, module=ours, **options):
    return getattr(module, name)(**{"keys": "image"} | GUIDED[name] | options)


def case(label_shape=SHAPE):
    label = np.zeros((1, *label_shape), bool)
    label[0, -3:, 2:5, 2:5] = 1
    return {"image": scan(np.indices(SHAPE, np.float32)[:1]), "label": scan(label)}


@pytest.mark.parametrize("name", GUIDED)
def test_a_mirrored_guide_is_refused(name):
    mirrored = mt.Flipd("label", 0)(case())
    guided(name)(case())
    guided(name)(mirrored | {"image": MetaTensor(mirrored["image"].as_tensor())})
    with pytest.raises(InputError, match=f"{name} reads 'label' and 'image' .* different grids"):
        guided(name)(mirrored)
    guided(name, check_alignment=False)(mirrored)
    guided(name)(mirrored | {"label": MetaTensor(mirrored["label"].as_tensor())})


@pytest.mark.parametrize("name", CROPS)
def test_a_pending_flip_of_the_guide_counts(name):
    with pytest.raises(RuntimeError) as caught:
        ours.Compose([ours.Flipd("label", 0), guided(name)], lazy=True)(case())
    assert "different grids" in str(caught.value.__cause__)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("keys", ["image", KEYS])
@pytest.mark.parametrize("name", CROPS[1:])
def test_a_longer_label_never_gives_a_short_patch(name, keys, plain):
    sample = {key: value.numpy() if plain else value for key, value in case((13, 10, 8)).items()}
    with pytest.raises(InputError, match=r"(?=.*shape \(13, 10, 8\)).*shape \(12, 10, 8\)"):
        guided(name, keys=keys)(sample)


def test_a_foreground_crop_pads_a_shorter_image():
    result = guided("CropForegroundd")(case((13, 10, 8)))
    assert result["image"].shape == (1, 3, 3, 3)
    assert result["image"][0, :, 0, 0].tolist() == [10, 11, 0]


def test_the_array_forms_and_the_image_key_are_checked_too():
    sample = mt.Flipd("label", 0)(case())
    calls = [
        lambda: ours.RandCropByPosNegLabel(4)(sample["image"], label=sample["label"]),
        lambda: ours.RandCropByLabelClasses(4, num_classes=2, label=sample["label"])(sample["image"]),
        lambda: ours.RandWeightedCrop(4)(sample["image"], sample["label"]),
        lambda: ours.RandCropByPosNegLabeld("label", "label", 4, image_key="image")(sample),
    ]
    for call in calls:
        with pytest.raises(InputError, match="different grids"):
            call()


def test_no_foreground_brings_a_warning():
    with pytest.warns(UserWarning, match="no foreground in 'label'"):
        assert guided("CropForegroundd")(case() | {"label": scan(np.zeros((1, *SHAPE)))})["image"].numel() == 0


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("size", [(16, 16, 32), (7, 90, 3)])
def test_keys_that_differ_only_by_aligned_corners_move_together(size, lazy):
    def pipeline(module, *more):
        resize = module.Resized(KEYS, size, mode=("trilinear", "nearest"), align_corners=(True, None))
        move = module.RandAffined(KEYS, prob=1, rotate_range=0.3, mode=MODES)
        return module.Compose([resize, *more, move, module.RandFlipd(KEYS, 1)], lazy=lazy).set_random_state(1)

    sample = {key: scan(np.random.default_rng(0).random((1, 40, 40, 10), np.float32)) for key in KEYS}
    result = pipeline(ours)(sample)
    if not lazy:
        np.testing.assert_allclose(result["image"], pipeline(mt)(sample)["image"], atol=1e-3)
    with pytest.raises(RuntimeError) as caught:
        pipeline(ours, ours.Flipd("label", 0))(sample)
    assert "different grids" in str(caught.value.__cause__)


@pytest.mark.parametrize(
    "step",
    [
        ours.RandGaussianNoised(KEYS, prob=1),
        ours.RandShiftIntensityd(KEYS[::-1], 1, prob=1, channel_wise=True),
        ours.RandScaleIntensityd(KEYS[::-1], 1, prob=1, channel_wise=True),
    ],
)
def test_a_draw_that_does_not_fit_a_later_key_names_it(step):
    with pytest.raises(InputError, match=r"on '(image|label)' of shape .* first key"):
        step({"image": torch.ones(2, 4, 4, 4), "label": torch.ones(1, 4, 4, 4)})


@pytest.mark.parametrize("indices", [(0, 3, 1, 2), (0, 2, 1, 3), (0, -1, -2, -3), (0, 1, 2, 3)])
def test_the_affine_follows_transposed_axes_and_comes_back(indices):
    source, step = ramp(SHAPE), ours.Transposed("image", indices)
    result = step({"image": source})
    np.testing.assert_allclose(result["image"], promised_indices(result["image"], source), atol=1e-6)
    assert_affine_is_true(ours.Spacingd("image", 0.7)(result)["image"], source)
    if min(indices) == 0:
        back = step.inverse(result)["image"]
        assert (back.equal(source), back.affine.equal(source.affine)) == (True, True)


def test_moving_the_channels_leaves_the_affine_and_a_bare_volume_has_none(tmp_path):
    source = ramp(SHAPE)
    assert ours.Transpose((3, 0, 1, 2))(ours.Transpose((1, 2, 3, 0))(source)).affine.equal(source.affine)
    assert ours.Transpose(None)(ours.Transpose(None)(source)).affine.equal(source.affine)
    nib.Nifti1Image(np.zeros(SHAPE), np.diag([1, 2, 4, 1])).to_filename(tmp_path / "a.nii")
    turned = ours.Transpose((2, 0, 1))(ours.LoadImage()(tmp_path / "a.nii"))
    assert nib.affines.voxel_sizes(turned.affine.numpy()).tolist() == [4, 1, 2]


@pytest.mark.parametrize("dim", [1, 2, -1])
def test_a_slice_keeps_the_axes_that_remain(dim):
    source = ramp(SHAPE)
    part = ours.SplitDimd("image", dim=dim, keepdim=False, list_output=True)({"image": source})[3]["image"]
    np.testing.assert_allclose(part, promised_indices(part[..., None], source)[..., 0], atol=1e-6)


def named(file):
    return MetaTensor(torch.ones(1, 2, 2, 2), meta={"filename_or_obj": file})


@pytest.mark.parametrize("other", ["b/imaging.nii.gz", "a/imaging.nrrd"])
def test_two_scans_never_share_an_output(tmp_path, other):
    save = ours.SaveImaged("image", output_dir=tmp_path, print_log=False)
    for _ in range(2):
        save({"image": named("a/imaging.nii.gz")})
    for same in (save, copy.deepcopy(save), pickle.loads(pickle.dumps(save))):
        with pytest.raises(InputError, match=f"both .*a/imaging.nii.gz .* and .*{other} .*data_root_dir"):
            same({"image": named(other) * 2})
    assert nib.load(tmp_path / "imaging" / "imaging_trans.nii.gz").get_fdata().max() == 1


def test_two_keys_or_two_workers_never_share_an_output(tmp_path):
    with pytest.raises(InputError, match=r"under 'image' and .* under 'pred'"):
        ours.SaveImaged(["image", "pred"], output_dir=tmp_path)({"image": named("a.nii"), "pred": named("a.nii")})
    scans = Dataset([named("a/b.nii"), named("c/b.nii")], ours.SaveImage(tmp_path, print_log=False))
    with pytest.raises(RuntimeError, match="would write both"):
        list(DataLoader(scans, num_workers=2))


def test_distinct_names_are_monais(tmp_path):
    for module, folder in ((ours, tmp_path / "ours"), (mt, tmp_path / "theirs")):
        save = module.SaveImage(folder, data_root_dir="data", print_log=False)
        for image in (named("data/a/x.nii"), named("data/b/x.nii"), torch.ones(1, 2, 2, 2), np.ones((1, 2, 2, 2))):
            save(image)
    files = [sorted(path.relative_to(side) for path in side.rglob("*.gz")) for side in tmp_path.iterdir()]
    assert files[0] == files[1]
    assert len(files[0]) == 4
