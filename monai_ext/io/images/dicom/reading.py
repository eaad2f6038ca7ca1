"""One DICOM scan to voxels and an affine."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRLittleEndian

from monai_ext.errors import InputError, is_full_disk, one_line
from monai_ext.io.images.dicom.frames import Frame, frame_count, frames_of, is_mosaic
from monai_ext.io.images.dicom.headers import check_before_reading, first_elements
from monai_ext.io.images.dicom.pixels import by_simpleitk, channel_count, needs_simpleitk, pixels_of
from monai_ext.io.images.dicom.series import files_of
from monai_ext.io.images.dicom.stacking import as_grid
from monai_ext.io.images.grids import check_size

_LONGEST_HEADER_VALUE = 1024


def read_dicom(
    path: Path, series_name: str = "", *, as_numbered: bool = False, any_kind: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return a view of shape (channel, column, row, slice), float32 if it is rescaled, and the affine to RAS.

    Slices run along their normal, or with ``as_numbered`` from the lower instance number. Frames run as in their file.
    With ``any_kind``, a localizer is read if it is all that the path holds.
    """
    files = _headers(files_of(path, series_name, any_kind=any_kind))
    columns, rows, channels = _common_layout(files)
    frames = [frame for _, _, own in files for frame in own]
    check_size((columns, rows, len(frames), channels)[: 3 + (channels > 1)])
    order, affine = as_grid(frames, (columns, rows), as_numbered=as_numbered or len(files) == 1)
    is_rescaled = any((frame.slope, frame.intercept) != (1, 0) for frame in frames)

    places = iter(np.argsort(order))
    voxels = None
    while files:  # A dataset keeps its pixels once they are read, so each is freed in turn.
        name, dataset, own = files.pop(0)
        with _reported_as_damaged(name):
            pixels = pixels_of(dataset)
        if voxels is None:
            voxels = np.empty((len(frames), *pixels.shape[1:]), np.float32 if is_rescaled else pixels.dtype)
        elif not is_rescaled and not np.can_cast(pixels.dtype, voxels.dtype):
            voxels = voxels.astype(np.result_type(pixels.dtype, voxels.dtype))
        for frame, plane in zip(own, pixels, strict=True):
            voxels[next(places)] = plane * np.float64(frame.slope) + frame.intercept if is_rescaled else plane
    assert voxels is not None
    return voxels.T, affine


def is_more_than_a_slice(file: Path) -> bool:
    """Whether it holds several planes, which `read_dicom` places or refuses. A segmentation's are not one volume."""
    with _reported_as_damaged(file.name):
        header, _ = first_elements(file)
        is_volume = is_mosaic(header) or (frame_count(header) > 1 and header.get("Modality") != "SEG")
    check_before_reading(file, header)  # MONAI's reader gets the rest, and has no limits.
    return is_volume


def is_beyond_pydicom(file: Path) -> bool:
    with _reported_as_damaged(file.name):
        return needs_simpleitk(first_elements(file)[0])


def decompress(dataset: Dataset) -> None:
    """Put plain pixels in place of those that pydicom cannot decode."""
    if needs_simpleitk(dataset):
        with _reported_as_damaged(Path(str(dataset.filename)).name):
            pixels = by_simpleitk(dataset)
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.add_new("PixelData", "OW", pixels.tobytes())
        if dataset.SamplesPerPixel > 1:
            dataset.PlanarConfiguration = 0


def _headers(files: list[Path]) -> list[tuple[str, Dataset, list[Frame]]]:
    """Read all but the pixels. A second copy of a file is left out."""
    headers: dict[object, tuple[str, Dataset, list[Frame]]] = {}
    for file in files:
        with _reported_as_damaged(file.name):
            dataset = dcmread(file, defer_size=_LONGEST_HEADER_VALUE, force=True)
        try:
            frames = frames_of(dataset, file.name)
            instance = (dataset.get("SOPInstanceUID") or file, str(dataset.get("InstanceNumber")), *frames[0].position)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{file.name} is damaged: {error}") from error
        headers.setdefault(instance, (file.name, dataset, frames))
    return list(headers.values())


def _common_layout(files: list[tuple[str, Dataset, list[Frame]]]) -> tuple[int, int, int]:
    names = {}
    for name, dataset, _ in files:
        with _reported_as_damaged(name):
            names[int(dataset.Columns), int(dataset.Rows), channel_count(dataset)] = name
    if len(names) > 1:
        sizes = " and ".join(f"{name} is {'x'.join(map(str, layout))}" for layout, name in list(names.items())[:2])
        raise InputError(f"the slices differ in size: {sizes}")
    return next(iter(names))


@contextmanager
def _reported_as_damaged(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # pydicom and its decoders raise many kinds of error.
        if isinstance(error, MemoryError) or is_full_disk(error):
            raise
        raise InputError(f"{name} is damaged or cannot be decoded: {one_line(error)}") from error
