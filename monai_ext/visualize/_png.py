"""A picture to the bytes of a PNG file."""

import struct

import deflate
import numpy as np
from PIL import Image

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_UP_FILTER = 2


def png(picture: Image.Image) -> bytes:
    """Encode an RGB picture. Pillow tries every filter on every row, which takes longer than drawing an overlay."""
    pixels = np.asarray(picture).reshape(picture.height, 3 * picture.width)
    rows = np.empty((picture.height, 1 + pixels.shape[1]), np.uint8)
    rows[:, 0], rows[0, 1:] = _UP_FILTER, pixels[0]
    np.subtract(pixels[1:], pixels[:-1], out=rows[1:, 1:])
    header = struct.pack(">IIBBBBB", *picture.size, 8, 2, 0, 0, 0)  # Eight bits for each of red, green and blue.
    chunks = [b"IHDR" + header, b"IDAT" + deflate.zlib_compress(rows.ravel(), 1), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", deflate.crc32(chunk)) for chunk in chunks)
    return b"".join([_SIGNATURE, *framed])
