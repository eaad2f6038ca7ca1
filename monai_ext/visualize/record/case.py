"""One case as a record for the Volumes tab. It is read off an `Overlay`, so the tab and the pictures agree."""

from typing import Any

from monai_ext.checks import at_least
from monai_ext.errors import InputError
from monai_ext.visualize.overlay import Overlay
from monai_ext.visualize.record.classes import packed_classes
from monai_ext.visualize.record.format import MOST_BYTES, pack
from monai_ext.visualize.record.levels import packed_levels
from monai_ext.visualize.render.paint import heat_colors

DEFAULT_BYTES = 2_000_000
_MOST_VOXELS = 2**25
_LEAST_BYTES = 50_000
_FIELD_BYTES = 800  # An upper bound on one layer's header fields, without its colours.
_ROLES = {"Truth": "label", "Prediction": "prediction"}


def checked_budget(max_bytes: int) -> int:
    if at_least("max_bytes", max_bytes, _LEAST_BYTES) > MOST_BYTES:
        raise InputError(f"max_bytes must be at most {MOST_BYTES}, not {max_bytes!r}")
    return int(max_bytes)


def volume_record(
    overlay: Overlay,
    max_bytes: int,
    *,
    through: str = "label",
    number: int | None = None,
    most_voxels: int = _MOST_VOXELS,
) -> bytes:
    """Store label maps exactly. The other layers share the rest of the budget, and at least a quarter of it.

    The crosshair starts in what ``through`` names, of any class or of the one of this number.
    """
    scene = overlay._scene
    maps = {_ROLES[name]: volume for name, volume in scene.segmentations.items()}
    classes, layers = packed_classes(maps, scene.class_names, scene.overlaps)
    header = _header(overlay, through, number) | classes

    images = scene._channels | scene._outputs
    shaded = [({"role": "image", "name": name or "Image"}, each) for name, each in images.items()]
    if scene._heat:
        header["heat_colors"] = heat_colors(scene._heat.low < 0).tobytes().hex()
        shaded.insert(0, ({"role": "heatmap"}, scene._heat))  # First, so the image gets its unused bytes.
    left = max(max_bytes - len(pack(header, layers)), max_bytes // 4) - _FIELD_BYTES * len(shaded)
    for done, (fields, each) in enumerate(shaded):
        allowance = left // (len(shaded) - done)
        layers.append(packed_levels(each.volumes[0], (each.low, each.high), allowance, most_voxels, fields))
        left -= len(layers[-1].stream)
    if len(record := pack(header, layers)) > (limit := max(MOST_BYTES, max_bytes)):
        raise InputError(f"the volume takes {len(record):,} bytes with exact labels, and the limit is {limit:,}")
    return record


def _header(overlay: Overlay, through: str, number: int | None) -> dict[str, Any]:
    scene, space = overlay._scene, overlay._space(256)
    points = {aim: scene.focus(*aim).point.tolist() for aim in {(through, number), ("error", None)}}
    return {
        "name": overlay._title,
        "convention": space.convention,
        "anatomical": overlay._base.anatomical,
        "low": space.low.tolist(),
        "extent": space.extent.tolist(),
        "slices": [len(space.slice_positions(axis)) for axis in range(3)],
        "start": points[through, number],
        "largest_error": points["error", None],
        "notes": overlay._notes,
    }
