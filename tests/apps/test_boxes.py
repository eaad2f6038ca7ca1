"""The steps of a detection pipeline against MONAI's."""

import copy
import pickle

import monai.apps.detection.transforms.dictionary as theirs
import monai.transforms
import monai_ext.apps.detection.transforms.dictionary as ours
import numpy as np
import pytest
import torch

import monai_ext.transforms
from tests.transforms.cases import quiet, scan
from tests.transforms.chains import assert_is_monais

pytestmark = quiet
LIBRARIES = [(ours, monai_ext.transforms), (theirs, monai.transforms)]
MOVED = {"image_keys": ["image", "other"], "box_keys": "box", "box_ref_image_keys": "image"}
KINDS = {
    "scan": lambda array: scan(array, np.eye(3 if array.ndim == 3 else 4)),
    "tensor": torch.from_numpy,
    "numpy": np.copy,
}


def sample_of(rank, count, seed=0, kind=KINDS["scan"]):
    random = np.random.default_rng(seed)
    shape = (33, 28, 24)[:rank]
    starts = random.uniform(0, 15, (count, rank))
    arrays = {
        "image": random.uniform(1, 9, (2, *shape)).astype(np.float32),
        "other": random.integers(0, 9, (1, *shape), np.int16),
        "unmoved": random.random((1, *shape), np.float32),
        "box": np.hstack([starts, starts + random.uniform(3, 9, starts.shape)]).astype(np.float32),
        "class": random.integers(0, 3, count),
    }
    return {key: kind(array) for key, array in arrays.items()}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key in [key for key in expected if hasattr(expected[key], "shape")]:
        assert (type(found[key]), found[key].shape) == (type(expected[key]), expected[key].shape), key
        if 0 not in expected[key].shape:
            assert_is_monais(found[key], expected[key])
        if hasattr(expected[key], "meta"):
            np.testing.assert_allclose(found[key].affine, expected[key].affine, atol=1e-5)
            histories = ([record["class"] for record in one[key].applied_operations] for one in (found, expected))
            assert next(histories) == next(histories)


def training_chain(steps, library, rank):
    return library.Compose(
        [
            steps.StandardizeEmptyBoxd("box", "image"),
            library.ScaleIntensityRanged("image", 0, 9, 0, 1),
            steps.ConvertBoxToStandardModed("box"),
            steps.AffineBoxToImageCoordinated("box", "image"),
            steps.RandCropBoxByPosNegLabeld(["image", "other"], "box", "class", (20, 17, 16)[:rank], num_samples=3),
            steps.RandZoomBoxd(**MOVED, prob=0.4, min_zoom=0.7, max_zoom=1.4, padding_mode="constant"),
            steps.ClipBoxToImaged("box", "class", "image"),
            steps.RandFlipBoxd(**MOVED, prob=0.5, spatial_axis=0),
            steps.RandFlipBoxd(**MOVED, prob=0.5),
            steps.RandRotateBox90d(**MOVED, prob=0.7, max_k=4),
            steps.BoxToMaskd("box", "mask", "class", "image", min_fg_label=0, ellipse_mask=True),
            library.RandRotated(["image", "mask"], 0.5, prob=0.5, mode="nearest", padding_mode="zeros"),
            steps.MaskToBoxd("box", "mask", "class", min_fg_label=0),
        ]
    ).set_random_state(1)


@pytest.mark.filterwarnings("ignore:Num foregrounds")
@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("count", [0, 3])
def test_a_training_chain_is_monais(rank, count):
    mine, reference = (training_chain(*libraries, rank) for libraries in LIBRARIES)
    mine = pickle.loads(pickle.dumps(mine))
    for seed in range(3):
        given = sample_of(rank, count, seed)
        for found, expected in zip(mine(given), reference(sample_of(rank, count, seed)), strict=True):
            assert_same(found, expected)
        assert given["image"].equal(sample_of(rank, count, seed)["image"])


CROP = {"image_keys": "image", "box_keys": "box", "label_keys": "class", "num_samples": 5}
MASK = {"box_keys": "box", "box_mask_keys": "other", "label_keys": "class", "min_fg_label": -1}
CALLS = [
    ("RandCropBoxByPosNegLabeld", CROP | {"spatial_size": 6}),
    ("RandCropBoxByPosNegLabeld", CROP | {"spatial_size": (40, -1, 7), "allow_smaller": True, "neg": 0}),
    ("RandCropBoxByPosNegLabeld", CROP | {"spatial_size": 9, "whole_box": False}),
    ("RandCropBoxByPosNegLabeld", CROP | {"spatial_size": 9, "thresh_image_key": "image", "image_threshold": 8}),
    ("RandFlipBoxd", MOVED | {"prob": 1, "spatial_axis": (0, 2)}),
    ("RandRotateBox90d", MOVED | {"prob": 1, "spatial_axes": (2, 1)}),
    ("BoxToMaskd", MASK | {"box_ref_image_keys": "image"}),
    ("BoxToMaskd", MASK | {"box_ref_image_keys": "other", "ellipse_mask": True}),
    ("MaskToBoxd", MASK),
    ("MaskToBoxd", MASK | {"box_mask_keys": "image", "box_dtype": torch.int32}),
]


@pytest.mark.filterwarnings("ignore:Num foregrounds")
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize(("name", "arguments"), CALLS)
def test_one_step_is_monais(name, arguments, kind):
    results = []
    for steps, library in LIBRARIES:
        result = library.Compose([getattr(steps, name)(**arguments)]).set_random_state(0)(sample_of(3, 2, kind=kind))
        results.append(result if isinstance(result, list) else [result])
    for found, expected in zip(*results, strict=True):
        assert_same(found, expected)


def test_patches_do_not_share_the_images_that_were_not_cropped():
    first, second, *_ = ours.RandCropBoxByPosNegLabeld(**CROP, spatial_size=6)(sample_of(3, 2))
    first["unmoved"].zero_()
    assert second["unmoved"].equal(sample_of(3, 2)["unmoved"])


def test_the_moves_invert():
    results = []
    for steps, library in LIBRARIES:
        moves = [steps.RandZoomBoxd(**MOVED, prob=1), steps.RandFlipBoxd(**MOVED, prob=1)]
        chain = library.Compose([*moves, steps.RandRotateBox90d(**MOVED, prob=1)]).set_random_state(0)
        results.append(chain.inverse(copy.deepcopy(chain(sample_of(3, 2)))))
    for key in ("image", "box"):
        assert_is_monais(results[0][key], results[1][key])


def test_a_zoom_ignores_label_keys():
    zoom = {"prob": 1, "min_zoom": 0.7, "max_zoom": 0.8, "padding_mode": "constant"}
    found = ours.RandZoomBoxd(**MOVED, **zoom, label_keys="class").set_random_state(0)(sample_of(3, 2))
    assert_same(found, theirs.RandZoomBoxd(**MOVED, **zoom).set_random_state(0)(sample_of(3, 2)))
