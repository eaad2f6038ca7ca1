"""The clock is made up, so nothing here depends on the machine's speed."""

import warnings

import psutil
import pytest
import torch
from ignite.engine import Engine, Events

from monai_ext.handlers import ThroughputHandler, throughput
from monai_ext.handlers._state.batches import batch_size
from tests.handlers.support import curves, run, texts, trainer

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def train(monkeypatch, tmp_path):
    now = [0.0]
    monkeypatch.setattr(throughput, "perf_counter", lambda: now[0])

    def spend(seconds):
        now[0] += seconds

    def train(waits, work, validation=0.0):
        class Loader(list):
            num_workers = 2

            def __iter__(self):
                for wait in super().__iter__():
                    spend(wait)
                    yield {"name": "a", "image": torch.zeros(4, 1)}

        engine = Engine(lambda engine, batch: spend(work))
        engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: spend(validation))
        ThroughputHandler(log_dir=tmp_path, interval=8).attach(engine)
        engine.run(Loader(waits), max_epochs=2)
        return {tag.removeprefix("throughput/"): dict(points) for tag, points in curves(tmp_path).items()}

    return train


def test_shares_rates_and_time_left(train, caplog):
    found = train([0.5] * 10, 1.5, validation=34)
    assert found["data_wait_share"] == dict.fromkeys([8, 10, 18, 20], 0.25)
    assert found["samples_per_second"] == dict.fromkeys([8, 10, 18, 20], 2)
    assert found["seconds_left"] == {8: 24, 10: 20, 18: 8, 20: 0}
    assert found["memory_mib"][20] == pytest.approx(psutil.Process().memory_info().rss / 2**20, rel=0.2)
    assert "bottleneck" not in caplog.text


def test_a_slow_loader_is_named_once(train, caplog, tmp_path):
    train([3.0] * 10, 1.0)
    (message,) = (record.message for record in caplog.records if record.name == "monai_ext.handlers")
    assert message.startswith("The data loader is the bottleneck: 75% of the time")
    assert "num_workers (now 2)" in message
    assert "75%" in texts(tmp_path)["throughput/advice"]


def test_learning_rates_are_those_of_the_step(tmp_path):
    engine = trainer("classification", [ThroughputHandler(log_dir=tmp_path)])
    engine.optimizer.add_param_group({"params": [torch.zeros(1, requires_grad=True)], "lr": 0.5})
    engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: engine.optimizer.param_groups[1].update(lr=0.25))
    engine.run()
    assert curves(tmp_path)["throughput/learning_rate/0"] == [(2, pytest.approx(0.01)), (4, pytest.approx(0.01))]
    assert curves(tmp_path)["throughput/learning_rate/1"] == [(2, 0.5), (4, 0.25)]


def test_samples_are_counted_in_any_layout():
    array = torch.zeros(3, 5)
    batches = [array, (array, 0), ["name", [array, array]], {"x": array}, [{"image": array}] * 3, 7, None, "text"]
    assert [batch_size(batch) for batch in batches] == [3, 3, 3, 3, 3, 1, 1, 1]


def test_a_batch_that_cannot_be_counted_does_not_end_the_run(tmp_path):
    with warnings.catch_warnings():  # PyTorch calls them a prototype.
        warnings.simplefilter("ignore")
        ragged = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])
    with pytest.warns(UserWarning, match="cannot count the batch's samples"):
        engine = run([ThroughputHandler(log_dir=tmp_path)], 0.5, [ragged] * 2)
    assert engine.state.iteration == 2


def test_gpu_memory_is_that_of_the_networks_card(tmp_path, monkeypatch):
    monkeypatch.setattr(throughput, "_gpus_of", lambda parameters: {torch.device("cuda:1") for _ in parameters})
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda card=None: 2**20 * (7 if card and card.index else 0))
    optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters())
    plain = Engine(lambda engine, batch: optimizer.step())
    ThroughputHandler(log_dir=tmp_path / "plain").attach(plain)
    plain.run([torch.zeros(1)])
    trainer("classification", [ThroughputHandler(log_dir=tmp_path / "monai")], epochs=1).run()
    for name in ("plain", "monai"):
        assert [value for _, value in curves(tmp_path / name)["throughput/gpu_peak_memory_mib"]] == [7]
