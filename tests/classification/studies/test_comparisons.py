"""The interval of a difference from a baseline, and the scores of subgroups."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics

from monai_ext import evaluate, train
from monai_ext.classification.regression.task import Regression
from monai_ext.classification.task import Classification
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.models.config import read_config
from monai_ext.tasks.baselines import compared, verdicts
from tests.classification.scans_for_tests import read_rows, write_scan
from tests.classification.studies.cohort import COUNT, changed, column_of, quick, text_of, write_table


def difference(task, outputs, targets, linear=None, groups=None):
    groups = groups or range(len(targets))
    samples = [Sample(str(number), np.empty(0), group=str(group)) for number, group in enumerate(groups)]
    results = [task.values(output[None]) for output in torch.tensor(outputs)]
    figures = task.figures(samples, results, targets)
    found = compared(task, samples, results, targets, figures, [0.0] * task.outputs, linear)
    return figures, found["constant" if linear is None else "variables"]["difference"]


def test_the_interval_of_a_difference_is_paired_and_counts_patients():
    random, task = np.random.default_rng(0), Regression(read_config({}))
    true = random.normal(size=200)
    rival = true + random.normal(size=200)
    own = true + 0.9 * (rival - true) + random.normal(0, 0.1, 200)
    gaps = abs(own - true) - abs(rival - true)
    expected = stats.ttest_1samp(gaps, 0).confidence_interval()
    for times in (1, 3):
        outputs, targets, linear = (np.tile(part, times) for part in (own, true, rival))
        _, found = difference(
            task, outputs[:, None], targets.tolist(), torch.tensor(linear)[:, None], [*range(200)] * times
        )
        assert found["mae"] == pytest.approx(gaps.mean())
        assert found["intervals"]["mae"] == pytest.approx(expected, abs=0.005)


def test_four_scans_without_a_mistake_show_no_gain():
    task, logits = Classification(read_config({"classes": ["a", "b"]})), [[1.0, 0], [2, 0], [0, 1], [0, 2]]
    figures, found = difference(task, logits, [0, 0, 1, 1])
    assert found["auc"] == 0.5
    assert found["intervals"]["auc"] == pytest.approx(np.subtract(figures["intervals"]["auc"], 0.5))
    assert found["intervals"]["auc"][0] < 0


def test_a_site_that_does_much_worse_is_pointed_out():
    train("t.csv", "m", label_column="radius", config=quick(1, 12))
    assert not any(own["worse"] for own in evaluate("m", "t.csv", "clean", by="site").metrics["by"]["site"].values())
    true, sites = column_of("t.csv", "radius"), column_of("t.csv", "site")
    rows = [row | {"radius": float(row["radius"]) + 2 * (row["site"] == "A")} for row in read_rows(Path("t.csv"))]
    rows[-1]["site"], rows[-2]["site"], rows[-3]["image"] = "b ", "", "gone.nii"
    done = evaluate("m", write_table("u.csv", rows), "e", by=["Site", "sex"])
    groups, predicted, is_a = (
        done.metrics["by"]["Site"],
        column_of("e/predictions.csv", "prediction"),
        sites[44:] == "A",
    )
    assert [(name, own["count"], own["failed"], list(own["worse"])) for name, own in groups.items()] == [
        ("A", 8, 0, ["mae"]),
        ("B", 10, 1, []),
        ("(not given)", 1, 0, []),
    ]
    assert groups["A"]["mae"] == pytest.approx(metrics.mean_absolute_error(true[44:][is_a] + 2, predicted[is_a]))
    assert all(
        "Where Site is A, the 8 scans do much worse" in text for text in (done.summary, text_of("e/report.html"))
    )
    assert list(done.metrics["by"]["sex"]) == ["F", "M"]


def test_a_classifiers_groups_may_have_one_class_or_no_result_and_their_names_stay_text():
    train("t.csv", "m", label_column="large", positive_class="yes", config=quick(2, 6))
    cells = {number: "<b>x</b>" if number % 2 else "y" for number in range(COUNT)} | {50: "lost"}
    Path("scans/50.nii").write_text("")
    done = evaluate("m", changed("site", cells), "e", label_column="large", by="site")
    groups, called = done.metrics["by"]["site"], column_of("e/predictions.csv", "prediction")
    assert (groups["<b>x</b>"]["auc"], groups["<b>x</b>"]["accuracy"]) == (None, np.mean(called[1::2] == "yes"))
    assert (groups["lost"]["count"], groups["lost"]["failed"]) == (0, 1)
    assert "<b>x" not in Path("e/report.html").read_text()


def test_masks_are_broken_down_too():
    shutil.copytree("masks", "tool")
    for number in np.flatnonzero(column_of("t.csv", "site") == "B"):
        write_scan(Path(f"tool/{number}.nii"), np.pad(np.ones((2, 2, 2)), 5))
    done = evaluate("tool", "t.csv", "e", label_column="roi", by="site")
    groups, dice = done.metrics["by"]["site"], column_of("e/cases.csv", "dice_1")
    assert groups["B"]["dice"] == pytest.approx(dice[column_of("t.csv", "site", "test") == "B"].mean())
    assert (groups["A"]["worse"], groups["B"]["worse"]) == ({}, {"dice": 1})


def test_a_column_that_cannot_group_is_refused_before_any_scan_is_scored(sides, model):
    rows = [{"image": f"scans/{number}.nii", "label": "left", "age": number} for number in range(COUNT)]
    for data, by, message in (
        (write_table("u.csv", rows), "age", "--by age would make 64 groups, and the limit is 50"),
        ("u.csv", "site", "u.csv has no column 'site' for --by; it has image, label, age"),
        (sides, "site", "is not a table, so it has no column 'site'"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(model, data, "e", by=by)
    assert not Path("e/predictions.csv").exists()


@pytest.mark.parametrize(
    ("intervals", "leaked", "last"),
    [
        ([[-2, -1], [-3, -1]], 0, "The scan helped."),
        ([[-2, 1], [-3, -1]], 0, "The scan has not been shown to help."),
        ([[-2, -1], [1, 2]], 0, "The model does worse than a baseline."),
        ([[-2, -1], [-3, -1]], 1, "(-3.000 to -1.000)."),
    ],
)
def test_the_scan_helped_only_if_every_baseline_is_beaten_on_new_scans(intervals, leaked, last):
    scores = ({"mae": 3, "difference": {"mae": np.mean(ends), "intervals": {"mae": ends}}} for ends in intervals)
    found = {
        "mae": 1,
        "baselines": dict(zip(("constant", "variables"), scores, strict=True)),
        "overlap": {"scans": leaked},
    }
    assert verdicts(Regression(read_config({})), found)[-1].endswith(last)
