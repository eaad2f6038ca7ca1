"""The bytes that stand for one case at one step. The viewer's ``record.js`` reads them, and the manual defines them.

Logged records must stay readable: a change that an older record would not fit takes a new version and a new reader.
"""

import json
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

PLUGIN_NAME = "monai_volumes"
MOST_BYTES = 64_000_000
_MAGIC = b"MXVR"
_VERSION = 2


class PackedLayer(NamedTuple):
    """What the header says of a layer, and its voxels as a zlib stream."""

    fields: dict[str, Any]
    stream: bytes


def pack(header: Mapping[str, Any], layers: Sequence[PackedLayer]) -> bytes:
    described = [layer.fields | {"size": len(layer.stream)} for layer in layers]
    text = json.dumps({**header, "layers": described}, allow_nan=False, separators=(",", ":")).encode()
    version = _VERSION if "overlaps" in header else 1  # What an older release can read, it may.
    return b"".join([_MAGIC, struct.pack("<II", version, len(text)), text, *(layer.stream for layer in layers)])


def as_summary(tag: str, record: bytes) -> dict[str, Any]:
    """Return a blob sequence of one item. As a dict, it suits tensorboardX's protocol buffers and TensorBoard's."""
    metadata = {"plugin_data": {"plugin_name": PLUGIN_NAME}, "data_class": "DATA_CLASS_BLOB_SEQUENCE"}
    tensor = {"dtype": "DT_STRING", "tensor_shape": {"dim": [{"size": 1}]}, "string_val": [record]}
    return {"value": [{"tag": tag, "metadata": metadata, "tensor": tensor}]}
