"""Make a scan look as if it had been taken on a coarser grid."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from monai import transforms as monai

from monai_ext._monai.draws import is_hit
from monai_ext._monai.versions import LOW_RESOLUTION_ALIGNS_BOTH_WAYS
from monai_ext.kernels.taps import Taps
from monai_ext.registry import register
from monai_ext.transforms._mixins.array_form import Options
from monai_ext.transforms._mixins.planned import Sample
from monai_ext.transforms._mixins.valued import RandomPerKey, RandomValued, runs, skipped
from monai_ext.transforms._resampling.sampling import sample_taps
from monai_ext.transforms._steps.resizing import resize_taps
from monai_ext.transforms.deferred.deferring import recast
from monai_ext.transforms.deferred.randomness import drawing
from monai_ext.transforms.deferred.voxels import Voxels

_SMOOTH_MODES = {2: ("bilinear", "bicubic"), 3: ("trilinear",)}
_PLAIN_MODES = ("nearest", "nearest-exact", "area")


@register
class RandSimulateLowResolution(RandomValued, monai.RandSimulateLowResolution):
    """Shrink by a factor drawn from ``zoom_range`` and enlarge again, with probability ``prob``.

    >>> RandSimulateLowResolution(prob=0.5, zoom_range=(0.5, 1.0))(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _converts = True

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        shape, modes = voxels.shape[1:], (str(self.downsample_mode), str(self.upsample_mode))
        if len(shape) not in _SMOOTH_MODES or not set(modes) <= {*_PLAIN_MODES, *_SMOOTH_MODES[len(shape)]}:
            return None
        coarse = [max(round(size * self.zoom_factor), 1) for size in shape]
        down = self._taps(shape, coarse, modes[0], LOW_RESOLUTION_ALIGNS_BOTH_WAYS)
        up = self._taps(coarse, shape, modes[1], True)
        if not modes[0].startswith("nearest"):
            return sample_taps(sample_taps(voxels, down), up)
        through = [second._replace(voxel=first.voxel[0][second.voxel]) for first, second in zip(down, up, strict=True)]
        return sample_taps(voxels, through)

    def _taps(self, sizes: Sequence[int], counts: Sequence[int], mode: str, may_align: bool) -> list[Taps]:
        keeps_corners = may_align and bool(self.align_corners) and mode not in _PLAIN_MODES
        return [resize_taps(size, count, mode, keeps_corners) for size, count in zip(sizes, counts, strict=True)]

    def _run(self, name: str, key: Hashable, image: Any, options: Options) -> Any:
        return super()._run(name, key, image, options) if is_hit(self) else image


@runs("sim_lowres_tfm", RandSimulateLowResolution)
class RandSimulateLowResolutiond(RandomPerKey, monai.RandSimulateLowResolutiond):
    """Shrink by a factor drawn from ``zoom_range`` and enlarge again, with probability ``prob``.

    >>> RandSimulateLowResolutiond("image", prob=0.5, zoom_range=(0.5, 1.0))(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _each(self, inner: Any, sample: Sample, **shared: Any) -> Sample:
        """MONAI draws a factor for each key, and makes float32 of what it skips."""
        keys = list(self.key_iterator(sample))
        with drawing(self):
            if keys:
                self.randomize(None)
            if not (is_hit(self) and keys):
                return sample | {key: skipped(sample[key], torch.float32) for key in keys}
            drawn = {}
            for key in keys:
                inner.randomize()
                drawn[key] = recast(inner)
        name = type(self).__name__
        return sample | {key: drawn[key]._run(name, key, sample[key], {"randomize": False}) for key in keys}
