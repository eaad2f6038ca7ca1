import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from sklearn import metrics

from monai_ext import evaluate, pack, predict, registry, train
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.metrics.measurements import errors_of
from tests.classification.scans_for_tests import PREPROCESSING, open_model, read_rows, write_scan
from tests.classification.studies.cohort import COUNT, TRAINING, changed, column_of, quick, text_of, write_table
from tests.handlers.support import curves, texts


def by_scikit_learn(true, predicted, **weights):
    square = metrics.mean_squared_error(true, predicted, **weights)
    mae, r2 = metrics.mean_absolute_error(true, predicted, **weights), metrics.r2_score(true, predicted, **weights)
    return pytest.approx({"mae": mae, "rmse": square**0.5, "r2": r2}, abs=1e-6)


def scores_in(figures):
    return {name: figures[name] for name in ("mae", "rmse", "r2")}


@pytest.mark.filterwarnings("error::UserWarning")
def test_measurements_train_a_regressor_whose_figures_are_scikit_learns(with_logs):
    trained = train("t.csv", "m", label_column="Radius", config=quick(1, 12))
    done = evaluate("m", "t.csv", "e")
    true, predicted = column_of("t.csv", "radius", "test"), column_of("e/predictions.csv", "prediction")
    assert done.metrics == json.loads(Path("e/metrics.json").read_text())
    assert scores_in(done.metrics) == by_scikit_learn(true, predicted)
    assert done.metrics["r2"] > 0.8
    assert all(low < done.metrics[name] < high for name, (low, high) in done.metrics["intervals"].items())
    errors = predicted - true
    assert done.metrics["limits_of_agreement"] == pytest.approx(errors.mean() + errors.std(ddof=1) * np.r_[-1.96, 1.96])
    np.testing.assert_allclose(column_of("e/predictions.labelled.csv", "difference"), errors)
    np.testing.assert_array_equal(done.dataframe().prediction, predicted)

    mean, constant = column_of("t.csv", "radius", "train").mean(), done.metrics["baselines"]["constant"]
    assert scores_in(constant) == by_scikit_learn(true, np.full_like(true, mean))
    assert constant["difference"]["mae"] == done.metrics["mae"] - constant["mae"]
    assert "The scan helped" in done.summary

    page = text_of("e/report.html")
    assert page.split("Largest errors")[1].split("scans/")[1].startswith(f"{TRAINING + abs(errors).argmax()}.nii")
    assert Path("e/report.html").read_text().count("<img") == 12
    assert curves("m.run/logs/val")["report/mae"][-1][1] == pytest.approx(trained.metrics["mae"], rel=1e-4)
    assert "predicted: " in str(texts("m.run/logs/val"))


@pytest.mark.parametrize("seed", range(5))
def test_a_resample_is_scored_as_scikit_learn_weighs_it(seed):
    random = np.random.default_rng(seed)
    true, counts = 1e6 + random.normal(size=30), random.poisson(1, 30)
    predicted = true + random.normal(size=30)
    assert errors_of(predicted, true, counts) == by_scikit_learn(true, predicted, sample_weight=counts)
    assert np.isnan(errors_of(predicted, np.full(30, 0.1), counts)["r2"])


def test_the_labels_unit_changes_only_the_predictions_unit():
    cells = {number: f"{value * 1e-5 - 1e-4:.10f}" for number, value in enumerate(column_of("t.csv", "radius"))}
    for table, name in ("t.csv", "a"), (changed("radius", cells), "b"):
        train(table, name, label_column="radius", config=quick(1))
        done = evaluate(name, table, f"{name}.e")
    first, second = (column_of(f"{name}.e/predictions.csv", "prediction") for name in "ab")
    np.testing.assert_allclose((second + 1e-4) * 1e5, first, atol=1e-3)
    assert float(done.summary.split()[1].strip(",")) == pytest.approx(done.metrics["mae"], rel=0.01)


def test_the_defaults_keep_a_scans_size_in_millimetres():
    """Resizing each scan to one shape would make these two balls alike, and scaling would falsify the label."""
    train("t.csv", "m", label_column="radius", epochs=1)
    model, volumes = open_model("m"), []
    assert "scale_range" not in model.config.augmentation[0]
    for size, spacing in (12, 1.0), (8, 1.0), (24, 0.5):
        ball = np.linalg.norm(np.indices((size,) * 3).T - (size - 1) / 2, axis=-1) * spacing < 3
        scan = model.preprocessing.read(
            Sample("", write_scan(Path("b.nii"), 500 + 300 * ball, np.diag([spacing] * 3 + [1])))
        )
        image = model.preprocessing.ready(scan, "").numpy()
        volumes.append(((image - image.min()) / np.ptp(image)).sum())
    assert volumes == pytest.approx([136, 136, 113], rel=0.03)
    with pytest.warns(
        UserWarning, match="it spans 12 × 12 × 18 mm, and the network sees 12 × 12 × 12 mm about its mid"
    ):
        predict(
            "m", write_scan(Path("b.nii"), np.pad(500 + 300 * ball[::2, ::2, ::2], [(0, 0), (0, 0), (3, 3)])), "p.csv"
        )


def test_folds_passes_and_maps():
    config = quick(1, training={"loss": {"_target_": "torch.nn.L1Loss"}})
    done = train("t.csv", "m", label_column="radius", config=config, folds=2)
    table = "m.run/out_of_fold.csv"
    assert scores_in(done.metrics) == by_scikit_learn(column_of(table, "label"), column_of(table, "prediction"))
    assert done.metrics["baselines"]["constant"]["r2"] == pytest.approx(0, abs=1e-9)
    with pytest.warns(UserWarning, match="no augmentation"):
        predict("m", "scans/0.nii", "p.csv", explain="maps", tta=3)
    (details,) = read_rows(Path("p.details.csv"))
    assert float(details["sd"]) > 0
    assert nibabel.load(Path("maps", details["explanation"])).shape == (12, 12, 12)


def test_a_packed_network_gives_its_own_units_and_has_no_baseline():
    network = {"_target_": "SmallConvNet", "out_channels": 1}
    weights = registry.build(network).state_dict() | {
        "head.weight": torch.zeros(1, 128),
        "head.bias": torch.tensor([2.5]),
    }
    torch.save(weights, "w.pt")
    pack({"task": "regression", "network": network, "preprocessing": PREPROCESSING}, "w.pt", "m")
    assert evaluate("m", "t.csv", "e", label_column="radius").metrics["baselines"] is None
    assert set(column_of("e/predictions.csv", "prediction")) == {2.5}


def test_fine_tuning_keeps_the_head_only_for_the_same_measurement(capsys):
    train("t.csv", "m", label_column="radius", config=quick(1))
    train("t.csv", "same", label_column="radius", weights="m", epochs=1, progress=True)
    assert "new:" not in capsys.readouterr().err
    table = changed("age", dict.fromkeys(range(5, COUNT, 11), "60"))
    train(table, "other", label_column="age", weights="m", epochs=1, progress=True)
    assert "new: head" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("labels", "task"),
    [([0, 1, 2, 3], "classification"), (range(20, 52), "regression"), ([0, 0.5, 1, 2], None), (range(14), None)],
)
def test_the_labels_tell_the_task_or_else_the_flag_does(labels, task):
    rows = [{"image": f"scans/{number}.nii", "score": label} for number, label in enumerate(np.resize(labels, COUNT))]
    table, flags = write_table("u.csv", rows), {"label_column": "score", "epochs": 1}
    if task is None:
        with pytest.raises(InputError, match=r"line \d+: the score .* pass --task regression or --task classification"):
            train(table, "m", **flags)
    for name in [task] if task else ["regression", "classification"]:
        train(table, name, task=None if task else name, **flags)
        assert (open_model(name).config.task or "classification") == name


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({4: "about 3"}, r"u\.csv, line 6: in the column 'radius', 'about 3' is not a number"),
        ({4: "NA"}, r"line 6: in the column 'radius', 'NA' is not a number"),
        ({4: "2,125"}, r"line 6: in the column 'radius', '2,125' could be 2\.125 or 2125"),
        ({4: ""}, "line 6 has no radius"),
        ("2.5", r"the column 'radius' is 2\.5 in u\.csv, line 2 and every other row"),
    ],
)
def test_a_wrong_label_is_named_by_row_and_column(cells, message):
    task = "regression" if cells == "2.5" else None
    with pytest.raises(InputError, match=message):
        train(changed("radius", cells), "m", label_column="radius", task=task)
    assert not Path("m").exists()


def test_a_table_with_decimal_commas_gives_the_same_model():
    rows = [
        {key: cell.replace(".", ",") for key, cell in row.items()} | {"image": row["image"]}
        for row in read_rows(Path("t.csv"))
    ]
    rows[0]["sex"], rows[5]["age"] = " f ", "n/a"
    rows[1]["radius"] += "0"
    for table, name in ("t.csv", "a"), (write_table("u.csv", rows, delimiter=";"), "b"):
        train(table, name, label_column="radius", feature_column=["age", "sex"], config=quick(1))
    assert Path("a/weights.safetensors").read_bytes() == Path("b/weights.safetensors").read_bytes()
