"""What a reader of the scores must not overlook: each scan's worst class, and the classes that only one mask has."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monai_ext.tasks.predictor import Row

_GAPS_DRAWN, _WORST_DRAWN = 12, 6
_KEYS = ("dice", "labelled", "predicted")


class ScoredScan(NamedTuple):
    number: int
    """Its place among the rows, which names it in a link."""
    row: Row
    seen: str
    dices: dict[str, float]
    """Of the classes that either mask has."""
    missed: dict[str, float]
    """The millilitres of each class that only the label has."""
    spurious: dict[str, float]
    """The same for the prediction."""

    @classmethod
    def of(cls, number: int, row: Row, seen: str, names: Sequence[str]) -> "ScoredScan":
        dices, true, found = (dict(zip(names, row.result.values[key], strict=True)) for key in _KEYS)
        missed = {name: true[name] for name in names if true[name] and not found[name]}
        spurious = {name: found[name] for name in names if found[name] and not true[name]}
        return cls(number, row, seen, {n: dice for n, dice in dices.items() if dice is not None}, missed, spurious)

    @property
    def dice(self) -> float | None:
        return float(np.mean(list(self.dices.values()))) if self.dices else None

    @property
    def worst(self) -> str | None:
        return min(self.dices, key=lambda name: (self.dices[name], -self.missed.get(name, 0)), default=None)


class Finding(NamedTuple):
    """A class of a scan."""

    scan: ScoredScan
    name: str
    kind: str = "worst"
    """Or ``missed`` or ``spurious``."""
    millilitres: float = 0


def gaps_in(scans: Sequence[ScoredScan]) -> list[Finding]:
    """Missed classes and then spurious ones, the largest first. A scan with no usable prediction is named elsewhere."""
    gaps = [
        Finding(scan, name, kind, size)
        for scan in scans
        if not scan.row.result.error
        for kind, sizes in (("missed", scan.missed), ("spurious", scan.spurious))
        for name, size in sizes.items()
    ]
    return sorted(gaps, key=lambda gap: (gap.kind, -gap.millilitres))


def to_draw(gaps: Sequence[Finding], worst_first: Sequence[ScoredScan]) -> list[Finding]:
    """Each scan's largest gap comes before any scan's second, or one empty mask would take every picture."""
    counters = defaultdict[int, Iterator[int]](itertools.count)
    turns = sorted((next(counters[gap.scan.number]), place) for place, gap in enumerate(gaps))
    drawn = [gaps[place] for place in sorted(place for _, place in turns[:_GAPS_DRAWN])]
    taken = {(gap.scan.number, gap.name) for gap in drawn}
    flawed = (scan for scan in worst_first if scan.dice not in (None, 1) and not scan.row.result.error)
    others = [Finding(scan, name) for scan in flawed if (name := scan.worst) and (scan.number, name) not in taken]
    return drawn + others[:_WORST_DRAWN]
