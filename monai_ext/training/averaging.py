"""The mean of a network's weights over several epochs (Izmailov et al., 2018), which overfits less than the last's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_BATCH_NORMS = (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d, torch.nn.BatchNorm3d)


@torch.no_grad()
def add_to_mean(mean: dict[str, Any] | None, network: torch.nn.Module) -> dict[str, Any]:
    """Return the running mean with one more term, as plain data."""
    count = mean["count"] + 1 if mean else 1
    weights = {name: weight.to("cpu", copy=True) for name, weight in network.named_parameters()}
    if mean:
        weights = {name: mean["weights"][name].lerp(weight, 1 / count) for name, weight in weights.items()}
    return {"count": count, "weights": weights}


@contextmanager
def gathering_statistics(network: torch.nn.Module) -> Iterator[None]:
    """Within it, batch norm forgets its statistics, which were of other weights, and averages those that it sees."""
    network.eval()
    momenta = {module: module.momentum for module in network.modules() if isinstance(module, _BATCH_NORMS)}
    for module in momenta:
        module.train().reset_running_stats()
        module.momentum = None
    with torch.no_grad():
        yield
    for module, momentum in momenta.items():
        module.momentum = momentum
