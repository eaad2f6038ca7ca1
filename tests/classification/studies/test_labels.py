from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn import metrics

from monai_ext import evaluate, predict, train
from monai_ext.classification.multilabel.task import MultiLabel
from monai_ext.errors import InputError
from monai_ext.models.config import read_config
from tests.classification.scans_for_tests import open_model, read_rows
from tests.classification.studies.cohort import COUNT, changed, column_of, quick, text_of, write_table
from tests.handlers.support import curves

LABELS = ["large", "marked"]


def answers(table="t.csv", split="test"):
    return {"large": 1.0 * (column_of(table, "large", split) == "yes"), "marked": column_of(table, "marked", split)}


@pytest.mark.filterwarnings("error::UserWarning")
def test_each_label_has_scikit_learns_figures_on_the_scans_that_know_it(with_logs):
    trained = train("t.csv", "m", label_column=LABELS, config=quick(2, 10))
    table = changed("large", {50: "yes", 51: "no", 52: "yes"})
    done, areas = evaluate("m", table, "e"), []
    for name, true in answers(table).items():
        known, own = ~np.isnan(true), done.metrics["per_label"][name]
        chances, called = (column_of("e/predictions.csv", f"{kind}_{name}")[known] for kind in ("p", "prediction"))
        assert own["threshold"] == pytest.approx(np.nanmean(answers(split="train")[name]))
        np.testing.assert_array_equal(called, chances >= own["threshold"])
        areas.append(metrics.roc_auc_score(true[known], chances))
        recalls = metrics.recall_score(true[known], called, average=None)
        assert [own[key] for key in ("auc", "specificity", "sensitivity")] == pytest.approx([areas[-1], *recalls])
        assert own["count"] == known.sum()
        np.testing.assert_array_equal(column_of("e/predictions.labelled.csv", f"label_{name}"), true)
        assert f"{name} (AUC {areas[-1]:.3f})" in text_of("e/report.html")
    low, high = done.metrics["intervals"]["auc"]
    assert low < done.metrics["auc"] == pytest.approx(np.mean(areas))
    assert 0.8 < done.metrics["auc"] < high <= 1
    assert done.metrics["baselines"]["constant"]["auc"] == 0.5
    assert "“ large ” is labelled no" in text_of("e/report.html")
    assert curves("m.run/logs/val")["report/auc"][-1][1] == pytest.approx(trained.metrics["auc"])


def test_an_unknown_label_teaches_nothing():
    outputs = torch.tensor([[2.0, 3.0], [-1.0, 0.5]], requires_grad=True)
    MultiLabel(read_config({"classes": LABELS})).loss(outputs, torch.tensor([[1, -1], [0, 0.0]])).backward()
    assert (outputs.grad == 0).tolist() == [[False, True], [False, False]]


def test_the_labels_go_by_their_names_or_else_by_their_order():
    train("t.csv", "m", label_column=LABELS, config=quick(2))
    renamed = write_table("u.csv", [row | {"spot": row["marked"]} for row in read_rows(Path("t.csv"))])
    expected = evaluate("m", "t.csv", "a").metrics["per_label"]
    assert evaluate("m", "t.csv", "b", label_column=["MARKED", "large"]).metrics["per_label"] == expected
    assert evaluate("m", renamed, "c", label_column=["spot", "large"]).metrics["per_label"] == expected
    with pytest.raises(InputError, match=r"--label-column is given 1 time, and the model takes large, marked"):
        evaluate("m", "t.csv", "d", label_column="large")


def test_a_label_with_one_answer_in_the_test_scans_is_left_out_of_the_mean():
    train("t.csv", "m", label_column=LABELS, config=quick(2))
    found = evaluate("m", changed("marked", "0"), "e", threshold=0.25).metrics
    assert (found["per_label"]["marked"]["auc"], found["per_label"]["marked"]["threshold"]) == (None, 0.25)
    assert found["auc"] == found["per_label"]["large"]["auc"]


def test_folds_share_out_a_rare_label_and_choose_each_threshold():
    table = changed("marked", {number: int(number in (0, 9, 17, 20, 30, 41)) for number in range(COUNT)})
    done = train(table, "m", label_column=LABELS, config=quick(2), folds=3, threshold="sensitivity=1")
    table = "m.run/out_of_fold.csv"
    assert np.bincount(column_of(table, "fold").astype(int), column_of(table, "label_marked")).tolist() == [0, 2, 2, 2]
    for name, threshold in zip(LABELS, open_model("m").config.thresholds, strict=True):
        true, chances = column_of(table, f"label_{name}"), column_of(table, f"p_{name}")
        assert done.metrics["per_label"][name]["auc"] == pytest.approx(metrics.roc_auc_score(true, chances))
        np.testing.assert_array_equal(chances >= threshold, chances >= chances[true == 1].min())

    predict("m", "scans/0.nii", "p.csv", explain="maps")
    assert sorted(path.name.split("_")[3] for path in Path("maps").glob("*.nii.gz")) == LABELS


def test_an_ensemble_gives_the_mean_probability():
    logits = torch.tensor([[[-40.0, 1.0, 40.0]], [[-30.0, -2.0, 50.0]]], dtype=torch.double)
    torch.testing.assert_close(MultiLabel.combine(logits).sigmoid(), logits.sigmoid().mean(0), atol=0, rtol=1e-9)


@pytest.mark.parametrize(
    ("cells", "flags", "message"),
    [
        ({4: "maybe"}, {}, r"u\.csv, line 6: in the column 'marked', 'maybe' is neither yes nor no"),
        ({4: "-1"}, {}, "line 6: in the column 'marked', '-1' is neither"),
        ("no", {}, r"the column 'marked' is never yes, from u\.csv, line 2 on"),
        ({}, {"task": "regression"}, r"--label-column is given 2 times \(large, marked\), and regression takes one"),
        ({}, {"label_column": ["large", "Large"]}, "a label column is named twice"),
        ({}, {"label_column": "large", "task": "multilabel"}, "two labels or more"),
        ({}, {"feature_column": "Marked"}, "the variable and the label cannot both be the column 'marked'"),
        ({}, {"calibrate": True}, "only classification uses"),
    ],
)
def test_what_is_wrong_is_named(cells, flags, message):
    with pytest.raises(InputError, match=message):
        train(changed("marked", cells), "m", **{"label_column": LABELS} | flags)
