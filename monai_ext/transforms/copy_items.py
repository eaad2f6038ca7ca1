"""Give a key's value further names, with no copy until a step changes or hands out one of them."""

from collections.abc import Hashable, Mapping
from typing import Any

from monai import transforms as monai

from monai_ext.transforms.deferred.deferring import Deferring
from monai_ext.transforms.deferred.volume import Unsampled, Volume, finished


class CopyItemsd(Deferring, monai.CopyItemsd):
    """Copy each of ``keys`` ``times`` times, under ``names``.

    >>> CopyItemsd("image", names="target")(sample)["target"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _defer(self, data: Mapping[Hashable, Any]) -> Any:
        sample = dict(data)
        for key in self.key_iterator(data):
            value = sample[key]
            if type(value) is Volume and not value.voxels.is_borrowed:
                sample[key] = _Original(value)
            elif type(value) in (Volume, Unsampled):  # Other code may yet write to its voxels.
                sample[key] = finished(value)
        copies = monai.CopyItemsd.__call__(self, sample)
        return {key: value.guarded() if type(value) is _Original else value for key, value in copies.items()}


class _Original:
    """Stands for a volume while MONAI's code names the copies."""

    def __init__(self, volume: Volume) -> None:
        self.volume = volume

    def __deepcopy__(self, memo: Any) -> "_Original":
        return self

    def guarded(self) -> Volume:
        return self.volume.but(self.volume.voxels.guarded())
