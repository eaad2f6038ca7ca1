"""A picture to the bytes of a PNG file."""

from io import BytesIO

from PIL import Image


def png(picture: Image.Image, level: int = 1) -> bytes:
    """The default ``level`` is for logging. Pillow's own, 6, takes three times as long."""
    content = BytesIO()
    picture.save(content, "PNG", compress_level=level)
    return content.getvalue()
