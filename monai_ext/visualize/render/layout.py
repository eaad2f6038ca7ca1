"""Arrange slices, their captions and a legend on a black sheet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.checks import at_least
from monai_ext.errors import InputError
from monai_ext.visualize.render.text import GREY, WHITE, Color, stamp, stencil, wrapped

_MOST_KEYS = 32


class Panel(NamedTuple):
    """A slice, the letters at its top, bottom, left and right, and the (row, column) where other planes cross it."""

    pixels: np.ndarray
    caption: str = ""
    letters: str = ""
    crossing: tuple[int, int] | None = None


@dataclass
class Legend:
    """What the colours mean: class names by number, kinds of error, and colour bars as (name, colours, low, high)."""

    classes: dict[int, tuple[str, Color]] = field(default_factory=dict)
    errors: dict[str, Color] = field(default_factory=dict)
    bars: dict[str, tuple[np.ndarray, float, float]] = field(default_factory=dict)
    pixels_per_mm: float | None = None
    notes: Sequence[str] = ()


def sheet(
    rows: Sequence[tuple[str, Sequence[Panel]]],
    title: str,
    legend: Legend,
    size: int,
    text_size: int | None = None,
    subtitle: str = "",
) -> Image.Image:
    """Draw named rows of panels. A column's panels are equally wide."""
    is_large = text_size is not None
    font = at_least("text_size", text_size, 6) if is_large else max(10, round(size / 19))
    line = round(font * 1.5)
    margin = round(line if is_large else 1.2 * line) if rows[0][1][0].letters else font // 2
    left = font // 2 + (line if any(name for name, _ in rows) else 0)

    def lines_of(panel: Panel) -> list[str]:
        """Split a large caption into lines, since one long line would leave the slices small."""
        return [part for part in (panel.caption.split("  ") if is_large else [panel.caption]) if part]

    longest = [max((_width(part, font) for part in lines_of(panel)), default=0) for panel in rows[0][1]]
    widths = [max(p.pixels.shape[1], text - margin) + 2 * margin for p, text in zip(rows[0][1], longest, strict=True)]
    heights = [max(panel.pixels.shape[0] for panel in panels) + 2 * margin for _, panels in rows]
    heights = [max(height, _width(name, font) + font) for height, (name, _) in zip(heights, rows, strict=True)]
    captions = [line * max(len(lines_of(panel)) for panel in panels) for _, panels in rows]
    width = max(left + sum(widths) + font // 2, 18 * font)
    footer = _footer(legend, width - 2 * font, font, size)
    large = round(1.2 * font)
    heading = [*wrapped(title, large, width - 2 * font), *[subtitle] * bool(subtitle)]
    top = round((0.9 + 1.5 * len(heading)) * font) if heading else font // 2
    picture = Image.new("RGB", (width, top + sum(heights) + sum(captions) + len(footer) * line + font))
    for number, text in enumerate(heading):
        stamp(picture, stencil(text, large, width - 2 * font), font, (1.2 + 1.5 * number) * font, WHITE, align=0)

    for (name, panels), height, caption in zip(rows, heights, captions, strict=True):
        middle, x = top + caption + height / 2, left + (width - left - sum(widths)) // 2
        if name:
            stamp(picture, stencil(name, font).transpose(Image.Transpose.ROTATE_90), x - line / 2, middle, WHITE)
        for panel, cell in zip(panels, widths, strict=False):
            for number, part in enumerate(lines_of(panel)):
                stamp(picture, stencil(part, font), x + cell / 2, top + (number + 0.5) * line, WHITE)
            _place(picture, panel, x + cell / 2, middle, font)
            x += cell
        top += caption + height
    for number, items in enumerate(footer):
        for x, item in items:
            picture.paste(item, (font + x, top + font // 2 + number * line))
    return picture


def _width(text: str, font: int) -> int:
    return stencil(text, font).width if text else 0


def _place(picture: Image.Image, panel: Panel, x: float, y: float, font: int) -> None:
    rows, columns = panel.pixels.shape[:2]
    left, top = int(x - columns / 2), int(y - rows / 2)
    right, bottom = left + columns - 1, top + rows - 1
    picture.paste(Image.fromarray(panel.pixels), (left, top))
    gap = 0.95 * font
    places = [(x, top - gap), (x, bottom + gap), (left - gap, y), (right + gap, y)]
    for letter, place in zip(panel.letters, places, strict=False):
        stamp(picture, stencil(letter, font), *place, GREY)
    if panel.crossing and 0 <= panel.crossing[0] < rows and 0 <= panel.crossing[1] < columns:
        row, column, tick = top + panel.crossing[0], left + panel.crossing[1], font // 3
        draw = ImageDraw.Draw(picture)
        for start in (left - tick, right + 1):
            draw.line([start, row, start + tick - 1, row], WHITE, 2)
        for start in (top - tick, bottom + 1):
            draw.line([column, start, column, start + tick - 1], WHITE, 2)


def _footer(legend: Legend, width: int, font: int, size: int) -> list[list[tuple[int, Image.Image]]]:
    """Flow the legend's items into lines of (x, item), with the scale bar at the right of the last."""
    keys = [legend.classes[number] for number in sorted(legend.classes)]
    classes = [_item("", _swatch(color, font), name, font) for name, color in keys[:_MOST_KEYS]]
    if len(keys) > _MOST_KEYS:
        classes.append(_item("", None, f"and {len(keys) - _MOST_KEYS} more", font))
    errors = [_item("", _swatch(color, font), name, font) for name, color in legend.errors.items()]
    bars = [
        _item(f"{name}  {low:.3g}", Image.fromarray(colors[None]).resize((6 * font, font)), f"{high:.3g}", font)
        for name, (colors, low, high) in legend.bars.items()
    ]
    lines: list[list[tuple[int, Image.Image]]] = []
    x = width
    for group in filter(None, (classes, errors, bars, [_item("", None, note, font) for note in legend.notes])):
        x = width
        for item in group:
            if x + item.width > width:
                lines.append([])
                x = 0
            lines[-1].append((x, item))
            x += item.width + font
    if legend.pixels_per_mm:
        longest = size / 4 / legend.pixels_per_mm
        power = 10 ** math.floor(math.log10(longest))
        length = max(digit * power for digit in (1, 2, 5) if digit == 1 or digit * power <= longest)
        bar = Image.new("RGB", (round(length * legend.pixels_per_mm), max(2, font // 5)), WHITE)
        item = _item("", bar, f"{length:g} mm", font)
        if x + item.width > width:
            lines.append([])
        lines[-1].append((width - item.width, item))
    return lines


def _swatch(color: Color, font: int) -> Image.Image:
    return Image.new("RGB", (round(0.85 * font),) * 2, color)


def _item(before: str, symbol: Image.Image | None, after: str, font: int) -> Image.Image:
    gap = font // 3
    start = _width(before, font) + gap if before else 0
    end = start + symbol.width + gap if symbol else start
    text = stencil(after, font, 14 * font)
    item = Image.new("RGB", (end + text.width, text.height))
    if before:
        stamp(item, stencil(before, font), 0, item.height / 2, WHITE, align=0)
    if symbol:
        item.paste(symbol, (start, (item.height - symbol.height) // 2))
    stamp(item, text, end, item.height / 2, WHITE, align=0)
    return item


@hide_from_bundles
def picture_grid(pictures: Sequence[Image.Image], *, columns: int | None = None, title: str = "") -> Image.Image:
    """Put pictures side by side at their own size, row by row.

    Args:
        pictures: such as those of `Overlay.planes`.
        columns: by default, as many as make the whole roughly square.
        title: a line above them all.

    Example:
        >>> from monai_ext.visualize import Overlay
        >>> pictures = [Overlay(sample["image"], sample["label"], style=each).planes() for each in ("outline", "fill")]
        >>> picture_grid(pictures, columns=1, title="Two styles").save("styles.png")
    """
    if not pictures:
        raise InputError("picture_grid needs at least one picture, but got none")
    if columns is not None and columns < 1:
        raise InputError(f"columns must be at least 1, not {columns!r}")
    gap, top = 2, 44 if title else 0
    cell = max(picture.width for picture in pictures) + gap
    square = round(math.sqrt(sum(picture.height for picture in pictures) / cell))
    columns = min(columns or max(1, square), len(pictures))
    rows = [pictures[start : start + columns] for start in range(0, len(pictures), columns)]
    heights = [max(picture.height for picture in row) + gap for row in rows]
    whole = Image.new("RGB", (columns * cell - gap, top + sum(heights) - gap))
    if title:
        stamp(whole, stencil(title, 20, whole.width - 28), 14, top / 2, WHITE, align=0)
    draw, rule = ImageDraw.Draw(whole), (64, 64, 64)
    for row, height in zip(rows, heights, strict=True):
        draw.rectangle([0, top - gap, whole.width, top - 1], rule)
        for number, picture in enumerate(row):
            whole.paste(picture, (number * cell, top))
            draw.rectangle([(number + 1) * cell - gap, top, (number + 1) * cell - 1, top + height], rule)
        top += height
    return whole
