"""The scores of each site, scanner or other subgroup, and which of them do much worse than the rest."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from monai_ext.cohort.numbers import category_key, is_missing
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.metrics.bootstrap import difference_interval
from monai_ext.tasks.evaluation import Evaluation
from monai_ext.tasks.predictor import Row
from monai_ext.tasks.task import Task, shown
from monai_ext.wording import counted

_MOST_SUBGROUPS = 50
_NOT_GIVEN = "(not given)"
_MUCH_LESS = 0.05  # Of a score such as AUC or Dice.
_MUCH_MORE = 1.25  # Times an error.


def check_subgroups(samples: Sequence[Sample]) -> None:
    for place, (column, _) in enumerate(samples[0].subgroups):
        if (count := len(set(_names(samples, place)))) > _MOST_SUBGROUPS:
            raise InputError(
                f"--by {column} would make {count} groups, and the limit is {_MOST_SUBGROUPS}; put numbers into ranges"
            )


def broken_down(evaluation: Evaluation, rows: Sequence[Row]) -> dict[str, dict[str, Any]]:
    """By column and by value. ``worse`` has the other scans' figure for each score that is much worse here."""
    samples, found = evaluation.samples, dict[str, dict[str, Any]]()
    for place, (column, _) in enumerate(samples[0].subgroups):
        names = dict(zip(samples, _names(samples, place), strict=True))
        listed = Counter({sample.identity(): names[sample] for sample in reversed(samples)}.values())
        found[column] = groups = {}
        for name in sorted(listed, key=lambda name: (name == _NOT_GIVEN, name.isdecimal() and len(name), name)):
            own, rest = ([row for row in rows if (names[row.sample] == name) == side] for side in (True, False))
            groups[name] = {"count": len(own), "failed": listed[name] - len(own), **_beside(evaluation, own, rest)}
    return found


def shortfalls(task: Task, metrics: Mapping[str, Any]) -> list[str]:
    """A sentence for each group that does much worse."""

    def against(score: str, *values: float) -> str:
        return f"{task.titles[score]} " + " against ".join(shown(value, task.digits(score)) for value in values)

    return [
        f"Where {column} is {name}, the {counted(own['count'], 'scan does', 'scans do')} much worse than the rest: "
        f"{', '.join(against(score, own[score], rest) for score, rest in own['worse'].items())}."
        for column, groups in metrics.get("by", {}).items()
        for name, own in groups.items()
        if own["worse"]
    ]


def _beside(evaluation: Evaluation, own: Sequence[Row], rest: Sequence[Row]) -> dict[str, Any]:
    task, figures = evaluation.task, evaluation.figures(own)
    can_tell = all(len({row.sample.unit() for row in part}) > 1 for part in (own, rest))
    return {score: figures[score] for score in task.titles} | {
        "intervals": {score: figures["intervals"].get(score) for score in task.titles},
        "worse": _much_worse(task, figures, evaluation.figures(rest)) if can_tell else {},
    }


def _names(samples: Sequence[Sample], place: int) -> list[str]:
    """Cells that differ only as ``A`` and ``a`` do get the first spelling."""
    firsts: dict[str, str] = {}
    cells = (sample.subgroups[place].text for sample in samples)
    return [_NOT_GIVEN if is_missing(cell) else firsts.setdefault(category_key(cell), cell) for cell in cells]


def _much_worse(task: Task, own: Mapping[str, Any], rest: Mapping[str, Any]) -> dict[str, float]:
    """The gap must be large, and its interval must leave out 0."""
    found = {}
    for score, sign in task.better.items():
        if own[score] is None or rest[score] is None:
            continue
        pair = ((one[score], *(one["intervals"].get(score) or [one[score]] * 2)) for one in (own, rest))
        is_large = own[score] <= rest[score] - _MUCH_LESS if sign > 0 else own[score] >= _MUCH_MORE * rest[score]
        if is_large and np.multiply(difference_interval(next(pair), next(pair)), sign).max() < 0:
            found[score] = rest[score]
    return found
