"""A run never hides another's points, and an engine never those of its trainer or evaluator."""

import gc

import pytest
import torch
from ignite.engine import Engine, Events
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.util.tensor_util import make_ndarray
from torch.utils.tensorboard import SummaryWriter

from monai_ext.handlers import LoopLogger, NanGuardHandler, TensorBoardImageHandler, TensorBoardStatsHandler, monitor
from monai_ext.handlers._board import board
from tests.handlers.support import curves, run, steps

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*no prediction")
BATCH = (torch.arange(16.0).reshape(1, 1, 4, 4), torch.zeros(1))


def served(folder, tag):
    """For each run that TensorBoard lists with this tag, its points."""
    runs = EventMultiplexer(tensor_size_guidance={"scalars": 0}).AddRunsFromDirectory(str(folder)).Reload()
    return {
        name: [(point.step, make_ndarray(point.tensor_proto).item()) for point in runs.Tensors(name, tag)]
        for name, tags in runs.Runs().items()
        if tag in tags["tensors"]
    }


def line(value, first, last):
    return [(step, value) for step in range(first, last + 1)]


def engine_of(value, metric="score"):
    def step(engine, batch):
        engine.state.metrics[metric] = value
        return value

    return Engine(step)


def train(attach, value, epochs, done=0, every=1):
    trainer, evaluator = engine_of(value, "rate"), engine_of(value)
    trainer.add_event_handler(Events.EPOCH_COMPLETED(every=every), lambda: evaluator.run([BATCH]))
    attach(trainer, evaluator)
    if done:
        trainer.load_state_dict({"iteration": 2 * done, "epoch_length": 2, "max_epochs": epochs})
    trainer.run([BATCH] * 2, max_epochs=epochs)
    return trainer


@pytest.mark.parametrize("is_one_process", [True, False])
@pytest.mark.parametrize("way", ["one folder", "two folders", "the user's writer", "the evaluator alone"])
def test_a_second_run_lies_beside_the_first_and_is_resumed_there(tmp_path, way, is_one_process):
    def attach(trainer, evaluator):
        own = {"summary_writer": SummaryWriter(tmp_path)} if "user" in way else {}
        if "alone" not in way:
            TensorBoardStatsHandler(log_dir=tmp_path / "train" if "two" in way else tmp_path, **own).attach(trainer)
        epoch = {"global_epoch_transform": lambda _: trainer.state.epoch} if way[:3] in ("two", "the") else {}
        TensorBoardStatsHandler(log_dir=tmp_path, iteration_log=False, **own, **epoch).attach(evaluator)

    kept = []
    for value, epochs, done in ((1.0, 5, 0), (2.0, 3, 0), (3.0, 4, 2)):
        kept += [train(attach, value, epochs, done)][:is_one_process]
        if not is_one_process:
            board._boards.clear()
    assert served(tmp_path, "score") == {".": line(1, 1, 5), "run_2": line(2, 1, 2) + line(3, 3, 4)}
    if "alone" not in way:
        losses = served(tmp_path / "train" if "two" in way else tmp_path, "Loss")
        assert losses == {".": line(1, 1, 10), "run_2": line(2, 1, 4) + line(3, 5, 8)}


def test_monitor_numbers_training_and_validation_alike(tmp_path):
    def attach(trainer, evaluator):
        monitor(trainer, evaluator, log_dir=tmp_path, console=False)

    for settings in ((1.0, 3), (2.0, 1, 0, 2), (3.0, 2, 0, 2), (4.0, 4, 2, 2)):
        train(attach, *settings)
    assert served(tmp_path, "score") == {"val": line(1, 1, 3), "val/run_3": [(2, 3), (4, 4)]}
    assert served(tmp_path, "rate") == {
        "train": line(1, 1, 3),
        "train/run_2": [(1, 2)],
        "train/run_3": line(3, 1, 2) + line(4, 3, 4),
    }


def test_a_resume_passes_over_a_run_that_was_begun_by_mistake(tmp_path):
    for settings in ((1.0, 3), (2.0, 1), (3.0, 4, 3)):
        train(lambda trainer, _: TensorBoardStatsHandler(log_dir=tmp_path).attach(trainer), *settings)
    assert served(tmp_path, "rate") == {".": [*line(1, 1, 3), (4, 3)], "run_2": [(1, 2)]}


def test_loops_that_are_never_closed(tmp_path):
    logs = []
    for value, start, end in ((1.0, 0, 2), (2.0, 0, 1), (3.0, 1, 3)):
        logs.append(log := LoopLogger(tmp_path, console=False))
        for _ in log.epochs(end, start=start):
            for _ in log.train([BATCH]):
                log.record(loss=value)
            list(log.validate([BATCH]))
            log.record_metrics(score=value)
    for log in logs:
        log.close()
    assert served(tmp_path, "loss") == {"train": line(1, 1, 2), "train/run_2": [(1, 2), *line(3, 2, 3)]}
    assert served(tmp_path, "score") == {"val": line(1, 1, 2), "val/run_2": [(1, 2), *line(3, 2, 3)]}


def test_a_users_function_that_writes_follows_the_run_and_a_note_at_step_0_is_no_run(tmp_path):
    with SummaryWriter(tmp_path) as notes:
        notes.add_text("settings", "none", 0)
    for value in (1.0, 2.0):
        own = lambda engine, writer: writer.add_scalar("own", engine.state.output, engine.state.iteration)  # noqa: E731
        run([TensorBoardStatsHandler(log_dir=tmp_path, iteration_event_writer=own)], value)
    assert served(tmp_path, "own") == {".": line(1, 1, 2), "run_2": line(2, 1, 2)}


def test_a_trainer_and_an_evaluator_keep_their_own_tags_in_one_folder(tmp_path):
    def attach(trainer, evaluator):
        for engine in (trainer, evaluator):
            TensorBoardStatsHandler(log_dir=tmp_path).attach(engine)
            TensorBoardImageHandler(log_dir=tmp_path, views="input").attach(engine)

    train(attach, 1.0, 3, every=2)
    train(attach, 2.0, 4, done=3, every=2)  # Now the evaluator is the first to draw.
    assert curves(tmp_path)["Loss"] == line(1, 1, 6) + line(2, 7, 8)
    assert [value for _, value in curves(tmp_path)["val/Loss"]] == [1, 2]
    assert (steps(tmp_path)["input_0_HW_0"], steps(tmp_path)["val/input_0_HW_0"]) == ([1, 2, 3, 4], [1, 4])


def test_an_evaluator_that_is_made_for_each_validation_has_one_curve(tmp_path):
    def validate(trainer):
        own = {"iteration_log": False, "global_epoch_transform": lambda _: trainer.state.epoch}
        run([TensorBoardStatsHandler(log_dir=tmp_path / "val", **own)], metrics={"score": 1.0})

    trainer = engine_of(0.5, "rate")
    TensorBoardStatsHandler(log_dir=tmp_path).attach(trainer)
    trainer.add_event_handler(Events.EPOCH_COMPLETED, validate)
    trainer.add_event_handler(Events.EPOCH_COMPLETED(once=2), lambda: gc.collect())
    trainer.run([BATCH], max_epochs=4)
    assert served(tmp_path, "score") == {"val": line(1, 1, 4)}


def test_an_earlier_runs_bad_batch_stays(tmp_path):
    for batch in (1, 2):
        run([guard := NanGuardHandler(log_dir=tmp_path)], float("nan"), [batch])
    assert "nan_batch_1_2.pt" in guard.report
    assert [torch.load(tmp_path / name)["batch"] for name in ("nan_batch_1.pt", "nan_batch_1_2.pt")] == [1, 2]


def test_a_later_test_adds_to_the_run_and_hides_nothing(tmp_path):
    run([TensorBoardStatsHandler(log_dir=tmp_path)], metrics={"dice": 1.0}, epochs=2)
    run([TensorBoardStatsHandler(log_dir=tmp_path)], metrics={"auc": 2.0, "dice": 3.0})
    assert sorted(curves(tmp_path).values()) == [line(1, 1, 2), [(1, 2)], [(1, 3)]]
    assert curves(tmp_path)["dice"] == line(1, 1, 2)
