"""Means and deviations of an image on a GPU, for the steps whose code in MONAI writes into its input.

That code would need a copy of the image first. These give a new tensor in no more passes than it takes without one.
"""

from typing import Any, NamedTuple

import torch

from monai_ext.transforms._mixins.intensity import as_torch_dtype
from monai_ext.transforms.deferred.deferring import overrides
from monai_ext.transforms.deferred.volume import Volume


class Groups(NamedTuple):
    """A row of ``values`` for each channel, or one for all. With a ``mask``, only the voxels that it marks count."""

    values: torch.Tensor
    mask: torch.Tensor | None

    @classmethod
    def of(cls, transform: Any, volume: Volume) -> "Groups | None":
        """None leaves the call to the CPU's path or to MONAI."""
        voxels, dtype = volume.voxels, as_torch_dtype(transform.dtype) or volume.voxels.dtype
        if not (voxels.is_on_gpu and voxels.size and volume.rank > 0 and dtype == torch.float32):
            return None
        is_plain = voxels.dtype == torch.float32 and not (voxels.source.requires_grad or volume.is_batch)
        if not is_plain or volume.pending or overrides(transform, *transform._hooks):
            return None
        values = voxels.source.flatten(1) if transform.channel_wise else voxels.source.reshape(1, -1)
        return cls(values, values != 0 if transform.nonzero else None)

    def shifted(self, offsets: torch.Tensor) -> torch.Tensor:
        return self.values + offsets if self.mask is None else torch.addcmul(self.values, self.mask, offsets)

    def moments(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
        """A column of means and one of deviations; and the values less their means, if those had to be computed."""
        if self.mask is None:
            deviations, means = torch.std_mean(self.values, 1, correction=0, keepdim=True)
            return means, deviations, None
        counts = self.mask.sum(1, keepdim=True).clamp(min=1)
        means = self.values.sum(1, keepdim=True) / counts
        centred = self.shifted(-means)
        return means, centred.std(1, correction=0, keepdim=True) * (centred.shape[1] / counts).sqrt(), centred
