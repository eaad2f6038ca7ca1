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
_LEAST_BYTES = 50_000
_FIELD_BYTES = 800  # An upper bound on one layer's header fields, without its colours.
_ROLES = {"Truth": "label", "Prediction": "prediction"}


def checked_budget(max_bytes: int) -> int:
    if at_least("max_bytes", max_bytes, _LEAST_BYTES) > MOST_BYTES:
        raise InputError(f"max_bytes must be at most {MOST_BYTES}, not {max_bytes!r}")
    return int(max_bytes)


def volume_record(overlay: Overlay, max_bytes: int, *, through: str = "label") -> bytes:
    """Store label maps exactly. The other layers share the rest of the budget, and at least a quarter of it."""
    scene = overlay._scene
    maps = {_ROLES[name]: volume for name, volume in scene.segmentations.items()}
    classes, layers = packed_classes(maps, overlay._class_names)
    header = _header(overlay, through) | {"classes": classes}

    images = scene._channels | scene._outputs
    shaded = [({"role": "image", "name": name or "Image"}, each) for name, each in images.items()]
    if scene._heat:
        header["heat_colors"] = heat_colors(scene._heat.low < 0).tobytes().hex()
        shaded.insert(0, ({"role": "heatmap"}, scene._heat))  # First, so the image gets its unused bytes.
    left = max(max_bytes - len(pack(header, layers)), max_bytes // 4) - _FIELD_BYTES * len(shaded)
    for done, (fields, each) in enumerate(shaded):
        layers.append(packed_levels(each.volumes[0], (each.low, each.high), left // (len(shaded) - done), fields))
        left -= len(layers[-1].stream)
    return pack(header, layers)


def _header(overlay: Overlay, through: str) -> dict[str, Any]:
    scene, space = overlay._scene, overlay._space(256)
    points = {name: scene.focus(name).tolist() for name in {through, "error"}}
    return {
        "name": overlay._title,
        "convention": space.convention,
        "anatomical": overlay._base.anatomical,
        "low": space.low.tolist(),
        "extent": space.extent.tolist(),
        "slices": [len(space.slice_positions(axis)) for axis in range(3)],
        "start": points[through],
        "largest_error": points["error"],
        "notes": overlay._notes,
    }
