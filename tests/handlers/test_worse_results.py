"""A score that a handler reports does not improve when the result gets worse."""

import math

import monai.handlers
import monai.metrics
import numpy as np
import pytest
import torch
from ignite.engine import Engine

from monai_ext import handlers
from monai_ext.handlers._cases.dice import mean_dice


def after(handler, prediction, label, *name):
    handler.attach(engine := Engine(lambda _, batch: batch), *name)
    return engine.run([(prediction, label)])


def one_hot(labels):
    return torch.nn.functional.one_hot(labels, 4).movedim(-1, 1).float()


@pytest.mark.parametrize("seed", range(5))
def test_dice_falls_with_each_voxel_that_goes_wrong(seed):
    random = np.random.default_rng(seed)
    truth = random.integers(0, 3, (1, 4, 4, 4))
    predicted, scores = truth.copy(), [1.0]
    for place in random.permutation(truth.size):
        predicted.flat[place] = (truth.flat[place] + random.integers(1, 5)) % 5
        scores.append(mean_dice(truth, predicted, True))
    assert scores == sorted(scores, reverse=True)
    assert scores[-1] == mean_dice(truth, 0 * truth, True) == 0


@pytest.mark.filterwarnings("ignore:the (prediction|ground truth) of class")
def test_a_missed_class_or_a_nan_makes_a_case_the_worst(tmp_path):
    truth = torch.zeros(2, 8, 8, 8, dtype=torch.long)
    truth[:, 1:3, 1:3, 1:3], truth[:, 5:7, 5:7, 1:3] = 1, 2
    predicted = truth.roll(3, -1)
    predicted[1] = truth[1] * (truth[1] == 1)
    distance = monai.metrics.HausdorffDistanceMetric(percentile=95)
    worst = handlers.WorstCasesHandler(score=distance, higher_is_better=False, log_dir=tmp_path)
    after(worst, one_hot(predicted), one_hot(truth))
    assert [name for name, _ in worst.cases] == ["case 1", "case 0"]
    assert worst.cases[1][1] == 3

    empty = one_hot(0 * truth)
    after(
        worst := handlers.WorstCasesHandler(log_dir=tmp_path),
        empty * torch.tensor([1, math.nan]).view(2, 1, 1, 1, 1),
        empty,
    )
    assert worst.cases == [("case 1", pytest.approx(math.nan, nan_ok=True)), ("case 0", 1)]


@pytest.mark.filterwarnings("error:cannot ", "ignore:.*not finite")
@pytest.mark.parametrize("classes", [2, 4])
def test_a_report_falls_with_each_case_that_turns_nan(tmp_path, classes):
    random = torch.Generator().manual_seed(classes)
    labels = torch.arange(12) % classes
    scores, found = torch.randn(12, classes, generator=random) + torch.eye(classes)[labels], []
    for case in scores.softmax(1)[range(12), labels].argsort():  # The poorest first, whose absence would flatter.
        report = handlers.ClassificationReportHandler(log_dir=tmp_path, logits=True, interval=1 + (len(found) != 3))
        after(report, scores, labels)
        found.append(report.metrics)
        scores[case] = math.nan
    for name in ("accuracy", "balanced_accuracy", "auc", "recall/class 0", "average_precision/class 1"):
        values = [round(metrics[name], 9) for metrics in found]
        assert values == sorted(values, reverse=True), name
    assert {metrics["count"] for metrics in found} == {12}


@pytest.mark.filterwarnings("ignore:the (prediction|ground truth) of class")
@pytest.mark.parametrize("name", ["MeanDice", "MeanIoUHandler", "HausdorffDistance", "SurfaceDistance"])
def test_with_a_missed_class_a_mask_metric_has_monais_number(name):
    truth = torch.zeros(2, 8, 8, 8, dtype=torch.long)
    truth[:, 1:3, 1:3, 1:3], truth[:, 5:7, 5:7, 1:3] = 1, 2
    predicted = truth.roll(1, -1) * torch.stack([truth[0] >= 0, truth[1] == 1])
    kinds = getattr(handlers, name), getattr(monai.handlers, name)
    ours, monais = (after(kind(), one_hot(predicted), one_hot(truth), "score").metrics["score"] for kind in kinds)
    assert ours == pytest.approx(monais)


@pytest.mark.parametrize("shape", [(5, 6), (4, 5, 6)])
@pytest.mark.parametrize("values", [(0, 1, 2), (0, -3, 7, 2**40), (4, 9), tuple(range(0, 900, 3))])
def test_dice_is_the_mean_over_the_classes_of_any_label_values(shape, values):
    truth, predicted = np.random.default_rng(0).choice(values, (2, 1, *shape))
    masks = [(truth == value, predicted == value) for value in values if value]
    expected = np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in masks if a.any() or b.any()])
    assert mean_dice(truth, predicted, True) == pytest.approx(expected)
    assert mean_dice(0 * truth, 0 * truth, True) == 1


def test_dice_scores_overlapping_channels_each_alone():
    truth, predicted = np.zeros((2, 3, 4, 4))
    truth[0], truth[1, :2], predicted[0], predicted[1, 1:3] = 1, 1, 1, 1
    assert mean_dice(truth, predicted, False) == (1 + 0.5) / 2
