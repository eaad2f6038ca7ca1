"""What users stored with a release opens, whole, in every later one.

Never edit or regenerate format_1/: a new format gets a folder beside it. Version 0.1.0 wrote it from the synthetic
scans in it, with ``train labels.csv --config config.yaml --out model``, ``predict model scans --out predictions.csv``
and ``evaluate model labels.csv``.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from monai_ext.classification import Classifier, evaluate, pack, predict, train
from tests.classification.scans_for_tests import read_rows

FROZEN = Path(__file__).with_name("format_1")


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FROZEN, tmp_path / "copy"))


def assert_is_the_frozen_table(path):
    rows, frozen = read_rows(Path(path)), read_rows(FROZEN / "predictions.csv")
    assert len(frozen) == 12
    for row, wanted in zip(rows, frozen, strict=True):
        assert list(row) == [*wanted, "warning"]
        assert (row["image"], row["prediction"]) == (wanted["image"], wanted["prediction"])
        assert bool(row["error"]) == bool(wanted["error"])
        for column in () if wanted["error"] else ("p_left", "p_right"):
            assert float(row[column]) == pytest.approx(float(wanted[column]), abs=1e-5)


def test_the_model_predicts_what_it_did():
    predict("model", ["scans"], "again.csv")
    assert_is_the_frozen_table("again.csv")


def test_the_model_keeps_what_it_knew_of_its_training_scans():
    result = Classifier.load("model").predict(torch.rand(10, 10, 8) * 1e5, affine=torch.eye(4))
    assert "intensit" in " ".join(result.warnings)


def test_the_table_is_taken_up_by_the_command_that_began_it():
    lines = Path("predictions.csv").read_bytes().splitlines(keepends=True)
    Path("predictions.csv").write_bytes(b"".join(lines[:5]))
    predict("model", ["scans"], "predictions.csv")
    assert_is_the_frozen_table("predictions.csv")


def test_the_table_serves_as_a_list_of_scans():
    predict("model", ["predictions.csv"], "again.csv")
    assert_is_the_frozen_table("again.csv")


def test_the_metrics_keep_their_keys_and_values():
    evaluate("model", "labels.csv", "results")
    frozen, metrics = (json.loads(path.read_text()) for path in (FROZEN / "metrics.json", Path("results/metrics.json")))
    for found, before in [
        (metrics, frozen),
        *((metrics["per_class"][c], frozen["per_class"][c]) for c in frozen["classes"]),
    ]:
        values = before.keys() - {"intervals", "per_class"}
        assert {key: found[key] for key in values} == {key: before[key] for key in values}
        for name, (low, high) in before["intervals"].items():  # Those of so few scans were too narrow.
            assert found["intervals"][name][0] <= low <= high <= found["intervals"][name][1]


def test_training_resumes():
    train("labels.csv", "model", resume=True, epochs=13)
    assert torch.load("model.run/resume.pt", weights_only=True)["epoch"] == 13
    assert sorted(path.name for path in Path("model").iterdir()) == ["config.yaml", "weights.safetensors"]


def test_both_configs_still_make_a_model():
    pack("model/config.yaml", "model/weights.safetensors", "packed")
    predict("packed", ["scans"], "again.csv")
    assert_is_the_frozen_table("again.csv")
    train("labels.csv", "retrained", config="config.yaml", epochs=1)
    weights, frozen = (load_file(f"{folder}/weights.safetensors") for folder in ("retrained", "model"))
    assert {name: value.shape for name, value in weights.items()} == {name: v.shape for name, v in frozen.items()}
