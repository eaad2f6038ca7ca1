"""The files that hold a scan's voxels, where its path names only a header or a first slice."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from monai_ext.errors import InputError
from monai_ext.io.images.formats import DICOM, METAIMAGE, NRRD, PAIR, format_of, other_half
from monai_ext.io.images.payloads import find_payload


def files_behind(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    """Map each half of a scan in two files to the other, and each first file of a DICOM series to all of them."""
    behind, dicom = {}, []
    for path in filter(os.path.isfile, paths):
        with suppress(InputError, OSError):  # Reading the scan will name the cause.
            kind = format_of(path)
            if kind in (NRRD, METAIMAGE) and (data := find_payload(path, kind).file) != path:
                behind[path] = [data]
            elif kind == PAIR:
                behind[path] = [file for file in (other_half(path), path.with_suffix(".mat")) if file.exists()]
            elif kind == DICOM:
                dicom.append(path)
    if dicom:
        from monai_ext.io.images.dicom.series import series_beside

        behind |= series_beside(dicom)
    return behind
