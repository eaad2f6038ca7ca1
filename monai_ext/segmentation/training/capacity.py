"""How large a patch, how wide a network and how many steps a device can afford.

This goes by nominal speeds and not by a clock, so that a run on the same machine makes the same choices.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from monai_ext import distributed
from monai_ext.jobs.threads import usable_cores
from monai_ext.models.hardware import Hardware

DEFAULT_MINUTES = 20
PATCHES = 2
"""In each process's batch. With fewer, batch norm would see one scan at a time."""

# Patch voxels a second, through a step of the narrowest network. A CPU's are for one core.
_CPU_SPEEDS = {"bf16": 1.1e6, "AVX512": 0.6e6}
_OTHER_CPU_SPEED = 0.35e6
_GPU_SPEEDS = {"bf16": 60e6, "fp32": 15e6}
_CORE_EXPONENT = 0.85
_STEPS_WANTED = 4000
_PATCH_VOXELS = (32**3, 128**3)
_BYTES_PER_VOXEL, _BYTES_PER_CLASS = 4000, 40  # Of a card's memory, with room to spare.
_COSTS = {16: 1.0, 24: 1.8, 32: 2.8}  # By the finest level's channels.
_NNUNET_COST = 12.0  # With a plain encoder of 32 channels.


class Capacity(NamedTuple):
    work: float
    """The patch voxels that one process could take through the narrowest network."""
    most_voxels: int

    @classmethod
    def of(cls, hardware: Hardware, minutes: float, classes: int) -> "Capacity":
        most = _PATCH_VOXELS[1]
        if hardware.device.type == "cuda":
            memory = torch.cuda.get_device_properties(hardware.device).total_memory
            speed = _GPU_SPEEDS[hardware.precision]
            most = min(most, memory // (PATCHES * (_BYTES_PER_VOXEL + _BYTES_PER_CLASS * classes)))
        else:
            kind = "bf16" if hardware.precision == "bf16" else torch.backends.cpu.get_cpu_capability()
            speed = _CPU_SPEEDS.get(kind, _OTHER_CPU_SPEED) * usable_cores() ** _CORE_EXPONENT
        return min(distributed.gathered(cls(60 * minutes * speed, most)))

    @property
    def patch_voxels(self) -> int:
        """Time goes first into enough steps, and then into the patch and the network alike."""
        affordable = self.work / (PATCHES * _STEPS_WANTED)
        if affordable > (plenty := 2 * _PATCH_VOXELS[0]):
            affordable = plenty * (affordable / plenty) ** 0.6
        return int(min(max(affordable, _PATCH_VOXELS[0]), self.most_voxels))

    def width(self, patch_voxels: int) -> int:
        fitting = (width for width in _COSTS if self.steps(patch_voxels, width) >= 2 * _STEPS_WANTED)
        return max(fitting, default=min(_COSTS))

    def steps(self, patch_voxels: int, width: int) -> int:
        """A small patch costs more than its voxels, since a step has its overheads."""
        return math.ceil(self.work / (PATCHES * max(patch_voxels, _PATCH_VOXELS[0]) * _COSTS[width]))

    def nnunet_steps(self, patch_voxels: int, network: Mapping[str, Any]) -> int:
        width = max(network.get("channels", [32])[0], 16) / 32
        cost = _NNUNET_COST * width**1.5 * (1.5 if network.get("residual") else 1)
        return math.ceil(self.steps(patch_voxels, min(_COSTS)) / cost)
