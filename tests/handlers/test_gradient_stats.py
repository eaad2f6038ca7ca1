import pytest
import torch
from ignite.engine import Engine
from torch.optim.optimizer import _global_optimizer_pre_hooks

from monai_ext.handlers import GradientStatsHandler
from tests.handlers.support import curves, read, run, steps, trainer
from tests.versions import unless_older_monai

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def norm(tensors):
    return float(torch.cat([tensor.detach().flatten() for tensor in tensors]).norm())


@pytest.mark.parametrize(("scale", "fused"), [(None, False), (1024.0, False), (1024.0, True)])
def test_norms_and_histograms_are_those_that_the_optimizer_meets(tmp_path, scale, fused):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(network.parameters(), 0.1, fused=fused)
    scaler, expected, extremes = torch.amp.GradScaler("cpu", scale or 1.0, enabled=bool(scale)), {}, []

    def step(engine, batch):
        loss = network(batch).square().mean()
        weights = list(network.parameters())
        gradients = torch.autograd.grad(loss, weights, retain_graph=True)
        if engine.state.iteration in (1, 3):
            extremes.append(float(gradients[0].max()))
            for kind, tensors in (("gradient", gradients), ("weight", weights)):
                for layer, part in (("", tensors), ("/0", tensors[:2]), ("/2", tensors[2:])):
                    point = (engine.state.iteration, pytest.approx(norm(part), rel=1e-5))
                    expected.setdefault(f"{kind}_norm{layer}", []).append(point)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    engine = Engine(step)
    GradientStatsHandler(network, log_dir=tmp_path, interval=2).attach(engine)
    engine.run(torch.randn(4, 5, 3))
    assert curves(tmp_path) == expected
    histograms = [event.histogram_value for event in read(tmp_path).Histograms("gradients/0.weight")]
    assert (histograms[-1].num, histograms[-1].max) == (12, pytest.approx(extremes[-1]))
    assert not _global_optimizer_pre_hooks


@unless_older_monai("does not accumulate gradients")
def test_a_monai_trainer_needs_no_network_and_accumulation_delays_the_look(tmp_path):
    handler = GradientStatsHandler(log_dir=tmp_path, interval=1, histograms=False)
    trainer("classification", [handler], accumulation_steps=2).run()
    assert steps(tmp_path) == {f"{kind}_norm{layer}": [2, 4] for kind in ("weight", "gradient") for layer in ("", "/1")}
    assert read(tmp_path).Tags()["histograms"] == []


def test_a_plain_engine_with_no_network_costs_one_warning(tmp_path):
    with pytest.warns(UserWarning, match="names no network; pass it to GradientStatsHandler") as caught:
        run([GradientStatsHandler(log_dir=tmp_path)])
    assert len(caught) == 1
