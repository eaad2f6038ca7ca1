"""Run MONAI's own code for a box step without letting it read or copy a voxel.

It is given each image as an outline: the same grid, metadata and history, but no channel. It moves the boxes and writes
the history as ever, and the voxels then follow as a view.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.data import get_track_meta

from monai_ext.transforms.deferred.deferring import DataDict, Deferring
from monai_ext.transforms.deferred.randomness import drawing
from monai_ext.transforms.deferred.volume import Volume, as_volume
from monai_ext.transforms.deferred.voxels import Voxels


def outline(volume: Volume) -> Any:
    return volume.but(Voxels.fresh(np.empty((0, *volume.shape), np.float32))).wrapped()


def is_plain(volume: Volume | None) -> bool:
    return bool(volume and volume.is_image and volume.voxels.is_array and not volume.pending)


class OnOutlines(Deferring):
    """Put this before the MONAI class among the bases. One that has ``image_keys`` also writes `_moved`."""

    def _moved(self, voxels: Voxels, shape: tuple[int, ...], index: int) -> Voxels:
        """What the latest draw makes of an image, in the sample with this index. The result has ``shape``."""
        raise NotImplementedError

    def _reads(self) -> tuple[Hashable, ...]:
        """The keys whose values MONAI's code needs."""
        return getattr(self, "label_keys", ())

    def _defer(self, data: Mapping[Hashable, Any]) -> Any:
        moving, read = getattr(self, "image_keys", ()), self._reads()
        volumes = {
            key: volume
            for key, value in data.items()
            if key not in read and (key in moving or not isinstance(value, np.ndarray))
            if (volume := as_volume(value)) and is_plain(volume)
        }
        with drawing(self):
            if not (get_track_meta() and all(key in volumes and volumes[key].has_meta for key in moving)):
                return self._by_monai(dict(data))
            outlines = {key: outline(volume) for key, volume in volumes.items()}
            result = self._by_monai({**data, **outlines})
            for index, sample in enumerate(result if isinstance(result, list) else [result]):
                sample |= self._filled(sample, volumes, index, shared=isinstance(result, list))
        return result

    def _filled(self, sample: DataDict, volumes: Mapping[Hashable, Volume], index: int, shared: bool) -> DataDict:
        """Each image in place of its outline, unless the step has put something else under that key."""
        images: DataDict = {}
        for key, volume in volumes.items():
            if key in getattr(self, "image_keys", ()):
                moved = Volume(sample[key])
                images[key] = moved.but(self._moved(volume.voxels, moved.shape, index))
            elif key in sample and len(sample[key]) == 0:
                images[key] = volume.but(volume.voxels.guarded()) if shared else volume
        return images
