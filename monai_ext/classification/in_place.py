"""``ScaleIntensityd`` on a scan that nobody else holds. MONAI's four copies of a head cost more than reading it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Lambdad, ScaleIntensityd


class ScaleIntensityInPlace(ScaleIntensityd):
    """Gives the same bits as its parent with the default arguments."""

    def __call__(self, data: Any) -> Any:
        image = data.get("image") if len(data) == 1 else None
        if isinstance(image, MetaTensor) and image.dtype == torch.float32 and image.numel() and image.is_contiguous():
            voxels = image.as_tensor()
            low, high = voxels.aminmax()
            if low < high:
                voxels.sub_(low).div_(high - low)
                return dict(data)
        return super().__call__(data)


def scaling_in_place(steps: Sequence[Any]) -> list[Any]:
    """Replace each plain ``ScaleIntensityd`` up to the first of the user's own steps, which might keep its output."""
    replaced = list(steps)
    for index, step in enumerate(steps):
        if not type(step).__module__.startswith("monai") or isinstance(step, Lambdad) or hasattr(step, "transforms"):
            break
        if type(step) is ScaleIntensityd and step.keys == ("image",):
            scaler = step.scaler
            if (scaler.minv, scaler.maxv, scaler.channel_wise, scaler.dtype) == (0, 1, False, np.float32):
                replaced[index] = ScaleIntensityInPlace("image")
    return replaced
