"""Turn a sample that a handler has copied into a record for the Volumes tab."""

from collections.abc import Mapping
from typing import Any

from monai_ext.handlers._cases.case import Case, overlay_of
from monai_ext.visualize.inputs.arrays import Located
from monai_ext.visualize.record.case import volume_record


def is_volume(image: Located | None) -> bool:
    return image is not None and image.values.ndim == 4


def record_of(case: Case, drawing: Mapping[str, Any], max_bytes: int, *, through: str = "label") -> bytes:
    """The tab shows one channel at a time, so colours count as three."""
    return volume_record(overlay_of(case, {**drawing, "rgb": False}), max_bytes, through=through)
