"""Where each frame of a DICOM file lies, and how its values are scaled."""

from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset

from monai_ext.errors import InputError

_PER_FRAME, _SHARED = "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"


class Frame(NamedTuple):
    """One slice. Vectors are in DICOM's LPS millimetres."""

    name: str
    number: tuple[int, int]
    """The file's instance number, and the frame's own within the file."""
    position: np.ndarray
    steps: np.ndarray
    """Shape (2, 3): from a pixel to the next in its row, and to the next in its column."""
    thickness: float
    slope: float
    intercept: float


def frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def is_mosaic(header: Dataset) -> bool:
    return "MOSAIC" in (header.get("ImageType") or ())


def frames_of(header: Dataset, name: str) -> list[Frame]:
    """Describe the one frame of a classic file, or all those of an enhanced one."""
    if is_mosaic(header):
        raise InputError(f"{name} is a Siemens mosaic; convert the series to NIfTI with dcm2niix")
    count = frame_count(header)
    groups = header.get(_PER_FRAME) or [Dataset()]
    if len(groups) != count:
        raise InputError(f"{name} has {count} frame(s) but no position for each, so it is no volume")
    shared = header.get(_SHARED) or []
    return [
        _frame(header, [group, *shared], f"{name}, frame {number}" if count > 1 else name, number)
        for number, group in enumerate(groups, start=1)
    ]


def _frame(header: Dataset, groups: list[Dataset], name: str, number: int) -> Frame:
    def value(sequence: str, keyword: str) -> Any:
        holders = [*(item for group in groups for item in group.get(sequence) or ()), header]
        return next((holder.get(keyword) for holder in holders if holder.get(keyword) not in (None, "")), None)

    def numbers(sequence: str, keyword: str, count: int) -> np.ndarray:
        found = value(sequence, keyword)
        if found is None:
            raise InputError(f"{name} has no {keyword}, so its position in the patient is unknown")
        vector = np.array(found, dtype=float)
        if vector.shape != (count,) or not np.isfinite(vector).all():
            raise InputError(f"{name} has the {keyword} {found}, not {count} numbers")
        return vector

    position = numbers("PlanePositionSequence", "ImagePositionPatient", 3)
    directions = numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6).reshape(2, 3)
    spacing = numbers("PixelMeasuresSequence", "PixelSpacing", 2)
    if not np.allclose(directions @ directions.T, np.eye(2), atol=1e-2):
        raise InputError(f"{name} has the ImageOrientationPatient {directions.tolist()}, not two perpendicular axes")
    if spacing.min() <= 0:
        raise InputError(f"{name} has the PixelSpacing {spacing.tolist()}, which is not positive")
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    thickness = (value("PixelMeasuresSequence", keyword) for keyword in ("SpacingBetweenSlices", "SliceThickness"))
    instance = header.get("InstanceNumber")
    return Frame(
        name,
        (instance if isinstance(instance, int) else 0, number),
        position,
        directions * spacing[::-1, None],  # PixelSpacing gives the distance between rows first.
        abs(float(next(filter(None, thickness), 1))),
        float(value("PixelValueTransformationSequence", "RescaleSlope") or 1),
        float(value("PixelValueTransformationSequence", "RescaleIntercept") or 0),
    )
