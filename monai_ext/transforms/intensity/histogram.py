"""A random monotonic curve over the values."""

import numpy as np
from monai import transforms as monai

from monai_ext.kernels.tables import map_segments
from monai_ext.transforms._mixins.intensity import RandomIntensityTransform, RandomPerKey, runs
from monai_ext.transforms.deferred.deferring import Options
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.intensity.statistics import extremes


class RandHistogramShift(RandomIntensityTransform, monai.RandHistogramShift):
    """Map the values through a rising curve of random straight segments, with probability ``prob``.

    >>> RandHistogramShift(num_control_points=10, prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _hooks = ("interp",)

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        low, high = extremes(values := voxels.copy(), False)
        with np.errstate(all="ignore"):
            points = np.array([self.reference_control_points, self.floating_control_points], np.float32)
            before, after = points * (high - low) + low
            slopes = np.append(np.diff(after) / np.diff(before), np.float32(0))  # It is level beyond the last point.
            offsets = after - slopes * before
        if not np.isfinite(offsets).all():
            return None
        map_segments(values.reshape(-1), before, slopes, offsets)
        return Voxels.fresh(values)


@runs("shifter", RandHistogramShift)
class RandHistogramShiftd(RandomPerKey, monai.RandHistogramShiftd): ...
