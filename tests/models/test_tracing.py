import random

import numpy as np
import pytest
import torch
from monai.networks import nets

from monai_ext.classification import SmallConvNet
from monai_ext.classification.task import Classification
from monai_ext.models.backends.tracing import Untraceable, traced
from monai_ext.models.networks.ensemble import Ensemble

pytestmark = pytest.mark.filterwarnings("ignore")


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.calls, self.last = function, 0, None
        self.register_buffer("total", torch.zeros(()))
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, x):
        return self.function(self, x)


class ScriptedBranch(torch.nn.Module):
    def forward(self, x):
        return x * 2 if bool(x.max() > 15) else x


class ScriptedList(torch.nn.Module):
    def forward(self, x):
        values: list[float] = x.flatten().double().tolist()
        return x * 2 if max(values) > 15 else x


class ScriptedShape(torch.nn.Module):
    def forward(self, x):
        return x * 2 if x.shape[2] > 15 else x


def caught(self, x):
    try:
        return x * int(x.max())
    except Exception:
        return x


def through_a_view(self, x):
    held = torch.zeros(2)
    held[1:] += x.max()
    return x * 2 if held.sum() > 15 else x


def counting(self, x):
    self.calls += 1
    return x * (self.calls > 10)


CALLS = []


def counting_elsewhere(self, x):
    CALLS.append(1)
    return x * (len(CALLS) > 10)


def remembering(self, x):
    self.last = x.mean() if self.last is None else self.last
    return x - self.last


def only_storing(self, x):
    self.last = x * 2
    return self.last


def caching(self, x):
    self.last = torch.ones(x.shape) if self.last is None else self.last
    return x + self.last


VALUES = {
    "bool": lambda _, x: x * 2 if x.max() > 15 else x,
    "item": lambda _, x: x * (x.max().item() > 15),
    "int": lambda _, x: x * int(x.max()),
    "float": lambda _, x: x * float(x.max()),
    "index": lambda _, x: x * (1, 2)[x.max().long()],
    "slice": lambda _, x: x[..., x.max().long() :],
    "size": lambda _, x: x.repeat(1, 1, 1, 1, x.max().long() + 1),
    "scalar": lambda _, x: torch.full((1,), x.max().round()),
    "in": lambda _, x: x * (20 in x),
    "tolist": lambda _, x: x * (max(x.flatten().tolist()) > 15),
    "numpy": lambda _, x: x * bool(x.detach().numpy().max() > 15),
    "asarray": lambda _, x: x * bool(np.asarray(x).max() > 15),
    "text": lambda _, x: x * ("nan" in str(x)),
    "equal": lambda _, x: x * torch.equal(x, x.flip(2)),
    "allclose": lambda _, x: x * torch.allclose(x, x.flip(2)),
    "is_nonzero": lambda _, x: x * torch.is_nonzero(x.max() > 15),
    "tensor": lambda _, x: x * torch.tensor(x.max() > 15),
    "list": lambda _, x: x * torch.as_tensor([x.max() > 15]),
    "Tensor": lambda _, x: x * torch.Tensor([x.max().round()]),
    "data": lambda _, x: x * (x.data.max() > 15),
    "caught": caught,
    "view": through_a_view,
}
SHAPES = {
    "nonzero": lambda _, x: x * len((x > 15).nonzero()),
    "where": lambda _, x: x * len(torch.where(x > 15)[0]),
    "unique": lambda _, x: x * len(x.round().unique()),
    "mask": lambda _, x: x * len(x[x > 15]),
    "masked_select": lambda _, x: x * len(x.masked_select(x > 15)),
    "bincount": lambda _, x: x * len(x.long().flatten().bincount()),
}
STATE = {
    "count": counting,
    "global": counting_elsewhere,
    "first": remembering,
    "sum": lambda self, x: x * (self.total.add_(x.mean()) > 15),
    "buffer": lambda self, x: x * (self.total.add_(1) > 15),
}
RANDOM = {
    "dropout": lambda _, x: torch.nn.functional.dropout(x, 1e-6),
    "generator": lambda _, x: x * (torch.rand(1, generator=torch.Generator()) < 2),
    "numpy.random": lambda _, x: x * (np.random.random() < 2),
    "random": lambda _, x: x * (random.random() < 2),
}
TRACEABLE = {
    "shape": lambda _, x: x * 2 if x.shape[2] > 2 and int(torch.tensor(x.shape).prod()) > 9 else x,
    "weight": lambda self, x: x * self.scale.item() if self.scale > 0 else x,
    "select": lambda _, x: torch.where(x.max() > 15, x * 2, x),
    "gather": lambda _, x: x.flatten()[x.flatten().argsort()[:3]],
    "fixed mask": lambda _, x: x[..., torch.arange(4) > 1],
    "stored": only_storing,
    "cached": caching,
}


def noise(size=4):
    return torch.rand((1, 1, size, size, size), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        pytest.param(function, cause, id=name)
        for cause, kind in {"reads values": VALUES, "a shape": SHAPES, "keeps state": STATE, "random": RANDOM}.items()
        for name, function in kind.items()
    ],
)
def test_a_network_with_more_than_one_path_is_refused(function, cause):
    with pytest.raises(Untraceable, match=cause):
        traced(Calling(function), noise())


@pytest.mark.parametrize("module", [ScriptedBranch, ScriptedList])
def test_scripted_modules_are_followed(module):
    with pytest.raises(Untraceable, match="reads values"):
        traced(torch.nn.Sequential(torch.jit.script(module())), noise())


@pytest.mark.parametrize(
    ("build", "size"),
    [
        *(pytest.param(lambda f=function: Calling(f), 4, id=name) for name, function in TRACEABLE.items()),
        (lambda: torch.nn.Sequential(torch.jit.script(ScriptedShape())), 4),
        (lambda: Ensemble([SmallConvNet(), SmallConvNet(pool_every_layer=True)], Classification.combine), 8),
        (lambda: nets.UNet(3, 1, 2, (2, 4), (2,), num_res_units=1, dropout=0.1), 8),
        (lambda: nets.DenseNet(3, 1, 2, init_features=4, growth_rate=2, block_config=(1, 1)), 16),
        (lambda: nets.SegResNet(init_filters=8, blocks_down=(1, 1), blocks_up=(1,)), 8),
        (lambda: nets.DynUNet(3, 1, 2, [3] * 4, [1, 2, 2, 2], [2] * 3, filters=[2] * 4, deep_supervision=True), 16),
    ],
)
def test_one_path_is_traced_and_holds_for_other_values(build, size):
    torch.manual_seed(0)
    network = build().eval()
    trace = traced(network, noise(size))
    other = noise(size).flip(2) * 40
    torch.testing.assert_close(trace(other), network(other))
