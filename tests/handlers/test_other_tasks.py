"""`monitor` on an engine of the user's own that predicts a number or several labels."""

import numpy as np
import pytest
import torch
from ignite.engine import Engine
from sklearn import metrics

from monai_ext.errors import InputError
from monai_ext.handlers import monitor
from tests.handlers.support import curves, pictures

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def monitored(folder, predictions, labels, **options):
    engine = Engine(lambda engine, batch: batch)
    handlers = monitor(None, engine, log_dir=folder, console=False, **options)
    parts = zip(torch.tensor(predictions).split(7), torch.tensor(labels).split(7), strict=True)
    engine.run([{"image": torch.rand(len(own), 1, 6, 6, 6), "pred": own, "label": true} for own, true in parts])
    return handlers


def test_a_regressor(tmp_path):
    random = np.random.default_rng(0)
    true = random.integers(20, 90, 30)
    predicted = true + random.normal(0, 5, 30)
    handlers = monitored(tmp_path, predicted[:, None], true, task="regression")
    assert curves(tmp_path / "val")["report/r2"][0][1] == pytest.approx(metrics.r2_score(true, predicted))
    worst = np.argsort(-abs(predicted - true))[:4]
    assert handlers["worst_cases"].cases == [(f"case {n}", -abs(predicted - true)[n]) for n in worst]
    assert {"report/predicted", "report/bland_altman", "worst/1"} <= pictures(tmp_path / "val").keys()

    predicted[3] = np.nan
    handlers = monitored(tmp_path / "nan", predicted, true, task="regression")
    assert np.isnan(handlers["report"].metrics["mae"])
    assert handlers["worst_cases"].cases[0][0] == "case 3"


@pytest.mark.parametrize("unknown", [-1, np.nan])
@pytest.mark.parametrize("are_logits", [True, False])
def test_several_labels(tmp_path, unknown, are_logits):
    random = np.random.default_rng(0)
    true, known = random.random((30, 2)) < 0.4, random.random((30, 2)) < 0.8
    logits = random.normal(2 * true - 1, 2)
    chances = 1 / (1 + np.exp(-logits))
    scores, labels = logits if are_logits else chances, np.where(known, true, unknown).astype(float)
    handlers = monitored(tmp_path, scores, labels, task="multilabel", class_names=["a", "b"])
    a, b = (metrics.roc_auc_score(true[known[:, n], n], logits[known[:, n], n]) for n in (0, 1))
    assert handlers["report"].metrics == pytest.approx({"auc": (a + b) / 2, "auc/a": a, "auc/b": b})
    right = np.where(known, 1 - abs(chances - true), 1).min(1)
    assert handlers["worst_cases"].cases[0] == (f"case {right.argmin()}", pytest.approx(right.min()))
    assert "report/roc" in pictures(tmp_path / "val")


def test_a_wrong_task_is_named(tmp_path):
    with pytest.raises(InputError, match="task must be one of"):
        monitor(None, Engine(lambda *_: None), log_dir=tmp_path, task="numbers")
    with pytest.warns(UserWarning, match=r"2 predicted numbers for 1 in its label"):
        monitored(tmp_path, np.ones((4, 2)), np.ones(4), task="regression")
