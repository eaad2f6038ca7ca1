"""MonitorCallback on real Trainers, read back with TensorBoard's reader."""

import importlib
import pickle
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from monai_ext.handlers.lightning import MonitorCallback
from tests.handlers.lightning_runs import fitter, loader, segmenter
from tests.handlers.support import curves, event_files, steps, texts, written

pytestmark = pytest.mark.filterwarnings("error:cannot ")  # A handler's own failure.


@pytest.mark.parametrize(("name", "accumulated"), [("lightning", 1), ("pytorch_lightning", 2)])
def test_a_run_shows_all_that_monitor_does(tmp_path, name, accumulated):
    package, watch = importlib.import_module(name), MonitorCallback(tmp_path)
    module = segmenter(package)
    fitter(watch, package, accumulate_grad_batches=accumulated).fit(module, loader(4), loader(3))
    train, val = curves(tmp_path / "train"), curves(tmp_path / "val")
    assert train["loss"] == [(step, pytest.approx(loss)) for step, loss in enumerate(module.losses, 1)]
    assert train["number_step"] == list(enumerate([0, 1, 2, 3] * 2, 1))
    assert (train["number_epoch"], train["late"]) == ([(1, 1.5), (2, 1.5)], [(1, 0), (2, 10)])
    assert "dice" not in train
    assert val == {"dice": [(1, pytest.approx(0.1)), (2, pytest.approx(1.1))]}
    assert [value for tag, points in train.items() if "gradient_norm" in tag for _, value in points if value > 0]
    assert steps(tmp_path / "train")["overlay"] == steps(tmp_path / "val")["worst/1"] == [1, 2]
    assert ("worst/1/volume", 2) in written(tmp_path / "val")
    dice = [(f"scan{n}.nii", pytest.approx(2 * (n + 1) / (n + 9))) for n in range(3)]
    assert watch.handlers["worst_cases"].cases == dice
    assert pickle.loads(pickle.dumps(watch)).handlers == {}


def test_the_callback_changes_no_weight(tmp_path):
    weights = []
    for callback in (MonitorCallback(tmp_path), importlib.import_module("lightning").Callback()):
        torch.manual_seed(0)
        fitter(callback).fit(module := segmenter(), loader(4), loader(1))
        weights.append(module.layer.weight.item())
    assert weights[0] == weights[1]


@pytest.mark.parametrize(("action", "batches"), [("stop", 2), ("skip", 8)])
def test_a_nan_never_reaches_the_weights(tmp_path, action, batches):
    watch, module = MonitorCallback(tmp_path, on_nan=action), segmenter(bad_batch=1)
    fitter(watch).fit(module, loader(4), loader(1))
    assert len(module.losses) == batches
    assert module.layer.weight.isfinite().all()
    assert "scan1.nii" in watch.handlers["nan_guard"].report


def test_a_resumed_run_continues_its_curves_and_a_second_run_has_its_own(tmp_path):
    first = fitter(MonitorCallback(tmp_path), max_epochs=1)
    first.fit(segmenter(), loader(4), loader(1))
    first.save_checkpoint(tmp_path / "last.ckpt")
    fitter(MonitorCallback(tmp_path)).fit(segmenter(), loader(4), loader(1), ckpt_path=tmp_path / "last.ckpt")
    assert steps(tmp_path / "train")["loss"] == list(range(1, 9))
    assert curves(tmp_path / "val")["dice"] == [(1, 0), (2, 1)]
    fitter(MonitorCallback(tmp_path), max_epochs=1).fit(segmenter(), loader(4), loader(1))
    assert [len(steps(tmp_path / run)["loss"]) for run in ("train", "train/run_2")] == [8, 4]
    assert [len(steps(tmp_path / run)["dice"]) for run in ("val", "val/run_2")] == [2, 1]


def test_validating_alone(tmp_path):
    fitter(watch := MonitorCallback(tmp_path)).validate(segmenter(), loader(2), verbose=False)
    assert [name for name, _ in watch.handlers["worst_cases"].cases] == ["scan0.nii", "scan1.nii"]
    assert steps(tmp_path / "val")["overlay"] == [1]


def test_a_slow_loader_is_named(tmp_path, caplog):
    plain = loader(8)
    slow = DataLoader(plain.dataset, collate_fn=lambda items: time.sleep(0.1) or plain.collate_fn(items))
    fitter(MonitorCallback(tmp_path), limit_val_batches=0).fit(segmenter(), slow)
    assert "The data loader is the bottleneck" in caplog.text


def test_a_misspelt_option_fails_at_once():
    with pytest.raises(TypeError, match="class_name"):
        MonitorCallback(class_name=["a"])


def test_two_processes_write_once_and_list_each_case_once(tmp_path):
    command = [sys.executable, "-m", "tests.handlers.lightning_runs", str(tmp_path)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, encoding="utf-8", timeout=300)
    assert done.returncode == 0, done.stderr
    assert len(event_files(tmp_path / "train")) == len(event_files(tmp_path / "val")) == 1
    assert steps(tmp_path / "train")["loss"] == [1, 2, 3, 4]
    listed = texts(tmp_path / "val")["worst/list"]
    assert [listed.count(f"scan{number}.nii") for number in range(3)] == [1, 1, 1]
    assert listed.index("scan0") < listed.index("scan1") < listed.index("scan2")
