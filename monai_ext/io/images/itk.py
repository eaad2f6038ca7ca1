"""NRRD and MetaImage files to voxels and an affine, through SimpleITK."""

import os
import re
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import SimpleITK

from monai_ext.errors import InputError
from monai_ext.io.images.formats import METAIMAGE, NRRD
from monai_ext.io.images.grids import LPS_TO_RAS, check_size, is_usable
from monai_ext.io.images.payloads import Payload, check_payload, find_payload

_READERS = {NRRD: "NrrdImageIO", METAIMAGE: "MetaImageIO"}
_UNDECODED = re.compile("[\ud800-\udfff]")  # What Python makes of bytes that are not UTF-8.


class ItkImage(NamedTuple):
    voxels: np.ndarray
    """A view of shape (channel, i, j, k) in the stored type."""
    affine: np.ndarray
    rank: int
    fields: dict[str, str]


def read_itk(path: Path, kind: str) -> ItkImage:
    payload = find_payload(path, kind)
    if payload.file != path and not (data := payload.file.resolve()).is_relative_to(path.parent.resolve()):
        warnings.warn(f"{path}: its data file {payload.file.name} is a link, so {data} is read", stacklevel=2)
    if _UNDECODED.search(str(path)):
        raise InputError("its path has a character that SimpleITK cannot take; rename it")
    if kind == METAIMAGE and payload.fields["elementdatafile"].startswith("~"):  # ITK takes ~ for an absolute path.
        with TemporaryDirectory() as folder:
            start = path.read_bytes().partition(b"ElementDataFile")[0]
            header = Path(folder) / "scan.mhd"
            header.write_bytes(start + b"ElementDataFile = " + os.fsencode(payload.file.absolute()) + b"\n")
            return _read(header, kind, payload)
    return _read(path, kind, payload)


def _read(header: Path, kind: str, payload: Payload) -> ItkImage:
    reader: Any = SimpleITK.ImageFileReader()
    reader.SetImageIO(_READERS[kind])
    reader.SetFileName(str(header))
    try:
        reader.ReadImageInformation()
        size, channels = reader.GetSize(), reader.GetNumberOfComponents()
        pixel = SimpleITK.GetPixelIDValueAsString(reader.GetPixelID())
        if "complex" in pixel or not (bits := re.search(r"(\d+)-bit", pixel)):
            raise InputError(f"its voxels are {pixel}, not real numbers")
        shape = (*size, channels) if channels > 1 else size
        if len(size) < 2 or sum(length > 1 for length in (*size[3:], channels)) > 1:
            raise InputError(f"its shape is {shape}; a scan has two or three axes, and one more for channels")
        affine = _left_anterior_affine(payload.fields, _affine(reader)) if kind == NRRD else _affine(reader)
        check_size(shape)
        check_payload(payload, shape, int(bits[1]) // 8)
        image = reader.Execute()
    except RuntimeError as error:
        cause = re.sub(r"^.*\(0x\w+\): |^\[nrrd\] \w+: ", "", str(error).strip().splitlines()[-1])
        if cause.startswith("Reason:"):  # MetaImage's reader quotes whatever errno holds, such as "Success".
            cause = "SimpleITK cannot parse them"
        raise InputError(f"the {kind} header or data are invalid: {cause}") from error

    keys = [key for key in image.GetMetaDataKeys() if key.isprintable() and not key.startswith("ITK_")]
    fields = {key: image.GetMetaData(key) for key in keys}
    if (space := fields.get("NRRD_space", "")).endswith("-time"):
        raise InputError(f"its space is {space}; save time as an axis of kind list in a space of three dimensions")
    grid = (*size, 1)[:3]
    stored = SimpleITK.GetArrayFromImage(image).reshape(-1, *grid[::-1], channels)
    voxels = stored[0].T if channels > 1 else stored[..., 0].transpose(0, 3, 2, 1)
    return ItkImage(voxels, affine, min(len(size), 3), fields)


def _affine(reader: Any) -> np.ndarray:
    rank = reader.GetDimension()
    axes = np.reshape(reader.GetDirection(), (rank, rank)) * reader.GetSpacing()
    rank = min(rank, 3)
    affine = np.eye(4)
    affine[:rank, :rank], affine[:rank, 3] = axes[:rank, :rank], reader.GetOrigin()[:rank]
    if not is_usable(affine):
        raise InputError("its affine is singular or not finite")
    return LPS_TO_RAS @ affine


def _left_anterior_affine(header: dict[str, str], affine: np.ndarray) -> np.ndarray:
    """SimpleITK 2.4 mirrors the wrong axis of a LAS space, so there the header's own numbers count."""
    if header.get("space", "").lower() not in ("las", "left-anterior-superior"):
        return affine
    for field, columns in (("spacedirections", range(3)), ("spaceorigin", [3])):
        for column, vector in zip(columns, re.findall(r"\((.+?)\)", header.get(field, "")), strict=False):
            affine[:3, column] = np.array(vector.split(","), float) * [-1, 1, 1]
    return affine
