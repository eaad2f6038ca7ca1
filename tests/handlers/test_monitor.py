"""`monitor` on each kind of loop, and handlers from configs."""

import runpy
import sys
from pathlib import Path

import monai.handlers
import nibabel
import numpy as np
import pytest
import torch
from ignite.engine import Engine, Events, create_supervised_evaluator, create_supervised_trainer
from monai.bundle import ConfigParser
from monai.data import DataLoader
from monai.utils import set_determinism
from torch.nn.functional import cross_entropy

from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.handlers import ClassificationSaver, LoopLogger, StatsHandler, ValidationHandler, monitor
from tests.handlers.support import count_of, curves, evaluator, network, pictures, run, scans, steps, texts, trainer

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def on_monai(task, folder):
    validation = evaluator(task, [])
    training = trainer(task, [ValidationHandler(2, validation)], epochs=4)
    validation.network = training.network
    monitor(training, validation, log_dir=folder, interval=2)
    training.run()


def on_ignite(task, folder):
    net, batches = network(task), [(b["image"], b["label"]) for b in DataLoader(scans(task), batch_size=2)]
    training = create_supervised_trainer(net, torch.optim.SGD(net.parameters(), 0.01), cross_entropy)
    validation = create_supervised_evaluator(net)
    training.add_event_handler(Events.EPOCH_COMPLETED(every=2), lambda: validation.run(batches))
    monitor(training, validation, log_dir=folder, network=net, interval=2)
    training.run(batches, max_epochs=4)


def by_hand(task, folder):
    net, loader = network(task), DataLoader(scans(task), batch_size=2)
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    with LoopLogger(folder, network=net, interval=2) as log:
        for epoch in log.epochs(4):
            for batch in log.train(loader):
                loss = cross_entropy(net(batch["image"]), batch["label"])
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                log.record(loss=loss)
            if epoch % 2:
                for batch in log.validate(loader):
                    log.record(pred=net(batch["image"]))


@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_every_kind_of_loop_gets_the_same_numbers_from_one_line(tmp_path, task):
    found = []
    for loop in (on_monai, on_ignite, by_hand):
        folder = tmp_path / loop.__name__
        loop(task, folder)
        train, val = steps(folder / "train"), steps(folder / "val")
        assert (train["overlay"], train["throughput/learning_rate"], train["gradient_norm"]) == (
            [2, 4],
            [2, 4, 6, 8],
            [1],
        )
        assert val["overlay"] == val["worst/3"] == [4]
        classifies = task == "classification"
        assert (val.get("report/auc"), val.get("report/roc")) == (([2, 4], [4]) if classifies else (None, None))
        assert (count_of(pictures(folder / "val")["overlay"], (230, 159, 0)) > 100) != classifies
        losses = {tag.lower(): points for tag, points in curves(folder / "train").items()}["loss"]
        found.append((losses, texts(folder / "val")))
    assert found[0] == found[1] == found[2]
    assert len(found[0][0]) == 8


@pytest.mark.parametrize("own", [None, {}, {"iteration_log": False}, {"epoch_log": False}])
@pytest.mark.parametrize("kind", [StatsHandler, monai.handlers.StatsHandler])
def test_no_line_is_logged_twice_beside_an_engines_own_stats_handler(tmp_path, kind, own):
    engine = Engine(lambda _engine, _batch: [0.5])
    engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: engine.state.metrics.update(dice=0.25))
    if own is not None:
        kind(**own).attach(engine)
    monitor(engine, log_dir=tmp_path, interval=9)
    logger = monai.handlers.StatsHandler().logger
    lines = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logger, "handle", lambda record: lines.append(record.getMessage()))
        engine.run([0])
    assert lines == ["Epoch: 1/1, Iter: 1/1 -- Loss: 0.5000 ", "Epoch[1] Metrics -- dice: 0.2500 "]


def test_a_resumed_run_has_one_validation_curve(tmp_path):
    for value, start, count in ((1.0, 0, 4), (2.0, 2, 3)):
        with LoopLogger(tmp_path, console=False, interval=9) as log:
            for _ in log.epochs(count, start=start):
                for _ in log.train([0, 1]):
                    log.record(loss=value)
                log.record_metrics(rate=value)
                for _ in log.validate([(torch.zeros(1, 2), torch.zeros(1))]):
                    log.record(pred=torch.zeros(1, 2))
                log.record_metrics(score=value)
    assert curves(tmp_path / "val")["score"] == curves(tmp_path / "train")["rate"] == [(1, 1), (2, 1), (3, 2)]
    assert curves(tmp_path / "train")["loss"] == [(1, 1), (2, 1), (3, 1), (4, 1), (5, 2), (6, 2)]


def test_a_hand_written_loop_stops_at_a_nan_with_its_weights_intact(tmp_path):
    net, seen = torch.nn.Linear(1, 1), []
    optimizer, before = torch.optim.SGD(net.parameters(), 0.1), net.bias.item()
    with LoopLogger(tmp_path, network=net) as log:
        for epoch in log.epochs(3):
            for batch in log.train(torch.full((4, 1, 1, 2, 1), torch.nan)):
                loss = net(batch).sum()
                loss.backward()
                optimizer.step()
                log.record(loss=loss)
                seen.append(epoch)
    assert (seen, net.bias.item()) == ([0], before)
    assert "The input batch is not finite" in log.handlers["nan_guard"].report


def test_a_break_or_an_exception_loses_nothing_and_any_handler_can_be_attached(tmp_path):
    def loop(log):
        ClassificationSaver(tmp_path).attach(log.evaluator)
        for _ in log.train(iter([torch.ones(1, 1, 4, 4)] * 9)):
            log.record(loss=0.5)
            break
        for number in log.validate(range(9)):
            log.record(pred=[[number]])
            if number == 2:
                raise OSError("bad scan")

    with pytest.raises(OSError, match="bad scan"), LoopLogger() as log:  # noqa: PT012
        monitor(log.trainer, log_dir=tmp_path)
        loop(log)
    assert curves(tmp_path / "train")["loss"] == [(1, 0.5)]
    assert (tmp_path / "predictions.csv").read_text() == "0,0.0\n1,1.0\n"


def test_wrong_calls_are_named(tmp_path):
    with pytest.raises(InputError, match=r"record\(loss\) belongs inside a loop"):
        LoopLogger().record(loss=1)
    with pytest.raises(InputError, match="network would go to monitor, which needs a log_dir"):
        LoopLogger(network=None)
    with pytest.raises(InputError, match="evaluator must be an ignite or MONAI engine, not a str"):
        monitor(Engine(lambda engine, batch: None), "runs")
    with pytest.raises(InputError, match="on_nan must be one of stop, skip, None, not 'halt'"):
        monitor(Engine(lambda engine, batch: None), on_nan="halt", log_dir=tmp_path)


@pytest.mark.parametrize("source", ["registry", "bundle"])
def test_each_handler_works_alone_from_a_config(tmp_path, source):
    wanted = {
        "TensorBoardStatsHandler": ({"output_transform": "loss"}, "Loss"),
        "TensorBoardImageHandler": ({"batch_transform": "image", "output_transform": "pred"}, "overlay"),
        "WorstCasesHandler": ({"k": 1, "output_transform": ["pred", "label"]}, "worst/1"),
        "ClassificationReportHandler": ({"output_transform": ["pred", "label"], "interval": 2}, "report/auc"),
        "ThroughputHandler": ({}, "throughput/samples_per_second"),
        "GradientStatsHandler": ({}, "gradient_norm"),
        "NanGuardHandler": ({"output_transform": "loss"}, None),
    }
    for name, (options, tag) in wanted.items():
        config = {"_target_": name, "log_dir": str(tmp_path / name), **options}
        if source == "registry":
            handler = registry.build(config)
        else:
            handler = ConfigParser({"h": config | {"_target_": f"monai_ext.handlers.{name}"}}).get_parsed_content("h")
        trainer("classification", [handler], epochs=1).run()
        assert tag in steps(tmp_path / name) if tag else handler.count == 0


def test_a_missing_key_is_named_with_those_that_there_are():
    with pytest.warns(UserWarning, match="there is no key 'cost' among loss, pred"):
        run([StatsHandler(output_transform="cost")], {"loss": 1, "pred": 2})


def test_the_segmentation_example_learns_the_same_with_either_import(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    for number in range(3):
        label = np.zeros((9 + number, 12, 10), np.uint8)
        label[2:6, 2:6, 2:7], label[2:6, 6:9, 2:7] = 1, 2
        for folder, values in (("images", label + random.random(label.shape, np.float32)), ("labels", label)):
            (tmp_path / folder).mkdir(exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(values, np.diag([-1, 1, 1, 1])), tmp_path / folder / f"{number}.nii.gz")
    script = Path(__file__).parents[2] / "examples" / "segmentation_3d" / "train.py"
    for library, out in (("monai_ext", "out"), ("monai", "theirs")):
        options = ["--epochs", "2", "--library", library]
        monkeypatch.setattr(sys, "argv", ["train.py", str(tmp_path), str(tmp_path / out), *options])
        try:
            runpy.run_path(str(script), run_name="__main__")
        finally:
            set_determinism(None)
    assert len(losses := curves(tmp_path / "out" / "train")["loss"]) == 2
    assert losses == curves(tmp_path / "theirs" / "train")["loss"]
    val = tmp_path / "out" / "val"
    (_, (step, dice)) = curves(val)["dice"]
    assert (step, texts(val)["worst/list"]) == (2, f"    1. {tmp_path / 'images' / '0.nii.gz'}   Dice {dice:.3f}")
    assert count_of(pictures(val)["overlay"], (86, 180, 233)) > 100
    assert (tmp_path / "out" / "best.pt").is_file()
