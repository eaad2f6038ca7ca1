"""A dict transform that was written for several keys, on the channels of one."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform, RandomizableTrait

from monai_ext.errors import InputError
from monai_ext.registry import register
from monai_ext.wording import counted


@register
class OnChannelsd(MapTransform):
    """Give each channel of an image a key of its own, run a dict transform on those, and join them again.

    The image keeps its affine and history, so the transform may change values but must not move voxels.

    Args:
        keys: the images.
        names: a key for each channel.
        transform: a dict transform that is not random.
        result: the key in which the transform leaves the new image, if it makes one of the channels.
        allow_missing_keys: skip a key that is missing.

    Example:
        >>> import torch
        >>> from monai_ext.transforms import ShiftIntensityd
        >>> brighter = OnChannelsd("image", ["ct", "pet"], ShiftIntensityd("pet", offset=5))
        >>> brighter({"image": torch.zeros(2, 1, 1, 1)})["image"].flatten().tolist()
        [0.0, 5.0]
    """

    def __init__(
        self,
        keys: KeysCollection,
        names: Sequence[str],
        transform: Callable[[dict[str, Any]], Mapping[str, Any]],
        result: str | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        if isinstance(transform, RandomizableTrait):
            raise InputError(f"OnChannelsd takes no random transform, such as {type(transform).__name__}")
        self.channels, self.transform, self.result = list(names), transform, result

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self._transformed(data[key]) for key in self.key_iterator(data)}}

    def _transformed(self, given: Any) -> MetaTensor:
        image = given if isinstance(given, MetaTensor) else MetaTensor(given)
        if len(image) != len(self.channels):
            raise InputError(f"the image has {counted(len(image), 'channel')}, and needs {', '.join(self.channels)}")
        apart: dict[str, Any] = {}
        for name, voxels in zip(self.channels, image.as_tensor().split(1), strict=True):
            apart[name] = MetaTensor(voxels.clone(), meta=dict(image.meta))
            apart[f"{name}_meta_dict"] = apart[name].meta
        done = self.transform(apart)
        parts = [done[name] for name in ([self.result] if self.result else self.channels)]
        for part in parts:
            affine = getattr(part, "affine", image.affine)
            is_new = bool(self.result) and torch.equal(affine, torch.eye(len(affine), dtype=affine.dtype))
            if tuple(part.shape[1:]) != tuple(image.shape[1:]) or not (is_new or torch.allclose(affine, image.affine)):
                raise InputError(f"{type(self.transform).__name__} moves voxels, which OnChannelsd cannot record")
        joined = torch.cat([torch.as_tensor(part).as_subclass(torch.Tensor) for part in parts])
        return MetaTensor(joined, meta=dict(image.meta), applied_operations=list(image.applied_operations))
