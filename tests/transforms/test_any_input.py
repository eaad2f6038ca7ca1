"""A result depends on neither the input's type nor the caller's autocast, and the input is left alone."""

import pickle

import monai.transforms as mt
import numpy as np
import pytest
import torch

import monai_ext.transforms as ours
from monai_ext import registry
from monai_ext.registry.signatures import parameters_of
from monai_ext.transforms import guarded
from tests.transforms import cases
from tests.transforms.cases import CALLS, KEYS, each, full_sample, quiet, scan, seeded
from tests.versions import IS_NEW

pytestmark = quiet
VALUES = np.random.default_rng(0).integers(0, 250, (2, 8, 9, 10)) * (np.arange(10) > 1)
NEEDED = {"offset": -20.5, "offsets": (10.5, 30), "factor": 0.5, "factors": 0.5, "a_min": 20, "a_max": 200}
NEEDED |= {"b_min": 0.0, "b_max": 1.0, "lower": 5, "upper": 95, "gamma": 1.5, "window_length": 3, "order": 1}
NEEDED |= {
    "loc": (0, 3, 3, 3),
    "sigma": 1.0,
    "holes": 2,
    "spatial_size": (8, 9, 10),
    "rand_size": (3, 3, 3),
    "spatial_dims": (0, 1),
}
OPTIONS = ("nonzero", "channel_wise", "retain_stats", "invert_image", "preserve_range")
HOLES = [name + form for name in ("FillHoles", "RandCoarseDropout", "RandCoarseShuffle") for form in ("", "d")]
INTENSITY = [name for name in registry.names("transform") if ".intensity." in registry.get(name).__module__]
INTENSITY = [name for name in INTENSITY if name not in HOLES]  # These keep an integer type.
ROUNDING = [name + form for name in guarded._ROUNDING for form in ("", "d") if name + form in guarded.CLASSES]
WRITING = [*HOLES, "RandRicianNoise", "RandRicianNoised"]


def variants(names):
    return [
        (name, option)
        for name in names
        for option in (None, *OPTIONS)
        if option in (None, *parameters_of(getattr(mt, name)))
    ]


def result_of(module, name, option, image):
    parameters = parameters_of(getattr(mt, name))
    arguments = {key: NEEDED.get(key, "image") for key, each in parameters.items() if each.default is each.empty}
    arguments |= {"prob": 1.0} if "prob" in parameters else {}
    arguments |= {option: True} if option else {}
    step = seeded(getattr(module, name)(**{key: arguments[key] for key in arguments if key not in ("args", "kwargs")}))
    return step({"image": image})["image"] if "keys" in parameters else step(image)


@pytest.mark.parametrize(("name", "option"), variants(INTENSITY + ROUNDING))
def test_integers_give_what_monai_makes_of_their_floats(name, option):
    if name == "RandIntensityRemap" and not IS_NEW:
        pytest.skip("an older MONAI does not seed it")
    expected = result_of(mt, name, option, scan(VALUES.astype(np.float32)))
    for image in (*(scan(VALUES.astype(dtype)) for dtype in (np.uint8, np.int16, np.uint16)), VALUES.astype(np.uint8)):
        result = result_of(ours, name, option, image)
        np.testing.assert_allclose(result, expected, atol=1e-4 * float(expected.max() - expected.min()))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16])
def test_a_threshold_or_mask_is_not_brought_to_the_images_type(dtype):
    sample = {"image": torch.tensor([[1, 250]]).to(dtype), "mask": torch.tensor([[0.5, 256 * 256]])}
    for step in (ours.ThresholdIntensityd("image", -5), ours.MaskIntensityd("image", mask_key="mask")):
        assert (step(sample)["image"].tolist(), step(sample)["image"].dtype) == ([[1, 250]], dtype)
    assert ours.ThresholdIntensity(9, cval=-1)(sample["image"]).tolist() == [[-1, 250]]


def test_suppressing_peaks_leaves_the_map_alone():
    chances = np.eye(4)
    assert ours.ProbNMS(box_size=2)(chances) == mt.ProbNMS(box_size=2)(np.eye(4))
    np.testing.assert_array_equal(chances, np.eye(4))


def test_a_shift_of_labels_keeps_their_type_unless_it_overflows():
    labels = torch.tensor([[1, 250]], dtype=torch.uint8)
    results = [ours.ShiftIntensity(*arguments)(labels) for arguments in ([-1], [10], [10, True])]
    assert [each.tolist() for each in results] == [[[0, 249]], [[11, 260]], [[11, 255]]]
    assert [each.dtype for each in results] == [torch.uint8, torch.float32, torch.uint8]
    assert ours.ScaleIntensityRange(2, 250, 0, 100, True, dtype=None)(labels).equal(torch.tensor([[0, 100]]).byte())


@pytest.mark.parametrize(("name", "option"), variants(INTENSITY + WRITING))
def test_the_input_is_left_alone(name, option):
    expected = result_of(mt, name, option, scan(VALUES.astype(np.float32)))
    for image in (scan(VALUES.astype(np.float32)), VALUES.astype(np.float32)):
        np.testing.assert_allclose(result_of(ours, name, option, image), expected, atol=1e-4 * float(expected.max()))
        np.testing.assert_array_equal(image, VALUES)


@pytest.mark.parametrize("name", guarded.CLASSES)
def test_a_guarded_class_stands_in_for_monais(name):
    cls, original = getattr(ours, name), getattr(mt, name)
    assert cls.__bases__ == (original,)
    assert registry.get(name) is pickle.loads(pickle.dumps(cls)) is cls
    assert [each for each in parameters_of(cls) if each != "check_alignment"] == list(parameters_of(original))


@pytest.mark.parametrize(("rank", "name", "arguments"), CALLS[::2])
def test_autocast_changes_nothing(rank, name, arguments):
    for needs_gradient in (False, True):
        sample = full_sample(rank)
        sample["image"].requires_grad_(needs_gradient)
        expected = cases.ours(name, arguments)(sample)
        with torch.autocast("cpu", torch.bfloat16):
            results = cases.ours(name, arguments)(sample)
        assert all(a["image"].equal(b["image"]) for a, b in zip(each(results), each(expected), strict=True))


MOVES = [
    lambda: ours.Flipd(KEYS, 0),
    lambda: ours.Rotate90d(KEYS),
    lambda: ours.SpatialPadd(KEYS, 12, value=7),
    lambda: ours.SpatialPadd(KEYS, 12, mode="reflect"),
    lambda: ours.Affined(KEYS, rotate_params=0.3, mode=("bilinear", "nearest")),
    lambda: ours.RandWarpd(KEYS, label_keys="label", label_mode="vote", mode="cubic", rotate_range=0.3),
    lambda: ours.Resized(KEYS, (5, 5, 5), mode=("area", "nearest-exact"), anti_aliasing=(True, False)),
]


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64])
@pytest.mark.parametrize("move", MOVES)
def test_wide_unsigned_types_move_as_signed_ones_do(move, dtype, device):
    expected = seeded(move())({key: torch.tensor(VALUES * 200) for key in KEYS})
    result = seeded(move())({key: torch.tensor(VALUES * 200).to(device, dtype) for key in KEYS})
    for key in KEYS:
        assert result[key].dtype == (dtype if expected[key].dtype == torch.int64 else torch.float32)
        assert result[key].shape == expected[key].shape
        if device == "cpu":
            np.testing.assert_allclose(result[key], expected[key], rtol=1e-5)
