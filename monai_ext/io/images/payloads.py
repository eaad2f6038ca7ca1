"""Where an NRRD or MetaImage header says its voxels are, and whether they are all there.

SimpleITK opens whatever file a header names, allocates what it claims, and returns a MetaImage whose checksum fails.
"""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from monai_ext.errors import InputError
from monai_ext.io.images.compression import inflated
from monai_ext.io.images.formats import NRRD
from monai_ext.io.images.grids import claim

_LONGEST_LINE = 1 << 24
_FIELD = re.compile(r"\s*([^:=]*?)\s*(:=|:|=)[\s:=]*(.*?)\s*", re.ASCII)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# MetaImage's keys for a vector (1) or a matrix (2) in space.
_GEOMETRY = {
    **dict.fromkeys(("ElementSpacing", "Offset", "Origin", "Position"), 1),
    **dict.fromkeys(("TransformMatrix", "Orientation", "Rotation"), 2),
}


class Payload(NamedTuple):
    fields: dict[str, str]
    """The header, with keys in lower case and without spaces."""
    file: Path
    start: int
    is_compressed: bool
    is_text: bool
    stated_length: int | None = None
    """How many compressed bytes the reader will take, if the format limits that."""


def find_payload(path: Path, kind: str) -> Payload:
    """Read the text header. A separate data file must be one file, in the header's folder or below it."""
    with path.open("rb") as stream:
        return _of_nrrd(path, stream) if kind == NRRD else _of_metaimage(path, stream)


def check_payload(payload: Payload, shape: Sequence[int], itemsize: int) -> None:
    with payload.file.open("rb") as stream:
        stream.seek(payload.start)
        for _ in range(_whole(payload.fields, "lineskip")):
            if not stream.readline(_LONGEST_LINE):
                break
        needed = math.prod(shape) * (1 if payload.is_text else itemsize)
        if payload.is_compressed:
            held = sum(map(len, inflated(stream, needed, payload.stated_length)))
        else:
            held = payload.file.stat().st_size - stream.tell()
    if held < needed:
        raise InputError(f"the file is truncated: {claim(shape)} in {needed:,} bytes, and the data hold {held:,}")


def _of_nrrd(path: Path, stream: BinaryIO) -> Payload:
    if not stream.readline(_LONGEST_LINE).startswith(b"NRRD"):
        raise InputError("the file has no NRRD header")
    fields: dict[str, str] = {}
    while line := os.fsdecode(stream.readline(_LONGEST_LINE)).rstrip("\n").removesuffix("\r"):
        if "\r" in line:  # The reader would start a new field there.
            raise InputError("the NRRD header has a stray carriage return")
        if (field := _FIELD.fullmatch(line)) and not line.startswith("#"):
            key = field[1].replace(" ", "").lower()
            if field[2] != ":=" and fields.setdefault(key, field[3]) != field[3]:
                raise InputError(f"the NRRD header gives {field[1]!r} twice")
    encoding = fields.get("encoding", "").lower()
    file, start = (_data_file(path, fields["datafile"], r"%\d*d"), 0) if "datafile" in fields else (path, stream.tell())
    if encoding.startswith("bz"):
        raise InputError("NRRD's bzip2 encoding is not supported; save the scan with gzip")
    return Payload(fields, file, start, encoding.startswith("gz"), encoding in ("ascii", "text", "txt"))


def _of_metaimage(path: Path, stream: BinaryIO) -> Payload:
    fields: dict[str, str] = {}
    geometry: dict[str, str] = {}
    while "elementdatafile" not in fields:
        line = os.fsdecode(stream.readline(_LONGEST_LINE))
        field = _FIELD.fullmatch(line)
        # The reader would also find that key in the middle of a line.
        if not line or "\0" in line or line.count("ElementDataFile") != bool(field and field[1] == "ElementDataFile"):
            raise InputError("the file has no MetaImage header that ends with ElementDataFile")
        if field and field[1] in _GEOMETRY:
            geometry[field[1]] = field[3]
        if field and (field[1] == "ElementDataFile" or field[1].lower() != "elementdatafile"):
            fields[field[1].lower()] = field[3]
    _check_geometry(geometry, _whole(fields, "ndims"))
    is_local = fields["elementdatafile"] in ("LOCAL", "Local", "local")
    file = path if is_local else _data_file(path, fields["elementdatafile"], "%")
    start = max(_whole(fields, "headersize"), 0) or (stream.tell() if is_local else 0)
    is_compressed, is_binary = (
        fields.get(key, default).startswith(("T", "t", "1"))
        for key, default in (("compresseddata", ""), ("binarydata", "T"))
    )
    length = _whole(fields, "compresseddatasize")
    if is_compressed and (length < 0 or (start and not length)):
        raise InputError("the MetaImage header lacks a valid CompressedDataSize")
    return Payload(fields, file, start, is_compressed, not is_binary, length or None)


def _check_geometry(fields: dict[str, str], rank: int) -> None:
    """The reader stops at a decimal comma and takes zeros for the rest, and fills a short line from the next."""
    for key, text in fields.items():
        numbers, needed = text.split(), rank ** _GEOMETRY[key]
        if _GEOMETRY[key] == 1:  # A longer vector is cut short, which does no harm.
            del numbers[needed:]
        if rank > 0 and (len(numbers) != needed or not all(map(_NUMBER.fullmatch, numbers))):
            raise InputError(f"the header's {key} is {text!r}, not {needed} numbers such as 1.5 with spaces between")


def _data_file(header: Path, name: str, pattern: str) -> Path:
    """``pattern`` is what the format's reader takes for the numbering of several files."""
    if name.startswith("LIST") or re.search(pattern, name) or name == "-":
        raise InputError(f"its voxels are not in one file ({name}); save the scan as a single file")
    file = header.parent / name
    if not Path(os.path.abspath(file)).is_relative_to(os.path.abspath(header.parent)):
        raise InputError(f"its header names the data file {name}, outside its own folder; put the two side by side")
    if not file.is_file():
        raise InputError(f"its data file {name} is missing")
    return file


def _whole(fields: dict[str, str], key: str) -> int:
    try:
        return int(fields.get(key, 0))
    except ValueError as error:
        raise InputError(f"the header's {key} is {fields[key]!r}, not a whole number") from error
