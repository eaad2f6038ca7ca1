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
    """What a softmax, if any, and ``steps`` will make of ``origin``. They run when more than the shape is asked for."""

    __slots__ = ("origin", "softmax", "steps")

    def __init__(self, origin: Voxels, steps: Sequence[Step] = (), softmax: bool = False) -> None:
        if softmax and isinstance(origin, Unsampled):
            origin = origin.finish()
        self.softmax: bool = origin.softmax if isinstance(origin, Unsampled) else softmax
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
        return getattr(self.finish(), name)

    def finish(self) -> Voxels:
        voxels = Voxels.of(self.origin.tensor().softmax(0)) if self.softmax else self.origin
        self.origin, self.steps, self.softmax = through(voxels, self.steps), [], False
        for slot in Voxels.__slots__:
            setattr(self, slot, getattr(self.origin, slot))
        return self.origin
