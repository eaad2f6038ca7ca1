import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.torch import load_file
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

from monai_ext import evaluate, pack, predict, train
from monai_ext.classification import Classifier
from monai_ext.errors import InputError
from monai_ext.training import monitoring
from tests.classification.scans_for_tests import open_model, read_rows
from tests.classification.studies.cohort import COUNT, TRAINING, changed, column_of, quick, text_of, write_table
from tests.tasks.test_another_package import _die_in_epoch_2

BOTH = {"feature_column": ["age", "sex"]}
IS_TRAINING, IS_TEST = np.arange(COUNT) < TRAINING - 8, np.arange(COUNT) >= TRAINING


def encoded(fitted_on):
    age, sex = column_of("t.csv", "age"), column_of("t.csv", "sex")
    years = np.nan_to_num((age - np.nanmean(age[fitted_on])) / np.nanstd(age[fitted_on]))
    return np.c_[years, sex == "F", sex == "M", np.isnan(age)]


def test_where_the_variables_say_it_all_the_scan_has_not_helped():
    train("t.csv", "m", label_column="risk", positive_class="low", config=quick(2, 3), **BOTH)
    done, inputs = evaluate("m", "t.csv", "e", label_column="risk"), encoded(IS_TRAINING)
    true, baselines = column_of("t.csv", "risk") == "low", done.metrics["baselines"]
    # A penalty on each of two logits is half of that on their difference.
    peer = LogisticRegression(C=2, tol=1e-10).fit(inputs[IS_TRAINING], true[IS_TRAINING])
    area = metrics.roc_auc_score(true[IS_TEST], peer.decision_function(inputs[IS_TEST]))
    assert baselines["variables"]["auc"] == pytest.approx(area)
    assert baselines["variables"]["accuracy"] == peer.score(inputs[IS_TEST], true[IS_TEST])
    assert baselines["constant"]["accuracy"] == np.mean(true[IS_TEST] == (true[IS_TRAINING].mean() > 0.5))
    assert done.metrics["auc"] > area - 0.1 > 0.7
    low, high = baselines["variables"]["difference"]["intervals"]["auc"]
    assert low < 0 < high
    assert "The scan helped" not in done.summary
    assert "The scan has not been shown to help" in text_of("e/report.html")


def test_a_variable_can_turn_round_what_the_scan_means():
    train("t.csv", "m", label_column="either", feature_column="sex", config=quick(2, 25))
    done = evaluate("m", "t.csv", "e", label_column="either", positive_class="1")
    assert done.metrics["auc"] > 0.95 > 0.7 > done.metrics["baselines"]["variables"]["auc"]
    assert "The scan helped" in done.summary
    classifier = Classifier.load("m")
    assert [classifier.predict("scans/45.nii", features={"Sex": sex}).label for sex in "fM"] == ["1", "0"]
    with pytest.raises(InputError, match="features has nothing, and the model takes sex"):
        classifier.predict("scans/45.nii")


def test_each_fold_fits_its_own_scaling_and_linear_model():
    done = train("t.csv", "m", label_column="radius", config=quick(1), folds=2, val=val_table(), **BOTH)
    folds, weights = column_of("m.run/out_of_fold.csv", "fold"), load_file("m/weights.safetensors")
    age, true, predicted = column_of("t.csv", "age"), column_of("t.csv", "radius"), np.zeros(len(folds))
    for number in (1, 2):
        own, held = np.flatnonzero(folds != number), np.flatnonzero(folds == number)
        stored = [weights[f"members.{number - 1}.{name}"][0].item() for name in ("centre", "scale")]
        assert stored == pytest.approx([np.nanmean(age[own]), np.nanstd(age[own])])
        predicted[held] = Ridge().fit(encoded(own)[own], true[own]).predict(encoded(own)[held])
    expected = metrics.mean_absolute_error(true[: len(folds)], predicted)
    assert done.metrics["baselines"]["variables"]["mae"] == pytest.approx(expected, abs=1e-5)
    assert predict("m", "t.csv", "p.csv", explain="maps").count == len(list(Path("maps").glob("*.png"))) == COUNT


def val_table():
    return write_table("val.csv", [row for row in read_rows(Path("t.csv")) if row["split"] == "val"])


def test_no_validation_or_test_row_changes_what_is_stored():
    table = changed("age", dict.fromkeys(range(TRAINING - 8, COUNT), "75"))
    for data, name in ("t.csv", "a"), (table, "b"):
        train(data, name, label_column=["large", "marked"], config=quick(2), **BOTH)
    assert Path("a/weights.safetensors").read_bytes() == Path("b/weights.safetensors").read_bytes()
    stored = yaml.safe_load(Path("a/config.yaml").read_text())["features"]
    assert stored == [{"name": "age"}, {"name": "sex", "categories": ["F", "M"]}]


def test_a_wrong_cell_fails_its_row_and_a_corrected_one_is_predicted_again():
    train("t.csv", "m", label_column="radius", config=quick(1), **BOTH)
    rows = read_rows(Path("t.csv"))[:5]
    wrong = [rows[0] | {"sex": "X"}, rows[1] | {"age": "old"}, rows[2] | {"age": "590"}, rows[3] | {"sex": ""}, rows[4]]
    with pytest.warns(UserWarning, match="its age, 590, is far|it has no sex"):
        done = predict("m", write_table("u.csv", wrong), "p.csv")
    assert done.failures == (
        "scans/0.nii: u.csv, line 2: in the column 'sex', 'X' is none of the training rows' categories, F, M",
        "scans/1.nii: u.csv, line 3: in the column 'age', 'old' is not a number",
    )
    assert len(done.warnings) == 2
    predict("m", write_table("u.csv", rows), "p.csv")
    assert Path("p.csv").read_text() == predict("m", "u.csv", "fresh.csv").out.read_text()

    renamed = write_table("v.csv", [{"years": row["age"], "image": row["image"], "sex": row["sex"]} for row in rows])
    assert predict("m", renamed, "q.csv", feature_column=["sex", "years"]).out.read_text() == Path("p.csv").read_text()
    pack("m/config.yaml", "m/weights.safetensors", "packed")
    assert predict("packed", "u.csv", "r.csv").out.read_text() == Path("p.csv").read_text()
    for inputs, flags, message in (
        (renamed, {}, r"v\.csv has no column 'age' for a variable; it has image, years, sex"),
        ("scans", {}, "scans is not a table, so it has no column 'age'"),
        ("u.csv", {"backend": "openvino"}, "runs on torch|not installed"),
    ):
        with pytest.raises(InputError, match=message):
            predict("m", inputs, "s.csv", **flags)


def test_resuming_gives_the_same_run_and_refuses_other_values(monkeypatch):
    flags = {"label_column": "radius", "roi_column": "roi", "config": quick(1, 3), **BOTH}
    train("t.csv", "whole", **flags)
    show = monitoring.show_progress
    with monkeypatch.context() as patch:
        patch.setattr(monitoring, "show_progress", lambda fit, bars: (show(fit, bars), _die_in_epoch_2(fit)))
        with pytest.raises(KeyboardInterrupt):
            train("t.csv", "m", workers=1, **flags)
    with pytest.raises(InputError, match="other scans, labels, variables or splits"):
        train(changed("age", {0: "33"}), "m", resume=True, **flags)
    with pytest.raises(InputError, match=r"scans/0\.nii has changed"):
        train(changed("roi", {0: "masks/1.nii"}), "m", resume=True, **flags)
    train("t.csv", "m", resume=True)
    assert Path("m/weights.safetensors").read_bytes() == Path("whole/weights.safetensors").read_bytes()


def test_fine_tuning_takes_the_inputs_of_its_start_unless_told_none(capsys):
    train("t.csv", "m", label_column="large", roi_column="roi", roi_size=8, config=quick(2), **BOTH)
    train("t.csv", "same", label_column="large", weights="m", epochs=1, progress=True)
    assert "Loaded 5 of 5 layers" in capsys.readouterr().err
    train("t.csv", "bare", label_column="large", weights="m", epochs=1, roi_column="none", feature_column="none")
    start, same, bare = (open_model(name).config for name in ("m", "same", "bare"))
    assert (same.features, same.roi_column, same.field_of_view) == (start.features, "roi", [8, 8, 8])
    assert (bare.features, bare.roi_column, bare.field_of_view) == (None, None, None)


def test_a_category_that_only_validation_has_is_a_gap():
    with pytest.warns(UserWarning, match=r"line 39: in the column 'sex', 'X' is none .* a gap in validation"):
        train(changed("sex", {37: "X"}), "m", label_column="large", config=quick(2), **BOTH)
    assert open_model("m").config.features[1].categories == ["F", "M"]


def test_numbers_are_categories_if_the_config_lists_them():
    config = quick(2, features=["age", {"name": "either", "categories": [0, 1]}])
    train(changed("either", {0: "0.0"}), "m", label_column="large", config=config)
    train("t.csv", "tuned", label_column="large", weights="m", epochs=1)
    for name in ("m", "tuned"):
        assert [feature.width for feature in open_model(name).config.features] == [1, 2]


def test_a_variable_may_also_be_the_column_of_patients_or_come_from_json():
    rows = [row | {"Subject": number // 2} for number, row in enumerate(read_rows(Path("t.csv")))]
    rows[-1]["Subject"] = 0
    Path("t.json").write_text(json.dumps(rows))
    with (
        pytest.raises(InputError, match="the group '0' has the split 'train'"),
        pytest.warns(UserWarning, match="Subj"),
    ):
        train("t.json", "m", label_column="large", feature_column="subject")
    with pytest.raises(InputError, match="has no column 'height'"):
        train("t.json", "m", label_column="large", feature_column="height", group_column="none")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({4: "sixty"}, r"u\.csv, line 6: in the column 'age', 'sixty' is not a number"),
        ({40: "61,250"}, r"line 42: in the column 'age', '61,250' could be 61\.250 or 61250"),
        ("60", r"the column 'age' of u\.csv has only the value '60' in the training rows"),
        ("", "has no value"),
        (
            {number: f"0{20 + number}Y" for number in range(COUNT)},
            "36 different texts .* write numbers without their unit",
        ),
    ],
)
def test_a_wrong_column_is_named_before_any_scan_is_read(cells, message):
    Path("scans").rename("away")
    with pytest.raises(InputError, match=message), pytest.warns(UserWarning, match="none of the table's scans"):
        train(changed("age", cells), "m", label_column="large", **BOTH)


def test_a_code_for_a_gap_is_pointed_out_and_an_accent_may_have_either_encoding():
    table = changed("age", {3: "-999"})
    table.write_text(table.read_text().replace(",age,", ",a\u0302ge,"), encoding="utf-8")
    with pytest.warns(UserWarning, match=r"scans/3\.nii: its âge, -999, is far from the training rows'"):
        train(table, "m", label_column="large", feature_column="âge", config=quick(2))
