"""Several processes that each take a share of every batch, and so all make the same step."""

from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from monai_ext.distributed import rank, world_size

T = TypeVar("T")


class DataParallel:
    """With one process it changes nothing. ``network`` is what a training step must call."""

    def __init__(self, network: torch.nn.Module, group: Any) -> None:
        self._group = group
        self._plain = self.network = network
        if world_size() > 1:
            self.network = DistributedDataParallel(network, process_group=group, find_unused_parameters=True)

    def share_of(self, batch: list[T]) -> list[T]:
        """A process with an empty share must still join the all-reduce, so it takes scans whose loss weighs 0."""
        return batch[rank() :: world_size()] or batch[:2]

    def backward(self, loss: torch.Tensor, batch_size: int) -> torch.Tensor:
        """From the mean loss of this process's share, find the gradient of the whole batch's, and return that loss."""
        if world_size() == 1:
            loss.backward()
            return loss.detach()
        part = loss * (len(range(rank(), batch_size, world_size())) / batch_size)
        (part * world_size()).backward()  # The gradients are averaged.
        whole = part.detach().to(next(self._plain.parameters()).device, copy=True)
        dist.all_reduce(whole, group=self._group)
        return whole

    def align_buffers(self) -> None:
        """Take the first process's running statistics, so that all validate the network that is saved."""
        if world_size() > 1:
            for buffer in self._plain.buffers():
                dist.broadcast(buffer, 0, group=self._group)
