"""The guard on grids lets right programs through with MONAI's result, and stops those that part aligned anatomy."""

import monai.transforms as mt
import nibabel as nib
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from PIL import Image

import monai_ext.transforms as ours
from monai_ext.data import CacheDataset, PersistentDataset
from tests.transforms.cases import KEYS, MODES, each, quiet, scan

pytestmark = quiet
SHAPE = (12, 10, 8)


def grid(spacing=(1, 1, 1), origin=(0, 0, 0)):
    return nib.affines.from_matvec(np.diag(np.array(spacing, float)), origin)


RAS = grid((1.5, 1.5, 2), (-20, 31, 7))
LPS = RAS @ grid((-1, -1, 1), (11, 9, 0))  # The same box as RAS, and so is COARSE with half the voxels.
COARSE = RAS @ grid((2, 2, 2), (0.5, 0.5, 0.5))
NEAR_IDENTITY = grid(origin=(1, 1, 1))


def values(key, shape=SHAPE):
    numbers = np.random.default_rng(len(key)).random(shape, np.float32)
    return numbers.round() if "label" in key else numbers


@pytest.fixture
def saved(tmp_path):
    def save(key, affine=RAS, shape=SHAPE):
        if affine is None:
            np.save(path := tmp_path / f"{key}.npy", values(key, shape))
        else:
            nib.Nifti1Image(values(key, shape), affine).to_filename(path := tmp_path / f"{key}.nii")
        return {key: str(path)}

    return save


def load(t, keys=KEYS):
    return t.LoadImaged(keys, ensure_channel_first=True)


def augmentation(t, keys=KEYS):
    return [
        t.RandFlipd(keys, 0.7, 0),
        t.RandFlipd(keys, 0.7, 1),
        t.RandRotate90d(keys, 0.7),
        t.RandAffined(keys, prob=0.7, translate_range=2, mode="bilinear"),
        t.RandCropByPosNegLabeld(keys, keys[-1], 6, num_samples=2),
        t.RandSpatialCropd(keys, 4),
    ]


def assert_as_monai(steps, sample, keys=KEYS, lazy=False):
    """With lazy steps our numbers differ by design, so only the shapes are compared."""
    mine, theirs = (t.Compose(steps(t), lazy=lazy and t is ours).set_random_state(0) for t in (ours, mt))
    for _ in range(3):
        for result, expected in zip(each(mine(sample)), each(theirs(sample)), strict=True):
            for key in keys:
                assert result[key].shape == expected[key].shape
                if not lazy:
                    np.testing.assert_allclose(result[key], expected[key], atol=1e-4)


def assert_refused(steps, sample):
    with pytest.raises(RuntimeError) as caught:
        ours.Compose(steps).set_random_state(0)(sample)
    assert "different grids" in str(caught.value.__cause__)


def as_numpy(sample):
    return sample | {"image": sample["image"].numpy()}


BETWEEN = {
    "nothing": lambda t: [],
    "a tensor": lambda t: [t.ToTensord("image"), t.SpatialPadd(KEYS, 14)],
    "an intensity step": lambda t: [t.ScaleIntensityd("image"), t.EnsureTyped(KEYS)],
    "MONAI's steps": lambda t: [mt.Flipd(KEYS, 2), mt.SpatialPadd(KEYS, 14)],
    "a transposition": lambda t: [t.ToTensord("image"), t.Transposed(KEYS, (0, 2, 1, 3))],
    "a foreground crop": lambda t: [t.CropForegroundd(KEYS, "image"), t.MaskIntensityd("image", mask_key="label")],
}


@pytest.mark.parametrize("affine", [RAS, NEAR_IDENTITY, grid((-1, -1, 1), (11, 9, 0))], ids=["RAS", "near", "LPS"])
@pytest.mark.parametrize("between", BETWEEN)
def test_an_image_that_a_step_made_a_numpy_array(saved, between, affine):
    sample = saved("image", affine) | saved("label", affine)
    assert_as_monai(lambda t: [load(t), as_numpy, *BETWEEN[between](t), *augmentation(t)], sample)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("image", [RAS, NEAR_IDENTITY], ids=["RAS", "near"])
@pytest.mark.parametrize("label", [None, np.eye(4), "spacing"], ids=["npy", "identity", "spacing"])
@pytest.mark.parametrize("keys", [KEYS, KEYS[::-1]], ids=["image first", "label first"])
def test_a_label_that_was_saved_without_its_place(saved, keys, label, image, lazy):
    label = grid(image.diagonal()[:3]) if isinstance(label, str) else label
    sample = saved("image", image) | saved("label", label)
    assert_as_monai(lambda t: [load(t), *augmentation(t, keys)], sample, lazy=lazy)


def test_slices_and_tiles_of_a_key_with_no_affine_have_none(saved):
    def steps(t):
        slices = t.SplitDimd(KEYS, dim=3, keepdim=False, list_output=True)
        return [load(t), as_numpy, t.ToTensord("image"), slices, t.Flipd(KEYS, 0)]

    assert_as_monai(steps, saved("image", NEAR_IDENTITY) | saved("label", NEAR_IDENTITY))
    flat = {"image": MetaTensor(torch.rand(1, 8, 8)), "label": scan(torch.rand(1, 8, 8), NEAR_IDENTITY)}
    assert_as_monai(lambda t: [t.GridSplitd(KEYS), t.Flipd(KEYS, 0)], flat)


@pytest.mark.parametrize("cache", ["memory", "disk"])
def test_the_lack_of_an_affine_outlives_a_cache_and_the_history(cache, tmp_path):
    def without_history(sample):
        return {key: MetaTensor(value) * 1 for key, value in sample.items()}

    sample = {"image": scan(values("image")[None], NEAR_IDENTITY), "label": values("label")[None]}
    chain = ours.Compose([ours.Flipd(KEYS, 0), ours.RandFlipd(KEYS, 1, 1), without_history, ours.Flipd(KEYS, 2)])
    data = CacheDataset([sample], chain) if cache == "memory" else PersistentDataset([sample], chain, tmp_path)
    for _ in range(2):
        np.testing.assert_array_equal(data[0]["label"], sample["label"][:, ::-1, ::-1, ::-1])


@pytest.mark.parametrize("image", ["png", "slice"])
def test_pictures_of_two_sizes_that_are_resized_to_one(tmp_path, image):
    sample = {key: str(tmp_path / f"{key}.png") for key in KEYS}
    for key, shape in zip(KEYS, [(20, 24), (10, 16)], strict=True):
        Image.fromarray((values(key, shape) * 255).astype(np.uint8)).save(sample[key])
    if image == "slice":
        affine = grid((-0.7, -0.7, 1), (9, 12, 40))
        sample["image"] = MetaTensor(values("image", (1, 20, 24)), meta={"affine": affine, "original_affine": affine})
    files = KEYS if image == "png" else "label"
    assert_as_monai(lambda t: [load(t, files), t.Resized(KEYS, (12, 12), mode=MODES), *augmentation(t)], sample)


@pytest.mark.parametrize("module", [ours, mt], ids=["ours", "MONAI's"])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Affined", {"rotate_params": 0.05, "mode": "bilinear"}),
        ("Rotated", {"angle": (np.pi, 0, 0), "mode": "bilinear"}),
        ("Zoomd", {"zoom": 1.2, "mode": "trilinear"}),
        ("Flipd", {"spatial_axis": 0}),
    ],
)
def test_a_fixed_image_and_one_that_was_moved_on_purpose(saved, name, arguments, module):
    keys = ["fixed", "moving"]

    def steps(t):
        move = getattr(module if t is ours else mt, name)("moving", **arguments)
        return [load(t, keys), move, t.ConcatItemsd(keys, "both"), *augmentation(t, [*keys, "both"])]

    assert_as_monai(steps, saved("fixed") | saved("moving"), [*keys, "both"])


def test_a_mask_that_was_warped_on_purpose(saved):
    def steps(t):
        return [load(t), t.Affined("label", translate_params=2, mode="nearest"), t.ConcatItemsd(KEYS, "both")]

    assert_as_monai(steps, saved("image") | saved("label"), ["both"])


@pytest.mark.parametrize("shift", [1, 3, 200])
@pytest.mark.parametrize("parts", [["image"], ["image", "label"]])
def test_a_registration_pair_with_two_origins(saved, parts, shift):
    sample = {}
    for part in parts:
        sample |= saved(f"fixed_{part}") | saved(f"moving_{part}", RAS @ grid(origin=(shift, 0, shift)))
    keys = list(sample)
    assert_as_monai(lambda t: [load(t, keys), t.ConcatItemsd(keys, "all"), *augmentation(t, keys)], sample, keys)


def test_unpaired_scans(saved):
    sample = saved("mr", grid((-1, -1, 3), (-5, 40, 0)), (16, 14, 9)) | saved("ct") | saved("label")
    keys = list(sample)
    assert_as_monai(lambda t: [load(t, keys), *augmentation(t, keys)], sample, keys)


def test_patches_of_unpaired_scans_may_meet_by_chance(saved):
    sample = saved("ct") | saved("mr", RAS @ grid((-1, 1, 1), (3, 0, 0)))
    keys = list(sample)

    def steps(t):
        return [
            load(t, keys),
            t.SpatialCropd(keys, roi_start=(0, 0, 0), roi_end=(4, 4, 4)),
            t.RandSpatialCropd(keys, 2),
        ]

    assert_as_monai(steps, sample, keys)


FAULTS = {"mirrored": (LPS, SHAPE), "coarse": (COARSE, (6, 5, 4))}
PARTING = [
    lambda keys: ours.RandAffined(keys, prob=1, translate_range=((2, 3),)),
    lambda keys: ours.RandSpatialCropd(keys, 3),
    lambda keys: ours.RandCropByPosNegLabeld(keys, keys[1], 3),
]


@pytest.mark.parametrize("step", PARTING)
@pytest.mark.parametrize("other", ["label", "t2"])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_field_of_view_on_two_grids_is_refused(saved, fault, other, step):
    keys = ["image", other]
    steps = [load(ours, keys), ours.ScaleIntensityd("image"), ours.Flipd(keys, 2), step(keys)]
    assert_refused(steps, saved("image") | saved(other, *FAULTS[fault]))


@pytest.mark.parametrize("step", PARTING)
def test_a_label_of_part_of_its_image_is_refused(saved, step):
    sample = saved("image") | saved("label", RAS @ grid((-1, 1, 1), (9, 2, 1)), (6, 6, 6))
    assert_refused([load(ours), step(KEYS)], sample)


def test_a_label_that_missed_a_change_of_grid_is_refused(saved):
    for step in (ours.Spacingd("image", 1), ours.Orientationd("image", "LPS"), ours.Flipd("image", 0)):
        assert_refused([load(ours), step, PARTING[0](KEYS)], saved("image") | saved("label"))


def test_a_fault_within_one_scan_of_a_registration_pair_is_refused(saved):
    sample = saved("fixed_image", grid(origin=(90, 0, 0))) | saved("moving_image") | saved("moving_label", LPS)
    assert_refused([load(ours, list(sample)), PARTING[0](list(sample))], sample)


def test_an_identity_is_real_where_the_label_fills_its_box(saved):
    sample = saved("image", np.eye(4)) | saved("label", grid((-1, -1, 1), (11, 9, 0)))
    assert_refused([load(ours), PARTING[0](KEYS)], sample)


def test_a_smaller_guide_with_no_affine_brings_a_warning():
    sample = {"image": values("image")[None], "label": values("label", (6, 5, 4))[None]}
    with pytest.warns(UserWarning, match="'label' is smaller than 'image'"):
        ours.RandCropByPosNegLabeld(KEYS, "label", 3)(sample)


def test_a_change_of_grid_that_goes_by_a_saved_identity_brings_a_warning(saved):
    with pytest.warns(UserWarning, match="Spacingd takes the identity affine of 'label' for RAS"):
        ours.Spacingd(KEYS, 1)(load(ours)(saved("image") | saved("label", np.eye(4))))


@pytest.mark.parametrize("last", [ours.Spacingd(KEYS, 1, mode="bilinear"), ours.Orientationd(KEYS, "RAS")])
def test_a_key_with_no_affine_follows_the_other_after_a_flip(saved, last):
    sample = saved("image", LPS) | {"label": MetaTensor(values("image")[None])}
    result = ours.Compose([load(ours, "image"), ours.Flipd(KEYS, 2), last])(sample)
    np.testing.assert_allclose(result["image"], result["label"], atol=1e-6)


@pytest.mark.parametrize("keys", [KEYS, KEYS[::-1]])
@pytest.mark.parametrize("affine", [None, np.eye(4)], ids=["npy", "identity"])
def test_a_warp_keeps_a_key_with_no_affine_on_the_others_grid(saved, affine, keys):
    sample = load(ours)(saved("image") | saved("label", affine))
    sample["image"][:] = sample["label"]
    warp = ours.RandWarpd(keys, (6, 6, 6), mode="nearest").set_random_state(0)
    result = each(warp(ours.Flipd(KEYS, 0)(sample)))[0]
    assert result["label"].any()
    assert torch.equal(result["image"], result["label"])
