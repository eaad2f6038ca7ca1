"""DeepEdit's clicks against MONAI's."""

import copy

import monai.apps.deepedit.transforms as theirs
import monai.transforms
import monai_ext.apps.deepedit.transforms as ours
import numpy as np
import pytest
import torch

import monai_ext.transforms
from monai_ext.bundle import ConfigParser
from tests.transforms.cases import scan
from tests.transforms.chains import assert_is_monais, random_sample

pytest.importorskip("skimage")
NAMES = {"core": 3, "rim": 1, "absent": 7, "background": 0}
KINDS = {
    "float32": lambda value: value,
    "uint8": lambda value: value.to(torch.uint8),
    "float64": lambda value: value.double(),
    "numpy": lambda value: value.numpy(),
}


def chain(steps, library):
    return library.Compose(
        [
            library.RandFlipd(["image", "label"], 0.5, 2),
            steps.FindAllValidSlicesMissingLabelsd("label"),
            steps.AddInitialSeedPointMissingLabelsd("label"),
            steps.AddGuidanceSignalDeepEditd("image", sigma=2),
        ]
    ).set_random_state(3)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_chain_draws_and_paints_monais_clicks(kind):
    mine, reference = chain(ours, monai_ext.transforms), chain(theirs, monai.transforms)
    for seed in range(3):
        sample = {key: kind(value) for key, value in random_sample(np.random.default_rng(seed), 3).items()}
        sample["label_names"] = NAMES
        found, expected = mine(sample), reference(copy.deepcopy(sample))
        assert (found["sids"], found["guidance"]) == (expected["sids"], expected["guidance"])
        assert_is_monais(found["image"], expected["image"])
        np.testing.assert_allclose(found["image"][1:], expected["image"][1:], atol=1e-6)
        np.testing.assert_allclose(found["image"].affine, expected["image"].affine)


@pytest.mark.parametrize(
    "given",
    [
        {"sids": {"core": [], "background": [2, 3]}},
        {"sids": {"rim": [4, 5, 6]}, "sid": {"rim": 5}},
        {"sids": {"void": [3]}, "label_names": {"void": 0}},
        {"sids": {"background": [3]}, "label_names": {"background": 1}},
    ],
)
def test_slices_that_the_caller_chose(given):
    sample = random_sample(np.random.default_rng(0), 3) | {"label_names": NAMES} | given
    steps = (library.AddInitialSeedPointMissingLabelsd("label").set_random_state(0) for library in (ours, theirs))
    found, expected = (step(sample)["guidance"] for step in steps)
    assert found == expected


@pytest.mark.parametrize("wrap", [scan, np.copy, torch.tensor])
@pytest.mark.parametrize("shape", [(40, 30, 20), (5, 6, 4), (40, 30)])
def test_clicks_that_repeat_or_lie_outside(shape, wrap):
    image = np.random.default_rng(0).random((4, *shape), np.float32)
    clicks = {"a": [[1, 1, 2, 0], [1, 1, 2, 0], [2, 99, 3.7, 1], [-1] * 4], "b": "[]", "c": np.array([[1, 3, 1, 1]])}
    steps = (library.AddGuidanceSignalDeepEditd("image", number_intensity_ch=2) for library in (ours, theirs))
    found, expected = (step({"image": wrap(image.copy()), "guidance": clicks})["image"] for step in steps)
    assert_is_monais(found, expected)


def test_a_subclass_keeps_its_own_signal():
    class Flat(ours.AddGuidanceSignalDeepEditd):
        def _get_signal(self, image, guidance):
            return np.full((1, 4, 4), 7, np.float32)

    assert Flat("image")({"image": np.zeros((1, 4, 4), np.float32), "guidance": {"a": []}})["image"][1].min() == 7


def test_a_label_of_two_channels_is_refused_as_in_monai():
    with pytest.raises(ValueError, match="single channel"):
        ours.FindAllValidSlicesMissingLabelsd("label")({"label": torch.zeros(2, 3, 3, 3), "label_names": NAMES})


def test_a_bundle_gets_ours():
    step = ConfigParser({"a": {"_target_": "AddGuidanceSignalDeepEditd", "keys": "image"}}).get_parsed_content("a")
    assert type(step).__module__.startswith("monai_ext.")
