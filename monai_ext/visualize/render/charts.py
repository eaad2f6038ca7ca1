"""Charts of a model's results. They use Matplotlib's objects alone, so any thread may draw them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from monai_ext.visualize.render.palette import PALETTE, palette_indices
from monai_ext.visualize.render.text import printable

_MOST_NAMED = 12  # More classes than this get no legend, and no counts in their cells.
_LONGEST_NAME = 18


class Curve(NamedTuple):
    """A line in a class's colour, or in dark grey for class 0 and for all classes together."""

    number: int
    name: str
    note: str
    x: np.ndarray
    y: np.ndarray


class Scatter(NamedTuple):
    """A dot for each case."""

    title: str
    x_name: str
    y_name: str
    x: np.ndarray
    y: np.ndarray
    levels: Sequence[float] | None
    """The heights of a solid line and of dashed ones. With None, the axes are alike and have the line y = x."""

    def ticks(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each axis, which runs from the first to the last."""
        both = np.concatenate([self.x, self.y])
        spans = (both, both) if self.levels is None else (self.x, np.array([*self.y, *self.levels, 0]))
        x, y = (MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(own.min(), own.max()) for own in spans)
        return np.array(x), np.array(y)


def scatter_chart(plot: Scatter) -> Image.Image:
    axes, (x, y) = _axes(plot.title, plot.x_name, plot.y_name, 0.18, 0.13), plot.ticks()
    if plot.levels is None:
        axes.plot(x, y, linestyle=(0, (4, 4)), color="0.65", linewidth=1)
    for number, level in enumerate(plot.levels or ()):
        axes.axhline(level, linestyle=(0, (4, 4)) if number else "-", color="0.4", linewidth=1)
    axes.plot(plot.x, plot.y, "o", color="#0072b2", alpha=0.6, markersize=4, clip_on=False)
    axes.set(xticks=x, yticks=y, xlim=x[[0, -1]], ylim=y[[0, -1]])
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    return _picture(axes)


def confusion_chart(matrix: np.ndarray, names: Sequence[str]) -> Image.Image:
    """Show counts, shaded by their share of each true class."""
    shown = [_short(name) for name in names]
    slanted = max(map(len, shown)) * len(shown) > 32
    room = 0.13 + 0.0135 * max(map(len, shown))
    axes = _axes("Confusion matrix", "Predicted class", "True class", room, room if slanted else 0.13)
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ticks = range(0, len(shown), -(-len(shown) // (2 * _MOST_NAMED)))
    labels = [shown[tick] for tick in ticks]
    axes.set_xticks(
        ticks, labels, parse_math=False, usetex=False, rotation=60 * slanted, ha="right" if slanted else "center"
    )
    axes.set_yticks(ticks, labels, parse_math=False, usetex=False)
    axes.tick_params(length=0)
    if len(shown) <= _MOST_NAMED:
        for (row, column), count in np.ndenumerate(matrix):
            text = f"{count}\n{shares[row, column]:.0%}" if len(shown) <= 4 else str(count)
            color = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, text, ha="center", va="center", color=color, size=min(13, 84 / len(shown)))
    return _picture(axes)


def curve_chart(
    title: str, x_name: str, y_name: str, curves: Sequence[Curve], *, diagonal: bool, dots: bool = False
) -> Image.Image:
    """Show curves in the unit square, with the line y = x if it means something."""
    axes = _axes(title, x_name, y_name, 0.14, 0.13)
    if diagonal:
        axes.plot([0, 1], [0, 1], linestyle=(0, (4, 4)), color="0.65", linewidth=1)
    lines = []
    for curve in curves:
        color = PALETTE[palette_indices(np.array(curve.number))] / 255 if curve.number else "0.2"
        lines += axes.plot(curve.x, curve.y, color=color, linewidth=1.8, marker="o" if dots else "", markersize=5)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    if 0 < len(curves) <= _MOST_NAMED:
        place: Any = "lower right" if diagonal else "lower left"
        legend = axes.legend(lines, ["-"] * len(lines), loc=place, fontsize=9, edgecolor="0.9")
        for text, curve in zip(legend.get_texts(), curves, strict=True):
            text.set(text=f"{_short(curve.name)} ({curve.note})", parse_math=False, usetex=False)
    return _picture(axes)


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 7]}…{name[-6:]}"


def _axes(title: str, x_name: str, y_name: str, left: float, bottom: float) -> Axes:
    # Margins are fixed, since a layout engine would double the time.
    axes = Figure(figsize=(4.8, 4.8), dpi=125).add_axes((left, bottom, 0.96 - left, 0.92 - bottom))
    axes.set_title(title, y=1.01)
    axes.set(xlabel=x_name, ylabel=y_name)
    return axes


def _picture(axes: Axes) -> Image.Image:
    assert isinstance(axes.figure, Figure)
    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    axes.figure.clear()
    return picture
