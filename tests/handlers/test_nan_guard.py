import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from ignite.engine import Engine, Events, create_supervised_trainer
from monai.data import DataLoader, MetaTensor
from monai.engines import SupervisedTrainer
from monai.transforms import Flip
from torch import nn

from monai_ext.errors import InputError
from monai_ext.handlers import NanGuardHandler
from tests.handlers.support import run, texts

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Log(nn.Module):
    def forward(self, values):
        return values.log()


def scans(bad=None, value=np.nan, count=8):
    images = torch.rand(count, 1, 2, 2, generator=torch.Generator().manual_seed(0)) + 1
    if bad is not None:
        images[bad, 0, 0, 0] = value
    return [
        {
            "image": Flip(0)(MetaTensor(image, meta={"filename_or_obj": f"scan{n}.nii", "size": np.array([2, 2])})),
            "label": n % 2,
        }
        for n, image in enumerate(images)
    ]


def build(*first):
    torch.manual_seed(0)
    return nn.Sequential(*first, nn.BatchNorm2d(1), nn.Flatten(), nn.Linear(4, 2))


def train(kind, network, data, guard=None, loss=None, **options):
    optimizer, loss = torch.optim.AdamW(network.parameters(), 0.1), loss or nn.CrossEntropyLoss()
    loader = DataLoader(data, batch_size=2)
    if kind == "monai":
        engine = SupervisedTrainer("cpu", 1, loader, network, optimizer, loss, **options)
    else:
        engine = create_supervised_trainer(network, optimizer, loss, **options)
    if guard:
        guard.attach(engine)
    engine.run() if kind == "monai" else engine.run([(batch["image"], batch["label"]) for batch in loader])
    return engine


@pytest.mark.parametrize("action", ["stop", "skip"])
@pytest.mark.parametrize("kind", ["monai", "ignite"])
def test_the_network_is_as_if_the_bad_batch_had_never_come(tmp_path, caplog, kind, action):
    guarded, clean, data = build(), build(), scans(bad=3)
    guard = NanGuardHandler(None if kind == "monai" else guarded, action=action, log_dir=tmp_path)
    engine = train(kind, guarded, data, guard)
    train(kind, clean, data[:2] + (data[4:] if action == "skip" else []))
    torch.testing.assert_close(guarded.state_dict(), clean.state_dict(), rtol=0, atol=0)
    assert (engine.state.iteration, guard.count) == (2 if action == "stop" else 4, 1)
    assert guard.report.splitlines()[:2] == ["At iteration 2, loss is nan.", "Files in the batch: scan2.nii, scan3.nii"]
    assert "is not finite in scan3.nii: shape (2, 1, 2, 2), 1 NaN, the rest from 1." in guard.report
    assert guard.report in caplog.text
    assert [line.strip() for line in texts(tmp_path)["nan_guard"].splitlines()] == guard.report.splitlines()
    assert b"_nan_guard" not in pickle.dumps(guarded)


def test_the_saved_batch_loads_with_weights_only(tmp_path):
    data = scans(bad=0)
    train("monai", build(), data, NanGuardHandler(log_dir=tmp_path / "a"))
    saved = torch.load(tmp_path / "a" / "nan_batch_1.pt", weights_only=True)
    np.testing.assert_array_equal(saved["batch"]["image"], np.stack([scan["image"] for scan in data[:2]]))
    assert (saved["files"], saved["iteration"]) == (["scan0.nii", "scan1.nii"], 1)

    odd = {"path": Path("a"), 3: (np.float32(2), np.array(["x"]), None), "array": np.arange(2, dtype=">i2")}
    run([NanGuardHandler(log_dir=tmp_path / "b")], np.inf, [odd])
    saved = torch.load(tmp_path / "b" / "nan_batch_1.pt", weights_only=True)["batch"]
    assert saved | {"array": saved["array"].tolist()} == {"path": "a", 3: [2.0, ["x"], None], "array": [0, 1]}


@pytest.mark.parametrize("kind", ["monai", "ignite"])
def test_the_first_bad_layer_is_named_with_shapes_and_ranges(tmp_path, kind):
    network = build(nn.Identity(), nn.Sequential(Log()))
    guard = NanGuardHandler(network, log_dir=tmp_path)
    train(kind, network, scans(bad=4, value=-3), guard)
    assert "go bad in the layer 1.0 (Log). Input: shape (2, 1, 2, 2), values from -3 to 1." in guard.report
    assert "Output: shape (2, 1, 2, 2), 1 NaN, the rest from 0." in guard.report


def test_the_second_look_repeats_the_dropout_and_precision_and_leaves_the_random_state(tmp_path):
    network, states = nn.Sequential(nn.Dropout(0.02), Log()), []

    def step(engine, batch):
        loss = network(batch).sum()
        states.append(torch.get_rng_state())
        return loss

    torch.manual_seed(0)
    engine, guard = Engine(step), NanGuardHandler(network, log_dir=tmp_path)
    guard.attach(engine)
    engine.run([torch.ones(1)] * 1000)
    assert "go bad in the layer 1 (Log)" in guard.report
    assert torch.equal(torch.get_rng_state(), states[-1])

    half = nn.Sequential(nn.Linear(1, 1))
    nn.init.constant_(half[0].weight, 1000)
    engine = Engine(lambda engine, batch: torch.autocast("cpu", torch.float16)(half)(batch).sum())
    guard = NanGuardHandler(half, log_dir=tmp_path)
    guard.attach(engine)
    engine.run([torch.full((1, 1), 1000.0)])
    assert "go bad in the layer 0 (Linear)" in guard.report


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda logits, _: (logits.sum() - 99).log(), "output are finite (shape (2, 2), values from"),
        (lambda logits, _: logits.sum() + torch.inf, "so look at the loss function"),
        (
            lambda logits, _: (logits * 0).sqrt().sum(),
            "The last layer with a bad gradient is 2.bias: shape (2,), 2 NaN",
        ),
    ],
)
def test_a_fault_of_the_loss_function_or_its_gradient_is_told_apart(tmp_path, loss, message):
    network, guard = build(), NanGuardHandler(log_dir=tmp_path)
    before = copy.deepcopy(network.state_dict())
    train("monai", network, scans(), guard, loss)
    assert message in guard.report
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


def test_the_loss_function_is_not_blamed_for_a_forward_pass_that_was_not_seen(tmp_path):
    network = build(Log())
    engine, guard = (
        Engine(lambda engine, batch: network.forward(batch).sum()),
        NanGuardHandler(network, log_dir=tmp_path),
    )
    guard.attach(engine)
    engine.run([-torch.ones(2, 1, 2, 2)])
    assert "No layer can be named, since the network's call was not seen." in guard.report


def test_a_bad_weight_is_named(tmp_path):
    network, guard = build(), NanGuardHandler(log_dir=tmp_path)
    network[2].weight.data[0, 0] = torch.inf
    train("monai", network, scans(), guard)
    assert "The weight 2.weight is not finite: shape (2, 4), 1 infinite" in guard.report


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("bad", [0, 2])
def test_accumulated_gradients_raise_one_alarm_and_reach_no_weight(tmp_path, given, bad):
    network = build()
    guard = NanGuardHandler(network if given else None, action="skip", log_dir=tmp_path)
    train("ignite", network, scans(bad), guard, gradient_accumulation_steps=2)
    assert guard.count == 1
    assert all(weight.isfinite().all() for weight in network.parameters())
    assert not torch.equal(network[2].weight, build()[2].weight)


@pytest.mark.parametrize("fused", [False, True])
def test_an_overflow_that_a_scaler_handles_is_no_alarm(tmp_path, fused):
    network = nn.Linear(2, 1)
    optimizer, scaler = torch.optim.Adam(network.parameters(), fused=fused), torch.amp.GradScaler("cpu", 2.0**18)

    def step(engine, batch):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = network(batch).float().sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return {"loss": loss.item(), "dice": np.nan}

    engine, guard = Engine(step), NanGuardHandler(network, log_dir=tmp_path)
    guard.attach(engine)
    engine.run([torch.ones(1, 2)] * 6)
    assert (scaler.get_scale(), guard.count, engine.state.iteration) == (2.0**15, 0, 6)
    engine.run([torch.full((1, 2), torch.nan)] * 6)
    assert (guard.count, engine.state.iteration) == (1, 1)


def test_only_the_first_few_batches_are_saved(tmp_path):
    guard = NanGuardHandler(action="skip", log_dir=tmp_path, output_transform="cost")
    run([guard], {"cost": np.nan}, range(20))
    assert (guard.count, len(list(tmp_path.glob("*.pt")))) == (20, 5)


def test_wrong_arguments_are_named(tmp_path):
    with pytest.raises(InputError, match="action must be one of stop, skip, not 'halt'"):
        NanGuardHandler(action="halt", log_dir=tmp_path)
    with pytest.raises(InputError, match=r"network must be a torch.nn.Module, not a str"):
        NanGuardHandler("runs")


def test_buffers_are_put_back_however_a_layer_changes_them(tmp_path):
    layer = nn.Linear(2, 2)
    for name, buffer in {
        "expanded": torch.ones(1).expand(3),
        "assigned": torch.ones(3),
        "grown": torch.ones(2),
    }.items():
        layer.register_buffer(name, buffer)
    layer.register_buffer("sparse", torch.eye(2).to_sparse())
    before = copy.deepcopy(dict(layer.named_buffers()))

    def step(engine, batch):
        layer.assigned = layer.assigned * np.nan
        layer.grown.resize_(5).fill_(np.nan)
        return np.nan

    engine = Engine(step)
    NanGuardHandler(nn.Sequential(layer), action="skip", log_dir=tmp_path).attach(engine)
    assert engine.run([0, 1]).iteration == 2
    torch.testing.assert_close(dict(layer.named_buffers()), before)


def test_an_iteration_that_is_cut_short_leaves_no_hook_on_the_network(tmp_path):
    network, engine = build(), Engine(lambda engine, batch: 0.5)
    NanGuardHandler(network, log_dir=tmp_path).attach(engine)
    engine.add_event_handler(Events.ITERATION_STARTED(once=1), lambda: engine.terminate_epoch())
    engine.run([0, 1], max_epochs=2)
    assert b"_nan_guard" not in pickle.dumps(network)
