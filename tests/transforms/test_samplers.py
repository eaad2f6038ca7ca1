"""The samplers draw MONAI's centres, whatever form the label has."""

import monai.transforms
import numpy as np
import pytest
import torch

import monai_ext.transforms as t
from tests.transforms.cases import scan

pytestmark = pytest.mark.filterwarnings("ignore:Num foregrounds", "ignore:no available indices")
DTYPES = [torch.float32, torch.uint8, torch.int64, torch.bool, torch.float64, torch.float16]


def draw(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(20, 60, 3) if seed % 3 else random.integers(100, 300, 2)
    classes = torch.from_numpy(
        random.integers(0, 4, shape) * (random.random(shape) < random.choice([0, 0.001, 0.3, 1]))
    )
    label = torch.stack([classes == n for n in range(4)]) if random.integers(2) else classes[None]
    label = label.to(DTYPES[random.integers(len(DTYPES))])
    image = scan(random.normal(size=(2, *shape)).astype(np.float32))
    sample = {"image": image, "label": label.numpy() if random.random() < 0.2 else scan(label)}
    arguments = {"spatial_size": tuple(random.integers(3, 20, len(shape)).tolist()), "num_samples": 5}
    if random.integers(2):
        arguments |= {"image_key": "image", "image_threshold": random.choice([0, 1.1])}
    return random, sample, arguments


def assert_same_patches(name, sample, **arguments):
    found, expected = (
        getattr(library, name)("image", **arguments).set_random_state(0)(sample) for library in (t, monai.transforms)
    )
    for mine, theirs in zip(found, expected, strict=True):
        assert list(mine["image"].meta["crop_center"]) == list(theirs["image"].meta["crop_center"])
        assert torch.equal(mine["image"], theirs["image"])
        assert mine.keys() == theirs.keys()


@pytest.mark.parametrize("seed", range(40))
def test_by_foreground(seed):
    random, sample, arguments = draw(seed)
    assert_same_patches("RandCropByPosNegLabeld", sample, label_key="label", pos=random.integers(1, 3), **arguments)


@pytest.mark.parametrize("seed", range(40))
def test_by_class(seed):
    random, sample, arguments = draw(seed)
    arguments |= {"num_classes": 4, "ratios": [1, 2, 0, 3], "max_samples_per_class": [None, 50][random.integers(2)]}
    assert_same_patches("RandCropByLabelClassesd", sample, label_key="label", **arguments)


@pytest.mark.parametrize("seed", range(30))
def test_by_weight(seed):
    _, sample, arguments = draw(seed)
    sample["weights"] = [sample["image"], sample["image"].abs() ** 4, scan(sample["label"]).float()][seed // 10]
    assert_same_patches(
        "RandWeightedCropd", sample, w_key="weights", spatial_size=arguments["spatial_size"], num_samples=5
    )


def test_indices_that_were_listed_beforehand_are_used():
    _, sample, arguments = draw(1)
    sample = monai.transforms.FgBgToIndicesd("label")(sample)
    keys = {"fg_indices_key": "label_fg_indices", "bg_indices_key": "label_bg_indices"}
    assert_same_patches("RandCropByPosNegLabeld", sample, label_key="label", **arguments, **keys)
