"""Plain text on a picture."""

import bisect
import functools
import re
from importlib import metadata

from PIL import Image, ImageDraw, ImageFont

Color = tuple[int, int, int]
WHITE, GREY = (255, 255, 255), (200, 200, 200)
_LONGEST = 400
_MOST_LINES = 3
REMARK = "   "
"""What parts a case's name from a remark on it, such as its score."""


@functools.lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has few letters beyond ASCII.
    path = metadata.distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(path), size, layout_engine=ImageFont.Layout.BASIC)


def printable(text: object) -> str:
    """Spell out line breaks and whatever else has no glyph."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


@functools.lru_cache(maxsize=256)
def stencil(text: str, size: int, widest: int | None = None) -> Image.Image:
    """Return the line as a mask. One that is too wide loses its middle, since file names differ at the end."""
    font, shown = _font(size), printable(text)
    whole, kept = shown, min(len(shown), _LONGEST)
    while widest is not None and kept > 3 and (width := font.getlength(shown)) > widest:
        kept = max(3, min(kept - 1, int(len(shown) * widest / width)))
        shown = f"{whole[: kept // 3]}…{whole[kept // 3 - kept :]}"
    mask = Image.new("L", (int(font.getlength(shown)) + 1, round(size * 1.3)))
    # TensorBoard shrinks a large picture by dropping rows, which would turn a thin L into an I.
    ImageDraw.Draw(mask).text((0, 0), shown, 255, font, stroke_width=(size + 8) // 32)
    return mask


def wrapped(title: str, size: int, widest: int) -> list[str]:
    """Break a title that is too wide before its remark, and then between words or folders if it can.

    A name that is still too long loses its start, so the file's name stays.
    """
    font, title = _font(size), printable(title)[-_LONGEST:]
    if font.getlength(title) <= widest:
        return [title] * bool(title)

    def fits(end: str) -> bool:
        return font.getlength(f"…{end}") <= widest

    lines = []
    for part in filter(None, title.split(REMARK)):
        own: list[str] = []
        while part and len(own) < _MOST_LINES:  # From the end.
            start = bisect.bisect([part[at:] for at in range(len(part))], False, key=fits)
            if start:
                gaps = (re.search(f"{mark}(?=.)", part[start - 1 :]) for mark in (r"[/\\ ]", "_", "."))
                start += next((gap.start() for gap in gaps if gap), 0)
            part, own = part[:start], [part[start:], *own]
        lines += ["…" * bool(part) + own[0], *own[1:]]
    return lines


def stamp(picture: Image.Image, mask: Image.Image, x: float, y: float, color: Color, *, align: float = 0.5) -> None:
    """Put a stencil's middle at height y. ``align`` is the share of its width that lies left of x."""
    picture.paste(color, (round(x - align * mask.width), round(y - mask.height / 2)), mask)
