"""The runs in release_0_1/ resume with their own numbers, and their private files leave the model folder."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from monai_ext.classification import pack, train
from monai_ext.errors import InputError
from monai_ext.models.config import read_config
from monai_ext.tasks.task import task_in
from monai_ext.training import monitoring
from tests.classification.scans_for_tests import open_model, probabilities

FROZEN = Path(__file__).with_name("release_0_1")
EVENTS = "logs/train/events.out.tfevents.1"


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(FROZEN.with_name("format_1"), tmp_path / "format_1")
    monkeypatch.chdir(shutil.copytree(FROZEN, tmp_path / "copy"))
    monkeypatch.setattr(monitoring, "log_to_tensorboard", lambda *_: None)
    for name in ("classifier", "ensemble"):
        Path(name, EVENTS).parent.mkdir(parents=True)
        Path(name, EVENTS).write_text("pictures")


def hashes_in(folder):
    return {hidden for record in open_model(folder).distribution.learned for hidden in record.patients}


def assert_is_safe_to_share(folder, old="classifier"):
    assert sorted(path.name for path in Path(folder).iterdir()) == ["config.yaml", "weights.safetensors"]
    content, hashes = Path(folder, "weights.safetensors").read_bytes(), hashes_in(FROZEN / old)
    assert hashes
    assert not [hidden for hidden in hashes if hidden.encode() in content]


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("name", ["classifier", "ensemble"])
def test_a_run_resumes_to_the_model_that_it_was(name, killed):
    for file in ("config.yaml", "weights.safetensors", "out_of_fold.csv", "cross_validation.json") * killed:
        Path(name, file).unlink(missing_ok=True)
    train("labels.csv", name, resume=True)
    assert_is_safe_to_share(name, name)
    assert Path(f"{name}.run", EVENTS).read_text() == "pictures"
    assert hashes_in(name) == hashes_in(FROZEN / name)
    torch.testing.assert_close(*(load_file(root / name / "weights.safetensors") for root in (Path(), FROZEN)))
    now, before = (task_in(root / name).decision for root in (Path(), FROZEN))
    logits = torch.tensor([[0.0, 1.0], [2.0, -1.0]])
    torch.testing.assert_close(now.probabilities(logits), before.probabilities(logits), atol=1e-4, rtol=0)
    if name == "ensemble":
        tables = Path("ensemble.run/out_of_fold.csv"), FROZEN / "ensemble/out_of_fold.csv"
        np.testing.assert_allclose(*map(probabilities, tables), atol=1e-5)


def test_a_run_goes_on_for_more_epochs():
    epochs = read_config("ensemble/config.yaml").training.epochs + 1
    Path("ensemble/fold_2/resume.pt").unlink()
    train("labels.csv", "ensemble", resume=True, epochs=epochs)
    states = [torch.load(f"ensemble.run/fold_{number}/resume.pt", weights_only=True) for number in (1, 2)]
    assert [state["epoch"] for state in states] == [epochs, epochs]


def test_a_model_made_from_an_old_one_or_over_it_is_safe_to_share():
    train("labels.csv", "tuned", weights="classifier", epochs=1)
    assert hashes_in("tuned") >= hashes_in("classifier")
    train("labels.csv", "ensemble", config="config.yaml", epochs=1, overwrite=True)
    assert sorted(path.name for path in Path("ensemble.run").glob("[!.]*")) == [
        "resume.pt",
        "run.json",
        "training.yaml",
    ]
    pack("classifier/config.yaml", "classifier/weights.safetensors", "classifier", overwrite=True)
    assert Path("classifier.run", EVENTS).is_file()
    for folder in ("tuned", "ensemble", "classifier"):
        assert_is_safe_to_share(folder)


def test_a_run_that_ignored_a_column_goes_on_only_if_told_to():
    header, *rows = Path("labels.csv").read_text().splitlines()[:17]
    rows = [",".join([*row.split(",")[:2], "test" if number > 13 else "train"]) for number, row in enumerate(rows)]
    Path("t.csv").write_text("\n".join([header.replace("split,group", "set"), *rows]))
    with pytest.raises(InputError, match=r"may have leaked.*--split-column none"):
        train("t.csv", "ensemble", resume=True)
    assert Path("ensemble/fold_1/resume.pt").is_file()
    assert train("t.csv", "ensemble", resume=True, split_column="none").count == 16
