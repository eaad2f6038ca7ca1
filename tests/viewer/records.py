"""The record format as the manual defines it, written apart from the package, and a phantom in world coordinates."""

import json
import struct
import zlib

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial.transform import Rotation
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

MARKER = np.array([-18.0, 12.0, 8.0])  # Left, anterior and superior.


def logged(folder):
    """Each (tag, step) of the tab, with its bytes."""
    events = (event for path in sorted(folder.glob("*tfevents*")) for event in LegacyEventFileLoader(str(path)).Load())
    return {
        (value.tag, event.step): b"".join(value.tensor.string_val)
        for event in events
        for value in event.summary.value
        if value.metadata.plugin_data.plugin_name == "monai_volumes"
    }


def decode(record):
    """The header, and by name or role each layer's fields with its ``voxels``, and its ``masks`` if any overlap."""
    magic, version, length = struct.unpack_from("<4sII", record)
    header, start, layers = json.loads(record[12 : 12 + length]), 12 + length, {}
    assert (magic, version) == (b"MXVR", 2 if "overlaps" in header else 1)
    numbers = [int(entry["number"]) for entry in header["classes"]]
    members = [[]] + [[row] for row in range(1, len(numbers))] + header.get("overlaps", [])
    for layer in header["layers"]:
        planes = np.frombuffer(zlib.decompress(record[start : start + layer["size"]]), np.uint8).astype(int)
        codes = 256 ** np.arange(layer["bytes"]) @ planes.reshape(layer["bytes"], -1)
        if layer["role"] in ("label", "prediction"):
            voxels = np.array([numbers[rows[-1]] if rows else 0 for rows in members])[codes]
            for row, number in enumerate(numbers[1:] if version > 1 else (), 1):
                mask = np.array([row in rows for rows in members])[codes]
                layer.setdefault("masks", {})[number] = mask.reshape(layer["shape"])
        else:
            codes = np.cumsum(codes) % 256 ** layer["bytes"]
            voxels = np.where(codes == 0, np.nan, np.interp(codes, layer["codes"], layer["values"]))
        affine = np.vstack([layer["affine"], [0, 0, 0, 1]])
        layers[layer.get("name", layer["role"])] = layer | {"voxels": voxels.reshape(layer["shape"]), "affine": affine}
        start += layer["size"]
    assert start == len(record)
    return header, layers


def first_format(version=1, stream=None, **changes):
    """Two voxels, of 10 on the left and 40 in class 7 on the right. Never change this: old logs look like it."""
    grid = {"shape": [2, 1, 1], "affine": [[10, 0, 0, -5], [0, 10, 0, 0], [0, 0, 10, 0]], "bytes": 1}
    streams = [stream or zlib.compress(bytes([1, 3])), zlib.compress(bytes([0, 1]))]
    scale = {"codes": [1, 4], "values": [10, 40], "window": [0, 40], "exact": True, "shrunk": False}
    header = {
        "name": "old case",
        "convention": "radiological",
        "anatomical": True,
        "low": [-10, -5, -5],
        "extent": [20, 10, 10],
        "slices": [2, 1, 1],
        "start": [5, 0, 0],
        "largest_error": [5, 0, 0],
        "classes": [{"number": "0", "name": "air", "color": "000000"}, {"number": "7", "name": "x", "color": "00ff00"}],
        "layers": [
            {"role": "image", "name": "Image", "size": len(streams[0])} | grid | scale | changes,
            {"role": "label", "size": len(streams[1])} | grid,
        ],
    }
    text = json.dumps(header).encode()
    return b"".join([b"MXVR", struct.pack("<II", version, len(text)), text, *streams])


def random_grid(seed):
    """A shape and an affine about the origin, with shuffled and flipped axes; odd seeds are oblique."""
    random = np.random.default_rng(seed)
    order, spacing = random.permutation(3), random.uniform(1.2, 2.6, 3)
    shape = (np.array([70, 84, 60])[order] / spacing).astype(int)
    affine = np.eye(4)
    affine[:3, :3] = np.eye(3)[:, order] * spacing * random.choice([-1, 1], 3)
    affine[:3, :3] = Rotation.from_rotvec(random.uniform(-0.3, 0.3, 3) * (seed % 2)).as_matrix() @ affine[:3, :3]
    affine[:3, 3] = -affine[:3, :3] @ (shape - 1) / 2
    return tuple(shape), affine


def world(shape, affine):
    return apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def ball(points, radius, centre=MARKER):
    return (np.linalg.norm(points - centre, axis=-1) < radius).astype(np.uint8)


def ramp(points):
    return points @ [1.0, 2.0, 3.0] + 300
