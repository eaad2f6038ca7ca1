"""Label maps as layers of a volume record, voxel for voxel."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from monai_ext.errors import InputError
from monai_ext.visualize.geometry.space import Volume
from monai_ext.visualize.inputs.classes import ClassNames, class_name, class_numbers, renumbered
from monai_ext.visualize.record.format import PackedLayer
from monai_ext.visualize.record.levels import packed
from monai_ext.visualize.render.palette import PALETTE, palette_indices

_MOST_CLASSES = 2**16


def packed_classes(maps: Mapping[str, Volume], names: ClassNames) -> tuple[list[dict[str, Any]], list[PackedLayer]]:
    """Return one table of the classes in all the maps, with 0 first, and for each role its voxels' rows in it."""
    numbers = class_numbers(volume.values for volume in maps.values())
    if len(numbers) > _MOST_CLASSES:
        raise InputError(f"a volume can hold {_MOST_CLASSES:,} classes, not {len(numbers):,}")
    colors = PALETTE[palette_indices(np.array(numbers))]
    table = [
        {"number": str(number), "name": class_name(names, number), "color": color.tobytes().hex()}
        for number, color in zip(numbers, colors, strict=True)
    ]
    return table, [packed(volume, renumbered(volume.values, numbers), {"role": role}) for role, volume in maps.items()]
