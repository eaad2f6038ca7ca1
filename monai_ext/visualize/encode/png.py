"""A picture to the bytes of a PNG file, or to the file."""

import hashlib
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin

from monai_ext.io.atomic import write_files
from monai_ext.io.identity import keep_as_backup


def png(picture: Image.Image, level: int = 1, **options: Any) -> bytes:
    """Encode a PNG. The default ``level`` suits logging: Pillow's default, 6, takes three times as long."""
    content = BytesIO()
    picture.save(content, "PNG", compress_level=level, **options)
    return content.getvalue()


def write_png(picture: Image.Image, path: Path) -> None:
    """Write a PNG with a digest of its pixels. An existing file without a matching digest is backed up."""
    (text := PngImagePlugin.PngInfo()).add_text("Software", _signature(picture))
    content = png(picture, 6, pnginfo=text)
    if path.is_file() and not _is_as_written(path):
        keep_as_backup(path)
    write_files(path.parent, {path.name: content})


def _signature(picture: Image.Image) -> str:
    return f"monai-ext {hashlib.sha256(picture.tobytes()).hexdigest()[:32]}"


def _is_as_written(path: Path) -> bool:
    with suppress(OSError, Image.DecompressionBombError), Image.open(path) as picture:
        return "Software" in picture.info and picture.info["Software"] == _signature(picture)
    return False
