"""Intensity scaling for channels of different kinds."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform

from monai_ext.errors import InputError
from monai_ext.registry.components import register
from monai_ext.wording import counted


@register
class ScaleChannelsd(MapTransform):
    """Scale each channel by its own window, or standardise it, as for PET beside CT.

    Args:
        keys: the images, channel first.
        windows: for each channel, the two intensities that become 0 and 1, beyond which it is clipped; or None to
            give it a mean of 0 and a standard deviation of 1.
        allow_missing_keys: pass over keys that the data lacks.

    Example:
        >>> import torch
        >>> ct_and_pet = torch.tensor([[-2000.0, 0.0], [2.0, 30.0]])
        >>> ScaleChannelsd("image", windows=[(-1000, 1000), None])({"image": ct_and_pet})["image"].tolist()
        [[0.0, 0.5], [-1.0, 1.0]]
    """

    def __init__(
        self, keys: KeysCollection, windows: Sequence[Sequence[float] | None], allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        if any(window is not None and (len(window) != 2 or window[0] >= window[1]) for window in windows):
            raise InputError(f"ScaleChannelsd: each of the windows is null or [low, high], not {windows}")
        self.windows = windows

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result[key] = image = torch.as_tensor(result[key]).to(torch.float32, copy=True)
            if len(image) != len(self.windows):
                raise InputError(f"it has {counted(len(image), 'channel')}, and the model takes {len(self.windows)}")
            for channel, window in zip(image.as_subclass(torch.Tensor), self.windows, strict=True):
                if window is None:
                    spread = channel.std(correction=0).item()
                    channel.sub_(channel.mean()).div_(spread or 1)
                else:
                    channel.sub_(window[0]).div_(window[1] - window[0]).clamp_(0, 1)
        return result
