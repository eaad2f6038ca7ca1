"""Where MONAI's default damages a label, ours does not."""

import copy
import pickle

import monai.transforms as mt
import nibabel
import numpy as np
import pytest
import torch
from monai.data import MetaTensor, decollate_batch

import monai_ext.transforms as t
from monai_ext.bundle import ConfigParser
from monai_ext.errors import InputError
from monai_ext.models.steps import keep_monais_defaults
from tests.transforms.cases import (
    KEYS,
    assert_same_voxels,
    calls,
    full_sample,
    noisy_sample,
    promised_indices,
    quiet,
    ramp,
    scan,
    seeded,
)

pytestmark = quiet
INTERPOLATING = {
    (rank, name): {key: value for key, value in arguments.items() if key != "mode"}
    for rank in (2, 3)
    for name, arguments in reversed(calls(rank))
    if "mode" in arguments and "Pad" not in name and (rank == 3 or "2D" in name)
}
every_step = pytest.mark.parametrize(("rank", "name"), INTERPOLATING)


def right_modes(name):
    return ("area", "nearest-exact") if name.endswith(("Resized", "Zoomd")) else ("bilinear", "nearest")


def is_whole(tensor):
    return tensor.equal(tensor.round())


@every_step
@pytest.mark.parametrize("lazy", [False, True])
def test_no_mode_is_monai_with_nearest_for_the_label(rank, name, lazy):
    arguments = INTERPOLATING[rank, name]
    mine = seeded(t.Compose([getattr(t, name)(KEYS, **arguments)], lazy=lazy))
    reference = seeded(mt.Compose([getattr(mt, name)(KEYS, **arguments, mode=right_modes(name))]))
    for _ in range(3):
        result = mine(full_sample(rank))
        assert_same_voxels(result, reference(full_sample(rank)))
    assert set(mine.inverse(result)["label"].unique().tolist()) <= {0, 3, 7}


@every_step
def test_monais_default_is_obeyed_when_it_is_given(rank, name):
    arguments = INTERPOLATING[rank, name] | {"mode": right_modes(name)[0]} | ({"prob": 1} if "Rand" in name else {})
    result, expected = (seeded(getattr(m, name)(KEYS, **arguments))(full_sample(rank))["label"] for m in (t, mt))
    assert not is_whole(result)
    np.testing.assert_allclose(result, expected, atol=1e-3)


def test_every_way_to_give_a_mode_is_obeyed():
    later, stored = t.Spacingd(KEYS, 0.7), t.Spacingd(KEYS, 0.7)
    later.mode = ("bilinear", "bilinear")
    keep_monais_defaults([stored])
    overridden = t.Compose([t.Spacingd(KEYS, 0.7)], lazy=True, overrides={"label": {"mode": "bilinear"}})
    expected = mt.Spacingd(KEYS, 0.7)(noisy_sample(3))["label"]
    for step in (t.Spacingd(KEYS, 0.7, False, "bilinear"), later, overridden, stored):
        np.testing.assert_allclose(step(noisy_sample(3))["label"], expected, atol=1e-3)


def test_the_default_survives_copies_and_a_bundles_config():
    step = t.Spacingd(KEYS, 0.7)
    parsed = ConfigParser({"step": {"_target_": "Spacingd", "keys": KEYS, "pixdim": 0.7}}).get_parsed_content("step")
    expected = mt.Spacingd(KEYS, 0.7, mode=("bilinear", "nearest"))(noisy_sample(3))
    for each in (copy.deepcopy(step), pickle.loads(pickle.dumps(step)), parsed):
        assert_same_voxels(each(noisy_sample(3)), expected)


RNG = np.random.default_rng(0)
CLASSES, MANY = (RNG.integers(0, count, (1, 40, 40, 40)).astype(np.int16) for count in (3, 1000))
NEARLY_HARD = np.float32(CLASSES > 0)
NEARLY_HARD[0, 39, 1, 1] = 0.5


@pytest.mark.parametrize(
    ("key", "values", "mode"),
    [
        *[(key, MANY, "nearest") for key in ("labels", "seg", "gt", "brainMask", "image_mask", "pred", "label_1")],
        ("label", np.float32(CLASSES - 1), "nearest"),
        ("label", np.concatenate([kind == CLASSES for kind in range(3)]), "nearest"),
        ("tumor", np.float32(CLASSES), "nearest"),
        ("mask_image", CLASSES, "nearest"),
        *[(key, MANY, "bilinear") for key in ("image", "ct", "masked_ct", "unlabeled", "mask_image", "segment_t1")],
        ("image", CLASSES, "bilinear"),
        ("label", MANY - 1000, "bilinear"),
        ("label", NEARLY_HARD, "bilinear"),
        ("pred", np.float32(MANY / 7), "bilinear"),
    ],
)
def test_what_counts_as_a_label_map(key, values, mode):
    result, expected = (
        step({key: scan(values)})[key] for step in (t.Spacingd(key, 2.3), mt.Spacingd(key, 2.3, mode=mode))
    )
    np.testing.assert_allclose(result, expected, atol=1e-2)


def test_a_label_that_is_left_to_monais_code_is_not_blended():
    sample = {"label": MetaTensor(torch.as_tensor(CLASSES[:, :8, :8, :6, None].repeat(2, -1)))}
    step = t.Spacingd("label", (0.7, 0.7, 0.7))
    assert step(sample)["label"].equal(mt.Spacingd("label", (0.7, 0.7, 0.7), mode="nearest")(sample)["label"])
    assert step.mode == ("bilinear",)


def test_invertd_goes_by_what_it_is_given():
    mine, smooth, exact = (
        m.Resized("label", (7, 6, 5), **mode) for m, mode in [(t, {}), (mt, {}), (mt, {"mode": "nearest-exact"})]
    )
    scores = torch.rand(1, 7, 6, 5, generator=torch.Generator().manual_seed(0))
    for pred, nearest_interp, reference in [
        (scores, False, smooth),
        (scores, True, exact),
        (scores.round(), False, exact),
    ]:
        result = t.Invertd("pred", mine, "label", nearest_interp=nearest_interp)(mine(noisy_sample(3)) | {"pred": pred})
        given = reference(noisy_sample(3)) | {"pred": MetaTensor(pred)}
        expected = mt.Invertd("pred", reference, "label", nearest_interp=False)(given)
        np.testing.assert_allclose(result["pred"], expected["pred"], atol=1e-5)


def test_low_resolution_and_warping_blend_no_label():
    modes = {"downsample_mode": "nearest-exact", "upsample_mode": "nearest-exact"}
    result = seeded(t.RandSimulateLowResolutiond("label", 1))(noisy_sample(3))["label"]
    expected = seeded(t.RandSimulateLowResolutiond("label", 1, **modes))(noisy_sample(3))["label"]
    assert is_whole(result)
    assert result.equal(expected)
    blending = seeded(t.RandSimulateLowResolutiond("label", 1, "nearest", "trilinear"))
    assert not is_whole(blending(noisy_sample(3))["label"])
    plain, named, linear = (
        seeded(t.RandWarpd(KEYS, rotate_range=0.5, **more))(noisy_sample(3))
        for more in ({}, {"label_keys": "label"}, {"mode": "linear"})
    )
    assert_same_voxels(plain, named)
    assert not is_whole(linear["label"])


@pytest.mark.parametrize("step", [t.Orientationd(KEYS, "LPI"), t.Spacingd(KEYS, 0.7)])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_label_with_no_affine_stays_on_its_image(step, lazy):
    sample, pipeline = noisy_sample(3), t.Compose([t.Flipd(KEYS, 0), step], lazy=lazy)
    assert_same_voxels(pipeline(sample | {"label": sample["label"].numpy()}), pipeline(sample))


@pytest.mark.parametrize("shape", [(1, 9, 8, 7), (1, 5, 4, 4, 3)])
def test_the_background_of_a_uint8_label_is_background(shape):
    label = torch.as_tensor(RNG.random(shape) < 0.8).to(torch.uint8)
    _, background = t.FgBgToIndices()(label)
    assert background.tolist() == np.flatnonzero(label == 0).tolist()
    assert t.FgBgToIndicesd("label")({"label": label})["label_bg_indices"].equal(background)
    patches = seeded(t.RandCropByPosNegLabeld("label", "label", 1, pos=0, num_samples=20))({"label": label})
    patches = [patch["label"] for patch in patches]
    patches += seeded(t.RandCropByPosNegLabel(1, label, pos=0, num_samples=20))(label)
    assert [patch.item() for patch in patches] == [0] * 40


def test_each_patch_of_a_grid_lies_where_its_affine_says():
    flat, deep = ramp((11, 9)), ramp((11, 9, 7))
    cases = [(flat, part["image"]) for part in t.GridSplitd("image", (2, 3), size=4)({"image": flat})]
    for step in (
        t.GridPatchd("image", (4, 3, 3), (1, 0, 1), 5, 0.3, "max"),
        seeded(t.RandGridPatchd("image", (4, 4, 3))),
    ):
        patches = step({"image": deep})
        parts = t.SplitDimd("image", dim=0, keepdim=False, list_output=True)(patches)
        cases += [(deep, patch) for patch in [*decollate_batch(patches["image"]), *(part["image"] for part in parts)]]
    assert len(cases) == 6 + 2 * (5 + 8)
    for source, patch in cases:
        np.testing.assert_allclose(patch.numpy(), promised_indices(patch, source), atol=1e-6)
    assert "location" not in deep.meta


def test_a_grid_does_not_take_other_patches_of_the_label():
    with pytest.raises(InputError, match="other patches of 'label' than of 'image'"):
        t.GridPatchd(KEYS, (4, 4, 4), num_patches=3, sort_fn="max")(noisy_sample(3))
    free = t.GridPatchd(KEYS, (4, 4, 4), num_patches=3, sort_fn="max", check_alignment=False)
    assert_same_voxels(
        free(noisy_sample(3)), mt.GridPatchd(KEYS, (4, 4, 4), num_patches=3, sort_fn="max")(noisy_sample(3))
    )


def test_a_label_that_float32_cannot_hold_is_unchanged_or_refused(tmp_path):
    values = np.int32(CLASSES[:, :8, :8, :8] > 0) * (2**24 + 1)
    steps = [t.Spacingd("label", 0.7), t.Spacingd("label", 1), t.Rotated("label", 0.3, mode="nearest", lazy=True)]
    steps += [
        t.RandAffined("label", prob=0),
        t.RandSimulateLowResolutiond("label"),
        t.SaveImaged("label", output_dir=tmp_path),
    ]
    for step in [*steps, t.RandSmoothDeformd("label", (8, 8, 8), (2, 2, 2))]:
        with pytest.raises(InputError, match="cannot hold the label 16777217 of 'label'"):
            step({"label": scan(values, np.eye(4))})
    for step in (t.Flipd("label"), t.RandWarpd("label", rotate_range=0.3)):
        assert step({"label": scan(values)})["label"].unique().tolist() == [0, 2**24 + 1]
    assert t.Spacingd("label", 0.7)({"label": scan(values // (2**24 + 1) * 2**25)})["label"].max() == 2**25
    nibabel.save(nibabel.Nifti1Image(values[0], np.eye(4)), path := tmp_path / "atlas.nii")
    with pytest.raises(InputError, match=r"atlas\.nii\); pass dtype=None"):
        t.LoadImaged("label")({"label": path})
    assert t.LoadImaged("label", dtype=None)({"label": path})["label"].max().item() == 2**24 + 1


NEEDED = {
    **dict.fromkeys(["RandAdjustContrast", "RandBiasField", "RandGaussianNoise", "RandGaussianSharpen"], ()),
    **dict.fromkeys(["RandGaussianSmooth", "RandGibbsNoise", "RandGridDistortion", "RandHistogramShift"], ()),
    **dict.fromkeys(["RandKSpaceSpikeNoise", "RandRicianNoise", "RandSimulateLowResolution"], ()),
    **dict.fromkeys(
        ["RandScaleIntensity", "RandScaleIntensityFixedMean", "RandStdShiftIntensity"], (("factors", 0.1),)
    ),
    "RandShiftIntensity": {"offsets": 1},
    "RandSmoothFieldAdjustContrast": {"spatial_size": (6, 6, 6), "rand_size": (2, 2, 2)},
    "RandSmoothFieldAdjustIntensity": {"spatial_size": (6, 6, 6), "rand_size": (2, 2, 2)},
}


@pytest.mark.parametrize("name", NEEDED)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float64])
def test_the_coin_does_not_decide_the_dtype(name, dtype):
    image = scan(torch.as_tensor(MANY[:, :6, :6, :6] % 200).to(dtype))
    arguments = [dict(NEEDED[name], prob=prob) for prob in (0, 1)]
    skipped, hit = (getattr(t, f"{name}d")("image", **given)({"image": image})["image"] for given in arguments)
    assert {getattr(t, name)(**given)(image).dtype for given in arguments} == {skipped.dtype} == {hit.dtype}
    np.testing.assert_array_equal(skipped, image)
