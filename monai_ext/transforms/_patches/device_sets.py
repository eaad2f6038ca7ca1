"""The voxels of each class of a label on a GPU. Their indices stay there, and only those that are drawn are read."""

import numpy as np
import torch

from monai_ext.transforms.deferred.voxels import Voxels, indexable


class DeviceSet:
    """Stands for a sorted list of flat indices, as a `VoxelSet` does."""

    def __init__(self, mask: torch.Tensor, most: int | None = None) -> None:
        self._indices = mask.reshape(-1).nonzero()[:, 0]
        if most and len(self) > most:
            self._indices = self._indices[np.linspace(0, len(self) - 1, most).round().astype(np.int64)]

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, position: int) -> int:
        return int(self._indices[position])


def foreground_and_background(label: Voxels, image: Voxels | None, threshold: float) -> tuple[DeviceSet, DeviceSet]:
    values = _values(label)
    foreground = _any(values[min(len(values) - 1, 1) :].bool())
    background = ~foreground if image is None else _above(image, threshold, values.device) > foreground
    return DeviceSet(foreground), DeviceSet(background)


def classes(label: Voxels, count: int, image: Voxels | None, threshold: float, most: int | None) -> list[DeviceSet]:
    values = _values(label)
    valid = None if image is None else _above(image, threshold, values.device)
    # torch would wrap a class beyond a narrow label's range around.
    values = values.int() if values.itemsize == 1 and len(values) == 1 and count > 128 else values
    masks = (values[kind].bool() if len(values) > 1 else values[0] == kind for kind in range(count))
    return [DeviceSet(mask if valid is None else mask & valid, most) for mask in masks]


def _values(voxels: Voxels) -> torch.Tensor:
    return indexable(voxels.tensor() if voxels.is_array else voxels.source.detach())


def _above(image: Voxels, threshold: float, device: torch.device) -> torch.Tensor:
    return _any(_values(image) > float(threshold)).to(device)


def _any(channels: torch.Tensor) -> torch.Tensor:
    return channels[0] if len(channels) == 1 else channels.any(dim=0)
