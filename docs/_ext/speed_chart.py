"""``speed-chart``: the first table under "Transforms" on the same page, as bars."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure
from sphinx.application import Sphinx

from _ext.generated import Generated

_THEMES = {"light": ("#222222", "#3d9bd4"), "dark": ("#dddddd", "#2f86b8")}  # Ink and bars.

Row = dict[str, str]


class SpeedChart(Generated):
    def lines(self) -> Iterator[str]:
        rows = read_table(Path(self.env.doc2path(self.env.docname)).read_text(encoding="utf-8"))
        for theme, (ink, bars) in _THEMES.items():
            colors = dict.fromkeys(
                ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), ink
            )
            with matplotlib.style.context(colors):
                _chart(rows, ink, bars).savefig(file := self.picture_file(f"speed-{theme}.svg"), transparent=True)
            yield self.image(file, "The table's ratios as bars, with their targets", css_class=f"only-{theme}")


def read_table(page: str) -> list[Row]:
    lines = page.partition("\n## Transforms\n")[2].splitlines()
    table = itertools.takewhile(lambda line: line[:1] == "|", itertools.dropwhile(lambda line: line[:1] != "|", lines))
    header, _, *rows = ([cell.strip().replace("`", "") for cell in line.strip("|").split("|")] for line in table)
    return [dict(zip(header, row, strict=True)) for row in rows]


def _times(cell: str) -> float:
    """Read the number before the × of a cell. One with none gets no mark."""
    found = re.search(r"([\d.]+)×", cell)
    return float(found[1]) if found else float("nan")


def _chart(rows: list[Row], ink: str, bars: str) -> Figure:
    figure = Figure(figsize=(8, 0.7 + 0.33 * len(rows)), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    ratios, targets = ([_times(row[column]) for row in rows] for column in ("Ratio", "Target"))
    axes.barh(places, ratios, height=0.62, color=bars, tick_label=[row["Work"] for row in rows])
    axes.plot(targets, places, "|", color=ink, markersize=17, markeredgewidth=1.5, label="Target")
    for place, row, ratio, target in zip(places, rows, ratios, targets, strict=True):
        axes.annotate(row["Ratio"], (max(ratio, target), place), (6, 0), textcoords="offset points", va="center")
    axes.set(xlabel="Times as fast as MONAI", xlim=(0, 1.14 * max(ratios)), ylim=(len(rows) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.legend(frameon=False, loc="upper right")
    return figure


def setup(app: Sphinx) -> None:
    app.add_directive("speed-chart", SpeedChart)
