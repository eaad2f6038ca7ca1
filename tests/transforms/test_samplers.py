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
    is_uint8 = sample["label"].dtype == torch.uint8  # MONAI finds no true background in that.
    for_monai = sample | {"label": sample["label"].float()} if is_uint8 else sample
    found, expected = (
        getattr(library, name)("image", **arguments).set_random_state(0)(given)
        for library, given in [(t, sample), (monai.transforms, for_monai)]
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


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandCropByPosNegLabeld", {"label_key": "label"}),
        ("RandCropByLabelClassesd", {"label_key": "label", "num_classes": 4}),
        ("RandWeightedCropd", {"w_key": "image"}),
    ],
)
def test_a_subclass_draws_from_tensors_by_its_own_method(name, arguments):
    class Centred(getattr(t, name)):
        def randomize(self, *args, **kwargs):
            values, *_ = *args, *kwargs.values()
            self.cropper.centers = [[size // 2 for size in values.abs().shape[1:]]]

    sample = {"image": scan(torch.rand(1, 9, 9, 9)), "label": scan(torch.ones(1, 9, 9, 9))}
    (patch,) = t.Compose([t.Flipd(["image", "label"], 0), Centred("image", spatial_size=(3, 3, 3), **arguments)])(
        sample
    )
    assert torch.equal(patch["image"], sample["image"].flip(1)[:, 3:6, 3:6, 3:6])


@pytest.mark.parametrize(
    "arguments",
    [{}, {"select_fn": lambda x: x > 4}, {"channel_indices": 1, "margin": 3}, {"select_fn": lambda x: x > 99}],
)
def test_the_foreground_box_is_monais(arguments):
    image = torch.zeros(2, 50, 40, 30)
    image[0, 3:41, 7, 9:20], image[1, 20:45, 30:33, 5] = 3, 5
    found, expected = (x.CropForegroundd("a", "a", **arguments)({"a": scan(image)}) for x in (t, monai.transforms))
    assert torch.equal(found["a"], expected["a"])
    assert found["foreground_start_coord"].tolist() == expected["foreground_start_coord"].tolist()
