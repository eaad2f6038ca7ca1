"""A model's scores beside those of its baselines, which see no scan."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from monai_ext.cohort.samples import Sample
from monai_ext.metrics.bootstrap import difference_interval, resampled_scores, widened
from monai_ext.tasks.task import Task, shown

CONSTANT, VARIABLES = "constant", "variables"


def compared(
    task: Any,
    samples: Sequence[Sample],
    results: Sequence[Any],
    targets: Sequence[Any],
    figures: Mapping[str, Any],
    constant: Sequence[float],
    linear: torch.Tensor | None,
) -> dict[str, Any]:
    """``figures`` are those of the model's results, and ``linear`` has the linear model's output for each scan."""
    plain, units = task.uncorrected(), [sample.unit() for sample in samples]
    theirs = {CONSTANT: [plain.values(torch.tensor([constant], dtype=task.loss_dtype))] * len(samples)}
    if linear is not None:
        theirs[VARIABLES] = [plain.values(output[None]) for output in linear.to(task.loss_dtype)]
    own_draws, found = resampled_scores(task.scorer(results, targets), units), {}
    for kind, others in theirs.items():
        scores, draws = plain.figures(samples, others, targets), resampled_scores(plain.scorer(others, targets), units)
        intervals = {name: scores["intervals"][name] for name in task.titles}
        if kind == CONSTANT:  # Its AUC is one half, however few the scans.
            intervals |= {name: None for name in task.titles if _is_fixed(draws[name])}
        differences: dict[str, Any] = dict.fromkeys(task.titles) | {"intervals": dict.fromkeys(task.titles)}
        for name in (name for name in task.titles if None not in (figures[name], scores[name])):
            differences[name] = figures[name] - scores[name]
            if ends := figures["intervals"][name]:
                pair = (figures[name], *ends), (scores[name], *(intervals[name] or [scores[name]] * 2))
                paired = difference_interval(*pair, _correlation(own_draws[name], draws[name]))
                differences["intervals"][name] = widened(paired, own_draws[name] - draws[name])
        found[kind] = {name: scores[name] for name in task.titles} | {"intervals": intervals, "difference": differences}
    return found


def titles_of(task: Any) -> dict[str, str]:
    names = ", ".join(feature.name for feature in task.config.features or ())
    return {CONSTANT: task.constant, VARIABLES: f"a linear model on {names} alone"}


def verdicts(task: Task, metrics: Mapping[str, Any]) -> list[str]:
    """A line for each baseline, and whether the model beats them all. They go by the first defined score."""
    baselines, lines, gains = metrics.get("baselines") or {}, [], []
    name = next((name for name in task.better or task.titles if metrics[name] is not None), None)
    if not baselines or name is None or any(scores[name] is None for scores in baselines.values()):
        return []
    for kind, scores in baselines.items():
        digits, ends = task.digits(name), scores["difference"]["intervals"][name]
        line = f"Baseline, {titles_of(task)[kind]}: {task.titles[name]} {shown(scores[name], digits)}. "
        line += f"The model differs by {scores['difference'][name]:+.{digits}f}"
        lines.append(line + (f" ({ends[0]:+.{digits}f} to {ends[1]:+.{digits}f})." if ends else "."))
        gains.append(np.multiply(ends or [np.nan] * 2, task.better.get(name, np.nan)))
    if np.isnan(gains).any() or any((metrics.get("overlap") or {}).values()):  # A leak would pass for help.
        return lines
    if np.min(gains) > 0:
        return [*lines, "The scan helped."]
    is_worse = np.max(gains, axis=1).min() < 0
    return [*lines, "The model does worse than a baseline." if is_worse else "The scan has not been shown to help."]


def _is_fixed(draws: np.ndarray) -> bool:
    return len(np.unique(draws[np.isfinite(draws)].round(12))) < 2


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    both = np.isfinite(first) & np.isfinite(second)
    first, second = first[both], second[both]
    return 0.0 if _is_fixed(first) or _is_fixed(second) else float(np.corrcoef(first, second)[0, 1])
