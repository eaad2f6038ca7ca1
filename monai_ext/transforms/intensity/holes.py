"""Blank out or shuffle small boxes at random places."""

from typing import Any

import torch
from monai import transforms as monai

from monai_ext._monai.transforms import HOLE_HOOKS, change_holes
from monai_ext.transforms._mixins.intensity import RandomIntensityTransform, RandomPerKey, runs
from monai_ext.transforms.deferred.deferring import Options, for_randomize, overrides
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.guarded import checks_pairs


class _Holes(RandomIntensityTransform):
    """MONAI's own code fills the holes, in the one copy that any waiting operations need anyway."""

    _writes = True

    def _draw(self, image: Any, options: Options) -> None:
        self.randomize(for_randomize(self, image).shape[1:])

    def _needs_floats(self, voxels: Voxels, options: Options) -> bool:
        return False

    def _result_dtype(self, dtype: torch.dtype) -> torch.dtype:
        return dtype

    def _readable(self, volume: Volume) -> Voxels | None:
        return volume.voxels if volume.voxels.is_array and not overrides(self, *HOLE_HOOKS) else None

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        return Voxels.fresh(change_holes(self, voxels.copy()))


class RandCoarseDropout(_Holes, monai.RandCoarseDropout):
    """Fill random boxes, or all but those, with ``fill_value`` or with noise, with probability ``prob``.

    >>> RandCoarseDropout(holes=4, spatial_size=8, fill_value=0, prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


@checks_pairs("")
@runs("dropper", RandCoarseDropout)
class RandCoarseDropoutd(RandomPerKey, monai.RandCoarseDropoutd): ...


class RandCoarseShuffle(_Holes, monai.RandCoarseShuffle):
    """Shuffle the voxels within random boxes, with probability ``prob``.

    >>> RandCoarseShuffle(holes=4, spatial_size=8, prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


@checks_pairs("")
@runs("shuffle", RandCoarseShuffle)
class RandCoarseShuffled(RandomPerKey, monai.RandCoarseShuffled): ...
