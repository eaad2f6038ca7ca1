"""Slices to an animation."""

import numpy as np
from PIL import GifImagePlugin, Image

_FRAME_MILLISECONDS = 100
_TRAILER = b";"


def animation(frames: np.ndarray, palette: np.ndarray | None = None) -> bytes:
    """Encode bytes of shape (frame, row, column) as a looping GIF, in grey or in a palette of shape (256, 3).

    Frames are encoded one by one because ``Image.save`` merges equal neighbours, and frame n must be slice n.
    """
    first = Image.fromarray(frames[0])
    if palette is not None:
        first.putpalette(palette.tobytes())
    chunks, _ = GifImagePlugin.getheader(first, info={"loop": 0})
    for frame in frames:
        chunks += GifImagePlugin.getdata(Image.fromarray(frame), duration=_FRAME_MILLISECONDS)
    return b"".join([*chunks, _TRAILER])
