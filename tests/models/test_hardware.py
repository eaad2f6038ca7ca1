"""What can be checked of devices without a card. tests/cuda/ has the rest."""

import functools
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import torch.distributed as dist

from monai_ext import distributed
from monai_ext.classification import pack, predict, train
from monai_ext.errors import InputError
from monai_ext.models import hardware
from monai_ext.models.backends import choice
from monai_ext.models.hardware import Hardware
from tests.classification.scans_for_tests import CONFIG, probabilities

CUDNN = torch.backends.cudnn
PARTS = [CUDNN.conv, CUDNN.rnn] if hasattr(CUDNN, "conv") else []  # Their switches came with torch 2.9.


class Viewing(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.features = torch.nn.Sequential(torch.nn.Conv3d(1, 4, 3), torch.nn.Conv3d(4, 4, 3))
        self.head = torch.nn.Linear(256, 2)

    def forward(self, images):
        return self.head(self.features(images).view(len(images), -1))


def test_a_card_that_does_not_start(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(hardware, "_start", mock.Mock(side_effect=RuntimeError("the driver is too old")))
    with pytest.warns(UserWarning, match="cuda:0 does not start: the driver is too old; running on the CPU"):
        assert Hardware.choose("auto", "fp32").device.type == "cpu"
    with pytest.raises(InputError, match="the driver is too old; pass --device cpu"):
        Hardware.choose("cuda", "fp32")


def switches():
    found = [CUDNN.deterministic, CUDNN.benchmark, *(part.fp32_precision for part in PARTS)]
    try:
        return [*found, CUDNN.allow_tf32]
    except RuntimeError:
        return found


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (CUDNN, "benchmark", True),
        (CUDNN, "allow_tf32", False),
        *([(CUDNN, "fp32_precision", "tf32")] if PARTS else []),
        *((part, "fp32_precision", "ieee") for part in PARTS),
    ],
)
def test_repeatable_works_with_either_set_of_switches(request, owner, name, value):
    request.addfinalizer(functools.partial(setattr, owner, name, getattr(owner, name)))
    setattr(owner, name, value)
    before = switches()
    with Hardware(torch.device("cuda"), "fp32").repeatable():
        assert switches() == [True, False, *["ieee"] * len(PARTS), False][: len(before)]
    assert switches() == before


def test_bf16_runs_a_network_that_calls_view(tmp_path, sides, monkeypatch):
    monkeypatch.setattr(hardware, "has_bf16", lambda device: True)
    monkeypatch.setitem(sys.modules, "own_networks", SimpleNamespace(Viewing=Viewing))
    config = {**CONFIG, "network": {"_target_": "own_networks.Viewing"}}
    trained = train(sides, tmp_path / "trained", config=config, epochs=1, precision="bf16").out
    folder = pack(config, trained / "weights.safetensors", tmp_path / "m")
    exact, rough = (
        probabilities(predict(folder, sides, tmp_path / f"{name}.csv", precision=name, backend="torch", trust=True).out)
        for name in ("fp32", "bf16")
    )
    assert 0 < abs(exact - rough).max() < 2e-2


def test_a_folder_is_not_taken_for_openvino(tmp_path, monkeypatch):
    (tmp_path / "openvino").mkdir()
    monkeypatch.delitem(sys.modules, "openvino", raising=False)
    with mock.patch.object(sys, "path", [str(tmp_path)]):
        assert choice.find_spec("openvino")
        with pytest.raises(InputError, match="not installed"):
            choice.check_backend("openvino", hardware.PLAIN_CPU)


@pytest.fixture
def two_ranks(monkeypatch):
    fake = mock.create_autospec(dist)
    fake.get_world_size.return_value, fake.get_backend_config.return_value = 2, "cpu:gloo,cuda:gloo"
    fake.new_group.return_value = mock.create_autospec(dist.ProcessGroup, instance=True)
    monkeypatch.setattr(distributed, "dist", fake)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(uuid="a"))
    return fake


@pytest.mark.parametrize(("other", "has_nccl"), [("own card", True), ("same card", False), ("no card", False)])
def test_nccl_serves_only_ranks_with_their_own_cards(two_ranks, monkeypatch, other, has_nccl):
    theirs = {"own card": lambda own: (own[0], "b"), "same card": lambda own: own, "no card": lambda own: None}[other]
    monkeypatch.setattr(distributed, "gathered", lambda own: [own, theirs(own)])
    with distributed.gradient_group(torch.device("cuda")) as group:
        assert (group is not None) == has_nccl
    assert two_ranks.new_group.call_args_list == [mock.call(backend="nccl")] * has_nccl


def test_a_failure_aborts_nccl_before_it_is_cleaned_up(two_ranks, monkeypatch):
    monkeypatch.setattr(distributed, "gathered", lambda own: [own, "another"])
    two_ranks.destroy_process_group.side_effect = lambda group: group.abort.assert_called_once()
    with pytest.raises(KeyError), distributed.gradient_group(torch.device("cuda")):
        raise KeyError
    two_ranks.destroy_process_group.assert_called_once()


@pytest.mark.parametrize(("config", "device"), [("meta:nccl", "meta"), ("cuda:nccl,cpu:gloo", "cpu")])
def test_a_flag_travels_on_a_device_that_the_group_serves(two_ranks, config, device):
    two_ranks.get_backend.return_value, two_ranks.get_backend_config.return_value = "undefined", config
    two_ranks.all_reduce.side_effect = lambda flags: sys.exit(flags.device.type)
    with pytest.raises(SystemExit, match=device):
        distributed.on_any_rank(True)
