"""The bytes of a scan, whose stream may be damaged, cut short, or far longer than its header says."""

import math
import zlib
from collections.abc import Iterator, Sequence
from io import SEEK_END, BytesIO
from typing import BinaryIO

import deflate

from monai_ext.errors import InputError
from monai_ext.io.images.grids import check_size, claim

MOST_SURPLUS = 64 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"
BEST_RATIO = 1032
_CHUNK = 1 << 14  # Inflates to 17 MB at most.
_HEADER_CHUNK = 1 << 8  # A mask inflates a thousandfold, and a header needs none of that.
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32
_TOO_LONG = f"more data follow its voxels than the limit of {MOST_SURPLUS >> 20} MiB"


def first_bytes(file: BinaryIO, count: int) -> bytes:
    """The first ``count`` bytes of a file, inflated if it is gzipped."""
    if not _is_gzipped(file):
        return file.read(count)
    start = b""
    for chunk in inflated(file, count, step=_HEADER_CHUNK):
        if len(start := start + chunk[:count]) >= count:
            break
    return start[:count]


def whole_content(file: BinaryIO, claimed: int, shape: Sequence[int]) -> bytes | bytearray:
    """Return the bytes that a header claims for voxels of this shape. No memory is taken for what is not there."""
    length, content = file.seek(0, SEEK_END), b""
    is_gzipped = _is_gzipped(file)
    if claimed <= length * (BEST_RATIO if is_gzipped else 1):
        check_size(shape)
        if is_gzipped and length > claimed * 1.01 + MOST_SURPLUS:
            raise InputError(_TOO_LONG)
        content = _gunzip(file.read(), claimed) if is_gzipped else file.read(claimed)  # type: ignore[assignment]
    if len(content) < claimed:
        raise InputError(
            f"the file is truncated: {claim(shape)} in {claimed:,} bytes, more than the file's {length:,} bytes hold"
        )
    return content


def inflated(stream: BinaryIO, needed: int, stated_length: int | None = None, step: int = _CHUNK) -> Iterator[bytes]:
    """Run through a zlib or gzip stream to its last checksum. With a ``stated_length`` it has only one member."""
    length, end = 0, stream.tell() + (stated_length or math.inf)
    inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
    while True:
        chunk = inflater.unused_data or stream.read(int(min(step, end - stream.tell())))
        if inflater.eof:
            if stated_length or not chunk.startswith(_GZIP_MAGIC[: len(chunk) or 1]):  # The rest is padding.
                return
            inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
        if not chunk:
            raise InputError("the file is truncated: its gzip stream ends early")
        try:
            part = inflater.decompress(chunk)
        except zlib.error as error:
            raise InputError(f"the file is damaged: its gzip checksum or data are wrong ({error})") from error
        if (length := length + len(part)) > needed + MOST_SURPLUS:
            raise InputError(_TOO_LONG)
        yield part


def _is_gzipped(file: BinaryIO) -> bool:
    file.seek(0)
    is_gzipped = file.read(2) == _GZIP_MAGIC
    file.seek(0)
    return is_gzipped


def _gunzip(stored: bytes, size: int) -> bytearray:
    """Return the first ``size`` bytes, or fewer if there are fewer, after checking the whole stream's checksums."""
    if int.from_bytes(stored[-4:], "little") == size % 2**32:
        try:
            content = deflate.gzip_decompress(stored, size)
            if len(content) == size:
                return content
        except deflate.DeflateError:
            pass  # libdeflate gives no cause; the loop below finds it.
    content = bytearray()
    for chunk in inflated(BytesIO(stored), size):
        content += chunk[: size - len(content)]
    return content
