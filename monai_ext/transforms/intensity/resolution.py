"""Make a scan look as if it had been taken on a coarser grid."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from monai import transforms as monai

from monai_ext._monai.draws import is_hit
from monai_ext._monai.versions import LOW_RESOLUTION_ALIGNS_BOTH_WAYS
from monai_ext.kernels.taps import Taps
from monai_ext.transforms._mixins.intensity import RandomIntensityTransform, RandomPerKey, runs, skipped
from monai_ext.transforms._mixins.subclassing import extended
from monai_ext.transforms._resampling.sampling import sample_taps
from monai_ext.transforms._steps.resizing import resize_taps
from monai_ext.transforms.deferred.deferring import DataDict, Options, recast
from monai_ext.transforms.deferred.randomness import drawing
from monai_ext.transforms.deferred.volume import as_volume
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.label_maps import array_is_mask, check_float32_holds, is_label_map

_SMOOTH_MODES = {2: ("bilinear", "bicubic"), 3: ("trilinear",)}
_PLAIN_MODES = ("nearest", "nearest-exact", "area")


def _note_default_modes(transform: Any, given: dict[str, Any]) -> None:
    transform._default_mode = [name for name in ("downsample_mode", "upsample_mode") if name not in given]


def _choose_modes(drawn: Any, name: str, key: Hashable, image: Any, default_modes: list[str] | None) -> None:
    """Have this copy of the transform sample a label map by nearest, as far as it was given no modes."""
    if volume := as_volume(image):
        check_float32_holds(name, key, volume)
        if default_modes and is_label_map(key, volume.voxels):
            vars(drawn).update(dict.fromkeys(default_modes, "nearest-exact"))
            drawn.align_corners = None if "upsample_mode" in default_modes else drawn.align_corners


class RandSimulateLowResolution(RandomIntensityTransform, monai.RandSimulateLowResolution):
    """Shrink by a factor drawn from ``zoom_range`` and enlarge again, with probability ``prob``.

    >>> RandSimulateLowResolution(prob=0.5, zoom_range=(0.5, 1.0))(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _converts = True
    _default_mode: list[str] | None = None
    __init__ = extended(monai.RandSimulateLowResolution.__init__, _note_default_modes)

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
        if array_is_mask.get():
            _choose_modes(self, name, "mask", image, self._default_mode)
        return super()._run(name, key, image, options) if is_hit(self) else skipped(image, self._result_dtype)


@runs("sim_lowres_tfm", RandSimulateLowResolution)
class RandSimulateLowResolutiond(RandomPerKey, monai.RandSimulateLowResolutiond):
    _default_mode: list[str] | None
    __init__ = extended(monai.RandSimulateLowResolutiond.__init__, _note_default_modes)

    def _each(self, inner: Any, sample: DataDict, **shared: Any) -> DataDict:
        """MONAI draws a factor for each key, and makes float32 of what it skips."""
        keys, name = list(self.key_iterator(sample)), type(self).__name__
        with drawing(self):
            if keys:
                self.randomize(None)
            if not (is_hit(self) and keys):
                return sample | {key: _skipped(name, key, sample[key]) for key in keys}
            drawn = {}
            for key in keys:
                inner.randomize()
                drawn[key] = recast(inner)
        for key in keys:
            _choose_modes(drawn[key], name, key, sample[key], self._default_mode)
        return sample | {key: drawn[key]._run(name, key, sample[key], {"randomize": False}) for key in keys}


def _skipped(name: str, key: Hashable, image: Any) -> Any:
    result = skipped(image, lambda _: torch.float32)
    if result is not image and (volume := as_volume(image)):
        check_float32_holds(name, key, volume)
    return result
