"""Steps, resumes, shared folders and failing folders."""

import gc
import shutil

import pytest
import torch
from ignite.engine import Engine, Events
from tensorboard.backend.event_processing import plugin_event_accumulator
from torch.utils.tensorboard import SummaryWriter

from monai_ext.errors import InputError
from monai_ext.handlers import CheckpointLoader, TensorBoardImageHandler, TensorBoardStatsHandler, ValidationHandler
from monai_ext.handlers._board.drawing_thread import drawing_thread
from tests.handlers.support import PLAIN, curves, evaluator, event_files, read, run, steps, trainer, written

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BATCH = (torch.arange(16.0).reshape(1, 1, 4, 4), torch.zeros(1))


def handlers(folder, **options):
    return [
        TensorBoardStatsHandler(log_dir=folder, **options),
        TensorBoardImageHandler(log_dir=folder, views=PLAIN, **options),
    ]


def engine_with(attached, metric, value=None):
    def step(engine, batch):
        engine.state.metrics[metric] = value or 0.0
        return value

    engine = Engine(step)
    for handler in attached:
        handler.attach(engine)
    return engine


@pytest.mark.parametrize(("epochs", "expected"), [(1, [1, 2, 3]), (2, [1, 2, 3, 4, 5, 6])])
def test_an_engine_that_runs_three_times_has_rising_steps(tmp_path, epochs, expected):
    engine = engine_with(handlers(tmp_path), "auc", 0.5)
    for _ in range(3):
        engine.run([BATCH] * 2, max_epochs=epochs)
    assert steps(tmp_path) == {"auc": expected, "input_0_HW_0": expected, "Loss": list(range(1, 6 * epochs + 1))}


@pytest.mark.parametrize(
    ("given", "expected"),
    [([1, 1, 1], [1, 2, 3]), ([0, 5, 10], [0, 5, 10]), ([1, 1, 2, 2], [1, 2, 3, 4]), ([2, 4, 6, 4], [2, 4])],
)
def test_a_monai_evaluator_keeps_the_epochs_it_is_given_where_they_rise(tmp_path, given, expected):
    engine = evaluator("classification", [TensorBoardStatsHandler(log_dir=tmp_path, state_attributes=["iteration"])])
    for epoch in given:
        engine.run(epoch)
    assert steps(tmp_path) == {"iteration": expected}


def test_the_users_own_step_is_left_alone(tmp_path):
    stats = TensorBoardStatsHandler(log_dir=tmp_path, global_epoch_transform=lambda epoch: epoch + 6)
    images = TensorBoardImageHandler(log_dir=tmp_path, global_iter_transform=lambda epoch: epoch + 7)
    engine = engine_with([stats, images], "auc")
    engine.run([BATCH])
    engine.run([BATCH])
    assert written(tmp_path) == [("auc", 7), ("input_0_HW_0", 8), ("overlay", 8)] * 2


@pytest.mark.parametrize("last_epoch", [3, 5])
@pytest.mark.parametrize("writer", ["the same", "a new one", "the user's"])
def test_a_resumed_run_shows_one_curve(tmp_path, writer, last_epoch):
    def train(value, epochs, checkpoint=None):
        options = {"summary_writer": SummaryWriter(tmp_path, filename_suffix=str(value))} if "user" in writer else {}
        attached = handlers(tmp_path, **options)
        training = engine_with(attached, "rate", value)
        validation = engine_with(
            [TensorBoardStatsHandler(log_dir=tmp_path, iteration_log=False, **options)], "auc", value
        )
        training.add_event_handler(Events.EPOCH_COMPLETED, lambda: validation.run([BATCH]))
        if checkpoint:
            training.load_state_dict(checkpoint)
        training.run([BATCH] * 3, max_epochs=epochs)
        return attached if writer == "the same" else None

    kept = train(1.0, last_epoch)
    gc.collect()
    train(2.0, 4, {"iteration": 6, "epoch_length": 3, "max_epochs": 4})
    assert len(event_files(tmp_path)) == (1 if kept else 2)

    by_epoch = [(1, 1.0), (2, 1.0), (3, 2.0), (4, 2.0)]
    by_iteration = [(step, 1.0 if step <= 6 else 2.0) for step in range(1, 13)]
    assert curves(tmp_path) == {"Loss": by_iteration, "rate": by_epoch, "auc": by_epoch}
    assert steps(tmp_path)["input_0_HW_0"] == [1, 2, 3, 4]
    served = plugin_event_accumulator.EventAccumulator(str(tmp_path)).Reload()
    assert [point.step for point in served.Tensors("Loss")] == list(range(1, 13))
    assert [point.step for point in served.Tensors("auc")] == [1, 2, 3, 4]


def test_monais_checkpoint_loader_resumes_trainer_and_evaluator(tmp_path):
    def build(epochs):
        stats = TensorBoardStatsHandler(log_dir=tmp_path, state_attributes=["iteration"])
        validation = ValidationHandler(1, evaluator("classification", [stats]))
        return trainer("classification", [*handlers(tmp_path), validation], epochs=epochs)

    first = build(4)
    first.add_event_handler(
        Events.EPOCH_COMPLETED(once=2), lambda: torch.save({"t": first.state_dict()}, tmp_path / "c")
    )
    first.run()
    second = build(3)
    CheckpointLoader(str(tmp_path / "c"), {"t": second}).attach(second)
    second.run()
    assert steps(tmp_path) == {"loss": [1, 2, 3, 4, 5, 6], "iteration": [1, 2, 3], "input_0_HWD/image": [1, 2, 3]}


def test_handlers_on_one_folder_share_a_file_that_a_live_reader_follows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to(tmp_path / "logs")
    stats = TensorBoardStatsHandler(log_dir="logs")
    images = TensorBoardImageHandler(log_dir=tmp_path / "link")
    engine = run([stats, images], 0.5, [BATCH])
    live = read("logs")
    images.close()
    engine.run([BATCH])
    assert [point.step for point in live.Reload().Scalars("Loss")] == [1, 2]
    assert len(event_files("logs")) == 1


def test_a_folder_that_fails_costs_one_warning_and_is_used_again_once_it_works(tmp_path):
    folder = tmp_path / "logs"
    engine = engine_with(handlers(folder), "auc", 0.5)

    @engine.on(Events.EPOCH_STARTED(once=2))
    def spoil():
        drawing_thread.finish()  # Pictures are written by another thread, on either side of this moment otherwise.
        shutil.rmtree(folder)
        folder.touch()

    @engine.on(Events.EPOCH_STARTED(once=4))
    def mend():
        drawing_thread.finish()
        folder.unlink()

    with pytest.warns(UserWarning, match=r"cannot write to TensorBoard's folder .*logs .*the run goes on") as caught:
        engine.run([BATCH], max_epochs=5)
    assert len(caught) == 1
    assert steps(folder) == {"Loss": [4, 5], "auc": [4, 5], "input_0_HW_0": [4, 5]}


def test_the_users_failing_writer_costs_one_warning():
    class FullDisk:
        def add_scalar(self, *args, **kwargs):
            raise OSError(28, "No space left on device")

        add_image = flush = add_scalar

    with pytest.warns(UserWarning, match="No space left on device") as caught:
        engine = run(handlers(None, summary_writer=FullDisk()), 0.5, [BATCH], epochs=3)
    assert len(caught) == 1
    assert engine.state.epoch == 3


def test_a_folder_that_cannot_be_made_is_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot create the log folder .*file/logs: Not a directory"):
        TensorBoardStatsHandler(log_dir=tmp_path / "file" / "logs")
