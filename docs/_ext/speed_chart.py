"""``speed-chart``: the first table under "Transforms" on the same page, as bars."""

import itertools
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
            yield self.image(file, "The table's ratios as bars", css_class=f"only-{theme}")


def read_table(page: str) -> list[Row]:
    lines = page.partition("\n## Transforms\n")[2].splitlines()
    table = itertools.takewhile(lambda line: line[:1] == "|", itertools.dropwhile(lambda line: line[:1] != "|", lines))
    header, _, *rows = ([cell.strip().replace("`", "") for cell in line.strip("|").split("|")] for line in table)
    return [dict(zip(header, row, strict=True)) for row in rows]


def _chart(rows: list[Row], ink: str, bars: str) -> Figure:
    figure = Figure(figsize=(5.5, 0.7 + 0.28 * len(rows)), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    ratios = [float(row["Ratio"].removesuffix("×")) for row in rows]
    drawn = axes.barh(places, ratios, height=0.62, color=bars, tick_label=[row["Work"] for row in rows])
    axes.bar_label(drawn, [row["Ratio"] for row in rows], padding=4)
    axes.set(xlabel="Times as fast as MONAI", xlim=(0, 1.2 * max(ratios)), ylim=(len(rows) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    return figure


def setup(app: Sphinx) -> None:
    app.add_directive("speed-chart", SpeedChart)
