"""Where each frame of a DICOM file lies, and how its values are scaled."""

from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset

from monai_ext.errors import InputError
from monai_ext.wording import counted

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

    @property
    def normal(self) -> np.ndarray:
        across = np.cross(*self.steps)
        return across / np.linalg.norm(across)


def frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def is_mosaic(header: Dataset) -> bool:
    return "MOSAIC" in (header.get("ImageType") or ())


def frames_of(header: Dataset, name: str) -> list[Frame]:
    """Describe the one frame of a classic file, or all those of an enhanced one."""
    if is_mosaic(header):
        raise InputError(f"{name} is a Siemens mosaic; convert the series to NIfTI with dcm2niix")
    count = frame_count(header)
    if _PER_FRAME not in header and (stacked := _stacked_frames(header, name)):
        return stacked
    groups = header.get(_PER_FRAME) or [Dataset()]
    if len(groups) != count:
        raise InputError(f"{name} has {counted(count, 'frame')} but no position for each, so it is no volume")
    shared = header.get(_SHARED) or []
    return [
        _frame(header, [group, *shared], f"{name}, frame {number}" if count > 1 else name, number)
        for number, group in enumerate(groups, start=1)
    ]


def _stacked_frames(header: Dataset, name: str) -> list[Frame]:
    """RT Dose and reconstructed SPECT place their first frame, and give each other's distance along its normal."""
    count, types = frame_count(header), set(header.get("ImageType") or ())
    if header.get("Modality") == "RTDOSE" and (header.get("GridFrameOffsetVector") is not None or count == 1):
        first = _frame(header, [], name, 1)._replace(slope=float(header.get("DoseGridScaling") or 1))
        offsets = np.array(header.get("GridFrameOffsetVector") or 0, float).ravel()
        offsets -= offsets[0]  # They may be coordinates.
    elif types & {"RECON TOMO", "RECON GATED TOMO"} and header.get("SpacingBetweenSlices"):
        detector = Dataset()
        detector.PlanePositionSequence = detector.PlaneOrientationSequence = header.get("DetectorInformationSequence")
        first, numbers = _frame(header, [detector], name, 1), header.get("SliceVector") or range(1, count + 1)
        offsets = (np.array(numbers, float).ravel() - 1) * float(header.SpacingBetweenSlices)  # Its sign counts.
    else:
        return []
    if len(offsets) != count or not np.isfinite(offsets).all():
        raise InputError(f"{name} has {counted(count, 'frame')} but no position for each, so it is no volume")
    return [
        first._replace(name=f"{name}, frame {n}", number=(first.number[0], n), position=position)
        for n, position in enumerate(first.position + offsets[:, None] * first.normal, start=1)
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
