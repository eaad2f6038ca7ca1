"""The how-to's package registers a task of its own, and gets all four commands with no change to ours."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import accuracy_score, mean_absolute_error

from monai_ext import evaluate, pack, predict, registry, train
from monai_ext.errors import InputError
from monai_ext.training import monitoring
from tests.classification.scans_for_tests import read_rows
from tests.manual.pages import blocks_of

PACKAGE, _, _, SCANS, *_ = (block.code for block in blocks_of("docs/how-to/task.md"))
SMALL = {"task": "grading", "network": {"_target_": "SmallConvNet", "out_channels": 3, "channels": [8], "strides": [2]}}


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch, as_pip_would):
    monkeypatch.chdir(tmp_path)
    Path("my_grading.py").write_text(PACKAGE)
    as_pip_would(tmp_path, "my-grading", "1.0", registry.ENTRY_POINT_GROUP, {"my_grading": "my_grading"})
    exec(SCANS, {})


@pytest.fixture
def _without_pictures(monkeypatch):
    monkeypatch.setattr(monitoring, "log_to_tensorboard", lambda *_: None)


def grades(table):
    return [int(row["grade"]) for row in read_rows(Path(table))]


@pytest.mark.filterwarnings("error::UserWarning")
def test_it_trains_predicts_and_evaluates(monkeypatch):
    monkeypatch.setattr(monitoring, "_PICTURES_PER_RUN", 1)
    assert registry.names("task") == ["classification", "grading", "multilabel", "regression", "segmentation"]
    trained = train("grades.csv", "m", task="grading", epochs=12)
    assert trained.summary.startswith(f"Kept epoch {trained.metrics['epoch']}: Mean error ")

    done, truth = evaluate("m", "grades.csv", "e"), [0, 1, 2, 3] * 3
    assert done.metrics == json.loads(Path("e/metrics.json").read_text())
    assert (done.metrics["task"], done.metrics["overlap"]) == ("grading", {"scans": 0, "patients": 0})
    assert done.metrics["error"] == pytest.approx(mean_absolute_error(truth, grades("e/predictions.csv")))
    assert done.metrics["error"] < 0.5
    assert done.metrics["baselines"]["constant"]["error"] == 1
    assert "Baseline, one answer for all: Mean error 1.000. The model differs by -" in done.summary
    assert "Exactly right" in Path("e/report.html").read_text()

    Path("empty.nii").touch()
    table = predict("m", [*(f"graded/{n}.nii.gz" for n in range(48, 60)), "empty.nii"], "p.csv").dataframe()
    assert list(table) == ["image", "grade", "expected_grade", "error", "warning"]
    np.testing.assert_array_equal(table.grade, [*grades("e/predictions.csv"), np.nan])


@pytest.mark.usefixtures("_without_pictures")
def test_it_has_folds_leak_checks_packing_and_fine_tuning():
    done = train("grades.csv", "m", config=SMALL, epochs=1, folds=2)
    rows = read_rows(Path("m.run/out_of_fold.csv"))
    assert done.metrics["exact"] == accuracy_score([int(row["label"]) for row in rows], grades("m.run/out_of_fold.csv"))
    low, high = done.metrics["intervals"]["error"]
    assert low < done.metrics["error"] < high
    with pytest.warns(UserWarning, match="learned from 48 of these 60"):
        evaluate("m", "grades.csv", "e", split="all", tta=2)

    train("grades.csv", "one", config=SMALL, epochs=1)
    pack("one/config.yaml", "one/weights.safetensors", "packed")
    tables = [predict(name, "graded/0.nii.gz", f"{name}.csv").out.read_text() for name in ("one", "packed")]
    assert tables[0] == tables[1]
    assert train("grades.csv", "classifier", weights="one", epochs=1).metrics["auc"] is not None


@pytest.mark.usefixtures("_without_pictures")
def test_neither_workers_nor_resuming_change_a_run(monkeypatch):
    train("grades.csv", "alone", config=SMALL, epochs=2, workers=0)
    write = monitoring.show_progress
    with monkeypatch.context() as patch:
        patch.setattr(monitoring, "show_progress", lambda fit, bars: (write(fit, bars), _die_in_epoch_2(fit)))
        with pytest.raises(KeyboardInterrupt):
            train("grades.csv", "broken", config=SMALL, epochs=2, workers=2)
    train("grades.csv", "broken", resume=True, workers=1)
    first, second = (torch.load(f"{name}.run/resume.pt", weights_only=True) for name in ("alone", "broken"))
    torch.testing.assert_close(first["network"], second["network"], rtol=0, atol=0)
    assert load_file("broken/weights.safetensors").keys() == first["network"].keys()


def _die_in_epoch_2(fit):
    def die(engine):
        if engine.state.epoch == 2:
            raise KeyboardInterrupt

    fit.trainer.add_event_handler(monitoring.Events.ITERATION_COMPLETED, die)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"task": "grade"},
            "task must be one of classification, grading, multilabel, regression, segmentation, not 'grade'",
        ),
        ({"task": "grading", "threshold": 0.3}, "has threshold, which only classification and multilabel use"),
        ({"task": "grading", "calibrate": True}, "has training.calibrate, which only classification uses"),
        ({"config": SMALL | {"training": {"loss": "focal"}}}, "training.loss focal is for classification"),
        (
            {"config": SMALL | {"network": {"_target_": "SmallConvNet"}}},
            r"shape \(2, 2\), and grading needs \(batch, 3\)",
        ),
    ],
)
def test_what_does_not_suit_it_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        train("grades.csv", "m", **arguments)
    assert not Path("m").exists()


def test_a_wrong_label_is_named():
    Path("t.csv").write_text(Path("grades.csv").read_text().replace("5.nii.gz,1,", "5.nii.gz,one,", 1))
    with pytest.raises(InputError, match=r"t\.csv, line 7: the label 'one' is wrong: a grade is 0, 1, 2 or 3"):
        train("t.csv", "m", task="grading")
