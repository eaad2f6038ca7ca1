"""Slices to an animation."""

import time
from collections.abc import Sequence

import numpy as np
from PIL import GifImagePlugin, Image

_FRAME_MILLISECONDS = 100
_TRAILER = b";"
_GREYS = 64  # As many as Pillow tells apart when it maps a picture to a palette.
_MOST_EXACT = 128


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
        time.sleep(1e-6)  # Pillow releases the GIL too briefly for the training loop to take it.
    return b"".join([*chunks, _TRAILER])


def color_animation(pictures: Sequence[Image.Image], exact: Sequence[tuple[int, int, int]]) -> bytes:
    """Encode RGB pictures of one size with one palette, so that nothing flickers. It holds the ``exact`` colours."""
    greys = np.linspace(0, 255, _GREYS).round()[:, None].repeat(3, axis=1)
    fixed = np.vstack([greys, *exact[:_MOST_EXACT]]).astype(np.uint8)
    seen = np.concatenate([np.asarray(picture)[::4, ::4].reshape(-1, 3) for picture in pictures])
    seen = seen[(seen[:, 0] != seen[:, 1]) | (seen[:, 1] != seen[:, 2])]
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(fixed)] = fixed
    if seen.size:
        common = Image.fromarray(seen[None]).quantize(256 - len(fixed), Image.Quantize.FASTOCTREE).getpalette()
        others = np.reshape(common or [], (-1, 3))[: 256 - len(fixed)]
        # A colour close to an exact one could be chosen in its place.
        others = others[np.abs(others[:, None] - fixed).max(axis=2).min(axis=1) > 8]
        palette[len(fixed) : len(fixed) + len(others)] = others
    holder = Image.new("P", (1, 1))
    holder.putpalette(palette.tobytes())
    frames = [np.asarray(picture.quantize(palette=holder, dither=Image.Dither.NONE)) for picture in pictures]
    return animation(np.stack(frames), palette)
