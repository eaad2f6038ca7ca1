"""A classifier's evaluation as a page, and as a table of every case."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from monai_ext.classification.decision import Decision, Scores
from monai_ext.classification.explain.maps import CASES_DRAWN, drawn_case
from monai_ext.io.tables.predictions import LABELLED, csv_bytes
from monai_ext.tasks.evaluation import Evaluation, Report
from monai_ext.tasks.predictor import Row
from monai_ext.visualize.figures import Plot, calibration_curve, plots

_COLUMNS = ("image", "label", "prediction", "probability", "correct", "learned_from")


class ClassifierEvaluation(Evaluation):
    more_tables = (LABELLED,)
    template = "classification/evaluation/report.html.jinja"

    def figures(self, rows: Sequence[Row]) -> dict[str, Any]:
        spreads = [spread for row in rows if (spread := row.result.values["spread"])]
        return super().figures(rows) | {"spread": float(np.mean(spreads)) if spreads else None}

    def report(self, rows: Sequence[Row], seen: Sequence[str], is_edited: Callable[[Path], bool]) -> Report:
        classes, decision = self.task.classes, self.task.decision
        scored = [(row.sample, Scores(**row.result.values)) for row in rows]
        labels = np.array([self.targets[row.sample] for row in rows], int)
        cases: list[dict[str, Any]] = []
        for (sample, scores), label, leak in zip(scored, labels, seen, strict=True):
            called = scores.predicted
            cells = (
                sample.name,
                classes[label],
                classes[called],
                scores.probabilities[called],
                int(label == called),
                leak,
            )
            cases.append(dict(zip(_COLUMNS, cells, strict=True)))
        chances = self.task.probabilities([row.result.values for row in rows])
        # Under a threshold of 0.1, a yes at 0.6 is more confident than a no at 0.91.
        odds = chances / decision.bars().clip(1e-12)
        confidence = [odds[n, scores.predicted] / odds[n].sum() for n, (_, scores) in enumerate(scored)]
        order = sorted(range(len(cases)), key=lambda n: (cases[n]["correct"], -confidence[n]))
        wrong = [n for n in order if not cases[n]["correct"]]
        context = {
            "decision": decision,
            "plots": _plots(labels, chances, decision) if rows else [],
            "cases": [cases[n] for n in order],
            "wrong": len(wrong),
            "mistakes": [cases[n] | self._drawn(rows[n]) for n in wrong[:CASES_DRAWN]],
        }
        return Report(context, {LABELLED: csv_bytes([_COLUMNS, *(case.values() for case in cases)])})

    def notes(self) -> list[str]:
        return [self.task.decision.guess()] if self.task.decision.is_guessed else []

    def _drawn(self, row: Row) -> dict[str, Any]:
        scores = Scores(**row.result.values)
        spread = scores.spread[scores.predicted] if scores.spread else None
        bar = self.task.decision.bars()[scores.predicted]
        return drawn_case(self.pool, self.task, row, 0) | {"spread": spread, "bar": bar}


def _plots(labels: np.ndarray, chances: np.ndarray, decision: Decision) -> list[Plot]:
    order = [1, 0] if decision.positive == 0 else list(range(len(decision.classes)))
    labels, names = np.take(order, labels), [decision.classes[number] for number in order]
    found = plots(labels, chances[:, order], names)
    if calibration := decision.calibration:
        raw = softmax((np.log(chances.clip(1e-300)) - calibration.shifts) / calibration.scale, axis=1)
        before = calibration_curve(labels, raw[:, order], names)
        found["calibration"].curves.append(before._replace(number=2, name=f"{before.name}, before calibration"))
    return list(found.values())
