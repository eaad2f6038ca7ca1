import logging
import warnings

import monai.handlers
import numpy as np
import pytest
import torch
from ignite.engine import create_supervised_evaluator, create_supervised_trainer
from ignite.metrics import Accuracy

from monai_ext.handlers import StatsHandler, TensorBoardStatsHandler, from_engine
from tests.handlers.support import curves, evaluator, run, trainer

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def log(request):
    """A logger's name, and the list that its lines go to."""
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logger = logging.getLogger(request.node.name)
    logger.addHandler(handler)
    yield logger.name, lines
    logger.removeHandler(handler)


def both(log, folder, **options):
    return [StatsHandler(name=log[0], **options), TensorBoardStatsHandler(log_dir=folder, **options)]


def compare_with_monai(log, tmp_path, start, **options):
    name, lines = log
    theirs = monai.handlers.TensorBoardStatsHandler(log_dir=str(tmp_path / "monai"), **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        start([monai.handlers.StatsHandler(name=name, **options), theirs])
    theirs.close()
    expected = lines.copy()
    lines.clear()
    start(both(log, tmp_path / "ours", **options))
    assert expected
    assert lines == expected
    assert curves(tmp_path / "ours") == curves(tmp_path / "monai") != {}


@pytest.mark.parametrize("seed", range(12))
def test_random_settings_give_monais_lines_and_curves(log, tmp_path, seed):
    random = np.random.default_rng(seed)
    number = [float, np.float32, np.int64, torch.tensor][seed % 4]
    losses = [number(random.normal() * 9), {name: number(random.normal()) for name in random.permutation(list("abc"))}]
    metrics = {name: number(random.random()) for name in random.permutation(["dice", "Acc", "val/auc"])}
    optional = {
        "tag_name": "Cost",
        "state_attributes": ["iteration", "max_epochs"],
        "global_epoch_transform": lambda epoch: epoch * 10,
        "iteration_log": lambda engine, iteration: iteration % 2 == 0,
        "epoch_log": lambda engine, epoch: epoch != 2,
        "output_transform": lambda output: output[1],
    }
    options = {key: value for key, value in optional.items() if random.random() < 0.5}
    output = losses if seed % 3 else losses[::-1]
    compare_with_monai(log, tmp_path, lambda handlers: run(handlers, output, range(3), 3, metrics), **options)


@pytest.mark.parametrize("options", [{}, {"output_transform": from_engine(["loss"], first=True)}])
def test_a_supervised_trainer_gives_monais_lines_and_curves(log, tmp_path, options):
    def start(handlers):
        metric = {"accuracy": Accuracy(lambda output: (output[0]["pred"][None], output[0]["label"][None]))}
        trainer("segmentation", handlers, key_train_metric=metric).run()

    compare_with_monai(log, tmp_path, start, **options)
    assert log[1][-1].startswith("Key metric: accuracy")


@pytest.mark.parametrize(
    ("output", "tag"),
    [
        (0.25, "Loss"),
        (np.array(0.25), "Loss"),
        (torch.tensor(0.25, requires_grad=True), "Loss"),
        (torch.tensor([0.25], dtype=torch.bfloat16), "Loss"),
        ((torch.ones(2, 3), torch.ones(2), 0.25), "Loss"),
        ({"loss": 0.25, "pred": torch.ones(2, 3), "case": "a", 3: None}, "loss"),
        ({"loss": torch.tensor([0.25])}, "loss"),
        ({"losses": {"dice": 0.25}}, "losses/dice"),
        ([{"loss": 0.25, "label": 1, "image": torch.ones(1, 4, 4)}], "loss"),
    ],
)
def test_the_loss_is_found_with_no_transform(log, tmp_path, output, tag):
    run(both(log, tmp_path), output)
    assert log[1] == [f"Epoch: 1/1, Iter: {number}/2 -- {tag}: 0.2500 " for number in (1, 2)]
    assert curves(tmp_path) == {tag: [(1, 0.25), (2, 0.25)]}


@pytest.mark.parametrize("output", [None, [], {}, "done", torch.ones(2, 3), (torch.ones(1, 1), torch.ones(1))])
def test_an_output_with_no_loss_is_passed_over(log, tmp_path, output):
    run(both(log, tmp_path), output, metrics={"auc": 0.5})
    assert log[1] == ["Epoch[1] Metrics -- auc: 0.5000 "]
    assert curves(tmp_path) == {"auc": [(1, 0.5)]}


@pytest.mark.parametrize("decollate", [True, False])
@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_monais_engines_show_the_loss_and_nothing_else(log, tmp_path, task, decollate):
    engine = trainer(task, both(log, tmp_path), decollate=decollate)
    engine.run()
    evaluator(task, both(log, tmp_path), decollate=decollate).run()
    loss = torch.as_tensor((engine.state.output[0] if decollate else engine.state.output)["loss"]).item()
    assert len(log[1]) == 4
    assert log[1][-1] == f"Epoch: 2/2, Iter: 2/2 -- loss: {loss:.4f} "
    assert {tag: points[-1] for tag, points in curves(tmp_path).items()} == {"loss": (4, loss)}


def test_from_engine_works_on_a_collated_output(log, tmp_path):
    run(both(log, tmp_path, output_transform=from_engine(["loss"], first=True)), {"loss": torch.tensor(0.25)}, [0])
    assert curves(tmp_path) == {"Loss": [(1, 0.25)]}


def test_ignites_own_trainer_and_evaluator(log, tmp_path):
    net = torch.nn.Linear(3, 2)
    data = [(torch.ones(2, 3), torch.tensor([0, 1]))]
    training = create_supervised_trainer(net, torch.optim.SGD(net.parameters(), 0.1), torch.nn.CrossEntropyLoss())
    validation = create_supervised_evaluator(net, {"accuracy": Accuracy()})
    for engine in (training, validation):
        for handler in both(log, tmp_path):
            handler.attach(engine)
        engine.run(data)
    assert curves(tmp_path) == {"Loss": [(1, training.state.output)], "accuracy": [(1, 0.5)]}


def test_nested_metrics_and_vectors_get_a_name_for_each_number(log, tmp_path):
    metrics = {
        "hd95": {"liver": 4.5},
        "dice": {"liver": 0.75},
        "recall": torch.tensor([0.5, 1.0]),
        "matrix": np.array([[1], [2]]),
        "pair": (3, {"a": torch.tensor(4.0)}),
    }
    expected = {"dice/liver": 0.75, "hd95/liver": 4.5, "matrix/0/0": 1, "matrix/1/0": 2, "pair/0": 3, "pair/1/a": 4}
    expected |= {"recall/0": 0.5, "recall/1": 1}
    run(both(log, tmp_path), metrics=metrics)
    assert curves(tmp_path) == {tag: [(1, value)] for tag, value in expected.items()}
    assert log[1] == ["Epoch[1] Metrics -- " + "".join(f"{tag}: {value:.4f} " for tag, value in expected.items())]


def test_what_is_no_number_costs_one_warning_and_no_other_value(log, tmp_path):
    metrics = {"auc": 0.5, "note": "fine", "curve": np.zeros(5000)}
    with pytest.warns(UserWarning, match="TensorBoardStatsHandler skips") as caught:
        run(both(log, tmp_path, state_attributes=["absent"]), epochs=2, metrics=metrics)
    assert [str(warning.message).split("'")[1] for warning in caught] == ["curve", "note", "absent"]
    assert curves(tmp_path) == {"auc": [(1, 0.5), (2, 0.5)]}
    assert log[1][0] == f"Epoch[1] Metrics -- auc: 0.5000 curve: {metrics['curve']} note: fine "


def test_a_failing_transform_costs_one_warning_each_and_not_the_run(log, tmp_path):
    with pytest.warns(UserWarning, match=r"cannot .* output in .*StatsHandler \(KeyError: 'cost'\)") as caught:
        engine = run(both(log, tmp_path, output_transform=lambda output: output["cost"]), {}, epochs=2)
    assert len(caught) == 2
    assert engine.state.iteration == 4


def test_the_steps_own_exception_still_ends_the_run(log):
    def data():
        yield 0
        raise OSError("scan7 is truncated")

    with pytest.raises(OSError, match="scan7 is truncated"):
        run([StatsHandler(name=log[0])], 0.25, data())
    assert log[1][:2] == ["Epoch: 1/1, Iter: 1/None -- Loss: 0.2500 ", "Exception: scan7 is truncated"]


def test_an_event_writer_gets_a_whole_summary_writer(tmp_path):
    def write(engine, writer):
        writer.add_scalar("own", 2.0, engine.state.epoch)
        writer.add_scalars("pair", {"a": 1.0}, engine.state.epoch)

    handler = TensorBoardStatsHandler(log_dir=tmp_path, epoch_event_writer=write, iteration_log=2)
    run([handler], 0.25, range(4))
    handler.close()
    assert curves(tmp_path) == {"Loss": [(2, 0.25), (4, 0.25)], "own": [(1, 2.0)]}
    assert curves(tmp_path / "pair_a") == {"pair": [(1, 1.0)]}
