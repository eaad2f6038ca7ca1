"""This process's place among the processes of a run."""

import torch.distributed as dist

_AVAILABLE = dist.is_available()


def rank() -> int:
    return dist.get_rank() if _AVAILABLE and dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if _AVAILABLE and dist.is_initialized() else 1
