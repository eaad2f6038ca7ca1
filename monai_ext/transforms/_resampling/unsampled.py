"""Voxels on their way back through a pipeline. An argmax that follows need not resample every class."""

from collections.abc import Sequence
from typing import Any

import torch

from monai_ext.transforms._resampling.resolve import run_step
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.deferring import in_full_precision
from monai_ext.transforms.deferred.voxels import Voxels


@in_full_precision
def through(voxels: Voxels, steps: Sequence[Step]) -> Voxels:
    """Run the steps one by one."""
    for step in steps:
        voxels = run_step(voxels, step)
    return voxels


class Unsampled(Voxels):
    """What ``steps`` will make of ``origin``. They run when anything but the shape is first asked for."""

    __slots__ = ("origin", "steps")

    def __init__(self, origin: Voxels, steps: Sequence[Step]) -> None:
        self.origin: Voxels = origin.origin if isinstance(origin, Unsampled) else origin
        self.steps: list[Step] = [*origin.steps, *steps] if isinstance(origin, Unsampled) else [*steps]
        if self.origin.dtype == torch.float32:  # No step changes that.
            self.dtype = torch.float32

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.origin.shape[0], *self.steps[-1].shape) if self.steps else self.origin.shape

    def __getattr__(self, name: str) -> Any:
        """Python calls this for a slot that has not been filled."""
        if name not in Voxels.__slots__:
            raise AttributeError(name)
        self.origin, self.steps = through(self.origin, self.steps), []
        for slot in Voxels.__slots__:
            setattr(self, slot, getattr(self.origin, slot))
        return getattr(self.origin, name)
