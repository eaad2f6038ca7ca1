"""Overlap and surface metrics against MONAI's, and on input in other forms than MONAI's assume."""

import warnings

import monai.handlers
import monai.metrics
import numpy as np
import pytest
import torch
from ignite.engine import Engine
from monai.data import MetaTensor
from scipy import ndimage
from scipy.spatial.distance import cdist

from monai_ext import handlers, metrics
from monai_ext.errors import InputError
from monai_ext.kernels.regions import boxes_of, region_of, surface_distances
from tests.versions import unless_older_monai

CLASSES = 5
METRICS = [
    ("DiceMetric", {}),
    ("DiceMetric", {"ignore_empty": False}),
    ("MeanIoU", {}),
    ("MeanIoU", {"ignore_empty": False}),
    ("HausdorffDistanceMetric", {}),
    ("HausdorffDistanceMetric", {"percentile": 95}),
    ("HausdorffDistanceMetric", {"percentile": 40, "directed": True}),
    ("HausdorffDistanceMetric", {"distance_metric": "taxicab"}),
    ("SurfaceDistanceMetric", {}),
    ("SurfaceDistanceMetric", {"symmetric": True}),
    ("SurfaceDiceMetric", {}),
    ("SurfaceDiceMetric", {"use_subvoxels": True}),
]


def labels(shape, seed):
    """Two predictions and two truths. Class 4 is in none, the first prediction lacks 3, and the last truth lacks 2."""
    noise = np.random.default_rng(seed).normal(size=(4, CLASSES - 1, *shape))
    maps = ndimage.gaussian_filter(noise + 0.9 * noise[[2, 3, 0, 1]], (0, 0, *[2] * len(shape))).argmax(1)[:, None]
    maps[0][maps[0] == 3], maps[3][maps[3] == 2] = 0, 0
    return torch.from_numpy(maps).split(2)


def one_hot(maps):
    return torch.nn.functional.one_hot(maps[:, 0], CLASSES).movedim(-1, 1).float()


def built(library, name, options, background, **more):
    thresholds = {"class_thresholds": [0.7, 1, 1.4, 2, 3][not background :]} if name == "SurfaceDiceMetric" else {}
    return getattr(library, name)(**thresholds, include_background=background, **options, **more)


def scored(metric, *pair, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        values = metric(*pair, **options)
    return values, metric.aggregate(), {str(one.message) for one in caught if one.category is UserWarning}


@pytest.mark.parametrize("shape", [(20, 17, 12), (50, 40), (16, 15, 1)])
@pytest.mark.parametrize(("name", "options"), METRICS)
def test_every_form_gives_monais_scores(name, options, shape):
    background = len(shape) == 2
    predicted, true = labels(shape, len(name))
    spacing = {} if name in ("DiceMetric", "MeanIoU") else {"spacing": [0.7, 1.0, 2.5][: len(shape)]}
    reference = built(monai.metrics, name, options, background)
    *expected, said = scored(reference, one_hot(predicted), one_hot(true), **spacing)
    forms = [
        (one_hot(predicted), one_hot(true), {}),
        (list(MetaTensor(one_hot(predicted).contiguous())), list(one_hot(true)), {}),
        (predicted.float(), true.byte(), {"num_classes": CLASSES}),
        (predicted, one_hot(true), {}),
        (one_hot(predicted).bool(), true, {}),
    ]
    for *pair, more in forms:
        metric = built(metrics, name, options, background, **more)
        *found, heard = scored(metric, *pair, **spacing)
        assert isinstance(metric, type(reference))
        torch.testing.assert_close(found, expected, equal_nan=True)
        assert heard == said


@pytest.mark.parametrize("name", ["dice", "iou", "hausdorff_distance", "average_surface_distance", "surface_dice"])
@pytest.mark.parametrize("background", [True, False])
def test_the_functions_on_a_lone_mask(name, background):
    pair = [(maps == 1).float() for maps in labels((14, 13, 9), 0)] + [[1.0]] * (name == "surface_dice")
    results = [
        getattr(lib, f"compute_{name}")(*pair, include_background=background) for lib in (metrics, monai.metrics)
    ]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("seed", range(6))
def test_distances_are_the_least_in_the_world_even_far_apart_and_under_a_tilt(seed):
    random = np.random.default_rng(seed)
    axes = np.diag(random.uniform(0.3, 3, 3)) + np.triu(random.uniform(-0.5, 0.5, (3, 3)), 1)
    masks = [ndimage.gaussian_filter(random.normal(size=(40, 30, 8)), 1.5) > 0.17 for _ in range(2)]
    points = [np.argwhere(mask & ~ndimage.binary_erosion(mask)) @ axes.T for mask in masks]
    found = surface_distances(*(region_of(mask, 1, boxes_of(mask, 2)[1]) for mask in masks), axes)
    np.testing.assert_allclose(found[0], cdist(*points).min(1), rtol=1e-6)
    np.testing.assert_allclose(found[1], cdist(*points).min(0), rtol=1e-6)


@pytest.mark.parametrize("name", dict(METRICS))
def test_input_in_another_form_is_refused(name):
    predicted, true = labels((12, 12, 12), 0)
    with pytest.raises(InputError, match=r"y_pred holds -0\.5, .* AsDiscrete"):
        built(metrics, name, {}, True)(one_hot(predicted) * 1.5 - 0.5, one_hot(true))
    with pytest.raises(InputError, match="y holds the label 7; there are 5 classes"):
        built(metrics, name, {}, True, num_classes=CLASSES)(predicted, true.where(true != 1, 7))
    with pytest.raises(InputError, match=r"y_pred has shape \(2, 5, 12, 12, 12\) and y \(2, 5, 12, 12, 1\)"):
        built(metrics, name, {}, True)(one_hot(predicted), one_hot(true)[..., :1])
    if name != "SurfaceDiceMetric":
        with pytest.raises(InputError, match=r"holds the label [23]; for a label map, pass num_classes"):
            built(metrics, name, {}, True)(predicted, true)


def test_soft_overlaps_stay_monais():
    predicted, true = map(one_hot, labels((12, 12), 0))
    for function, pair in (("compute_dice", (predicted, true * 0.9)), ("compute_iou", (predicted * 0.8, true))):
        torch.testing.assert_close(*(getattr(lib, function)(*pair) for lib in (metrics, monai.metrics)), equal_nan=True)


def test_dice_takes_a_soft_label_of_one_channel():
    predicted, true = ((maps == 1).float() for maps in labels((14, 13, 9), 0))
    soft = true.clone()
    soft[..., ::3] *= 0.6
    scores = [lib.compute_dice(predicted, soft) for lib in (metrics, monai.metrics)]
    torch.testing.assert_close(*scores, equal_nan=True)
    assert scores[0][-1] > 0
    with pytest.raises(InputError, match=r"y holds -?0\.5, where masks"):
        metrics.compute_dice(predicted, true - 0.5)
    predicted[-1] *= 0.7
    soft[0, 0, 0, 0] = 0.5
    with pytest.raises(InputError, match=r"y_pred holds 0\.7"):
        metrics.compute_dice(predicted, soft)


@unless_older_monai("has no ignore_index")
@pytest.mark.parametrize("name", dict(METRICS))
def test_an_ignored_class_stays_monais(name):
    pair = list(map(one_hot, labels((12, 12), 0)))
    found, expected = (
        scored(built(lib, name, {"ignore_index": 2}, True), *pair)[0] for lib in (metrics, monai.metrics)
    )
    torch.testing.assert_close(found, expected, equal_nan=True)


@pytest.mark.filterwarnings("ignore:the .* is all 0")
@pytest.mark.parametrize("name", ["MeanDice", "MeanIoUHandler", "HausdorffDistance", "SurfaceDistance", "SurfaceDice"])
def test_handlers_take_label_maps(name):
    predicted, true = (maps[1:] for maps in labels((12, 12, 12), 0))
    if name == "SurfaceDice":
        own = handlers.SurfaceDice([1] * 4)
        theirs = monai.handlers.IgniteMetricHandler(monai.metrics.SurfaceDiceMetric([1] * 4))
    else:
        own, theirs = getattr(handlers, name)(num_classes=CLASSES), getattr(monai.handlers, name)()
    details = []
    for handler, pair in ((own, (predicted, true)), (theirs, (one_hot(predicted), one_hot(true)))):
        handler.attach(engine := Engine(lambda _, batch: batch), "score")
        details.append(engine.run([pair]).metric_details["score"])
    torch.testing.assert_close(*details, equal_nan=True)
