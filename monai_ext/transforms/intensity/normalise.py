"""Bring the values to a mean of 0 and a standard deviation of 1."""

from typing import Any

import numpy as np
import torch
from monai import transforms as monai

from monai_ext._monai.transforms import NORMALISING_HOOKS
from monai_ext._monai.versions import NORMALISING_INVERTS
from monai_ext.kernels.copying import Code, Operation
from monai_ext.transforms._mixins.intensity import IntensityTransform, PerKey, are_numbers, runs
from monai_ext.transforms.deferred.deferring import Options
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.intensity.device_statistics import Groups
from monai_ext.transforms.intensity.statistics import moments


def _filled(given: list[Any], found: torch.Tensor) -> list[Any]:
    return [own if value is None else value for value, own in zip(given, found[:, 0].tolist(), strict=True)]


class NormalizeIntensity(IntensityTransform, monai.NormalizeIntensity):
    """Subtract the mean and divide by the standard deviation, or use the numbers given.

    >>> NormalizeIntensity(nonzero=True, channel_wise=True)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _converts = _writes = True
    _hooks = NORMALISING_HOOKS

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        if groups := Groups.of(self, volume):
            return self._on_gpu(volume, groups)
        voxels = self._readable(volume)
        if voxels is None or volume.pending:
            return None
        count = voxels.shape[0] if self.channel_wise else 1
        subs, divs = self._given(self.subtrahend, count), self._given(self.divisor, count)
        if subs is None or divs is None or (self.nonzero and self.subtrahend is not None):
            return None
        details: dict[str, Any] = {"channel_wise": self.channel_wise, "nonzero": self.nonzero}
        if self.nonzero or None in subs or None in divs:
            voxels, found = moments(voxels, self.channel_wise, self.nonzero)
            subs = [group.mean if sub is None else sub for sub, group in zip(subs, found, strict=True)]
            divs = [group.deviation if div is None else div for div, group in zip(divs, found, strict=True)]
            if self.nonzero:  # The inverse must tell the voxels that became 0 from those that were.
                details["zeroed_idx"] = [torch.from_numpy(group.at_mean) for group in found]
        divs = [div or 1.0 for div in divs]
        sub, div = np.squeeze(subs), np.squeeze(divs)
        if self.nonzero:
            voxels = voxels.then(Operation(Code.STANDARDISE_NONZERO, sub, div))
        else:
            voxels = voxels.then(Operation(Code.ADD, -sub), Operation(Code.DIVIDE, div))
        volume = volume.tracked(voxels)
        return volume.recorded(self, {"sub": subs, "div": divs} | details) if NORMALISING_INVERTS else volume

    def _on_gpu(self, volume: Volume, groups: Groups) -> Volume | None:
        subs, divs = (self._given(value, len(groups.values)) for value in (self.subtrahend, self.divisor))
        if subs is None or divs is None:
            return None
        centred = None
        if None in subs or None in divs:
            means, deviations, centred = groups.moments()
            if not deviations.isfinite().all():
                return None
            centred = centred if set(subs) == {None} else None
            subs, divs = _filled(subs, means), _filled(divs, deviations)
        divs = [div or 1.0 for div in divs]
        sub, div = torch.tensor([subs, divs], dtype=torch.float32, device=groups.values.device)[..., None]
        values = (groups.shifted(-sub) if centred is None else centred).div_(div)
        volume = volume.tracked(Voxels.of(values.reshape(volume.voxels.shape)))
        if not (NORMALISING_INVERTS and volume.has_meta):
            return volume
        details = {"sub": subs, "div": divs, "channel_wise": self.channel_wise, "nonzero": self.nonzero}
        if groups.mask is not None:
            details["zeroed_idx"] = [row.nonzero()[:, 0].cpu() for row in groups.mask & (values == 0)]
        return volume.recorded(self, details)

    def _given(self, value: Any, count: int) -> list[Any] | None:
        """A number or None for each group of voxels; or None for an array, or a list of the wrong length."""
        if value is None:
            return [None] * count
        values = list(value) if self.channel_wise and np.ndim(value) == 1 else [value]
        return values if len(values) == count and are_numbers(*values) and np.ndim(value) == self.channel_wise else None


@runs("normalizer", NormalizeIntensity)
class NormalizeIntensityd(PerKey, monai.NormalizeIntensityd): ...
