"""The measures against scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

from monai_ext.metrics.classes import auc, measure, ranks_of, weighted_auc


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_metrics_match_scikit_learn(classes):
    random = np.random.default_rng(classes)
    labels, scores = random.integers(classes, size=60), random.dirichlet(np.ones(classes), 60)
    found = measure(labels, scores)
    area = metrics.roc_auc_score(labels, scores[:, 1] if classes == 2 else scores, multi_class="ovr")
    assert found["auc"] == pytest.approx(area)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(labels, scores.argmax(1)))
    assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(labels, scores.argmax(1)))
    assert found["confusion"] == metrics.confusion_matrix(labels, scores.argmax(1)).tolist()


@pytest.mark.parametrize(("count", "accuracy"), [(0, None), (3, 1.0)])
def test_undefined_metrics_are_none(count, accuracy):
    found = measure(np.zeros(count, dtype=int), np.tile([0.6, 0.4], (count, 1)))
    assert (found["auc"], found["accuracy"], found["count"]) == (None, accuracy, count)


@pytest.mark.parametrize("seed", range(20))
def test_the_auc_is_scikit_learns_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    actual, scores, weights = random.permutation(30) < 9, random.random(30).round(1), random.integers(1, 4, 30)
    assert auc(actual, scores) == pytest.approx(metrics.roc_auc_score(actual, scores), abs=1e-12)
    expected = metrics.roc_auc_score(actual, scores, sample_weight=weights)
    assert weighted_auc(actual, ranks_of(scores), weights) == pytest.approx(expected, abs=1e-12)
