"""Label maps as layers of a volume record, voxel for voxel."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from monai_ext.errors import InputError
from monai_ext.visualize.geometry.space import Volume
from monai_ext.visualize.inputs.classes import ClassNames, class_name, class_numbers, renumbered
from monai_ext.visualize.inputs.overlaps import Overlaps
from monai_ext.visualize.record.format import PackedLayer
from monai_ext.visualize.record.levels import packed
from monai_ext.visualize.render.palette import PALETTE, palette_indices

_MOST_CLASSES = 2**16


def packed_classes(
    maps: Mapping[str, Volume], names: ClassNames, overlaps: Overlaps
) -> tuple[dict[str, Any], list[PackedLayer]]:
    """Return the header's classes, with 0 first, and its overlaps. Each role's voxels count through both lists."""
    values = class_numbers(volume.values for volume in maps.values())
    numbers, shared = [0, *overlaps.classes_among(values)], [value for value in values if value in overlaps.members]
    if len(codes := numbers + shared) > _MOST_CLASSES:
        raise InputError(f"a volume can hold {_MOST_CLASSES:,} classes, not {len(codes):,}")
    colors = PALETTE[palette_indices(np.array(numbers))]
    table = [
        {"number": str(number), "name": class_name(names, number), "color": color.tobytes().hex()}
        for number, color in zip(numbers, colors, strict=True)
    ]
    rows = [[numbers.index(number) for number in overlaps.members[value]] for value in shared]
    layers = [packed(volume, renumbered(volume.values, codes), {"role": role}) for role, volume in maps.items()]
    return {"classes": table} | ({"overlaps": rows} if rows else {}), layers
