"""Find the network that an engine trains."""

import torch
from ignite.engine import Engine
from torch.nn import DataParallel, Module
from torch.nn.parallel import DistributedDataParallel

from monai_ext.errors import InputError


def checked_network(network: Module | None) -> Module | None:
    if network is not None and not isinstance(network, Module):
        raise InputError(f"network must be a torch.nn.Module, not a {type(network).__name__}")
    return network


def network_of(engine: Engine, given: Module | None) -> Module | None:
    """Call this while the engine runs: MONAI's engines attach their handlers before they set ``network``."""
    return getattr(engine, "network", None) if given is None else given


def unwrapped(network: Module) -> Module:
    """Take off the wrappers for parallel training and compilation, which also prefix each layer's name."""
    if isinstance(network, DataParallel | DistributedDataParallel):
        return unwrapped(network.module)
    compiled = getattr(network, "_orig_mod", None)
    return network if compiled is None else unwrapped(compiled)


def dense_values(gradient: torch.Tensor) -> torch.Tensor:
    return gradient.coalesce().values() if gradient.is_sparse else gradient
