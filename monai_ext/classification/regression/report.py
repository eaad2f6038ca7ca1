"""A regressor's evaluation as a page, and as a table of every case."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monai_ext.classification.explain.maps import CASES_DRAWN, drawn_case
from monai_ext.io.tables.predictions import LABELLED, csv_bytes
from monai_ext.tasks.evaluation import Evaluation, Report
from monai_ext.tasks.predictor import Row
from monai_ext.visualize.figures import scatters

_COLUMNS = ("image", "label", "prediction", "difference", "learned_from")


class RegressorEvaluation(Evaluation):
    more_tables = (LABELLED,)
    template = "classification/regression/report.html.jinja"

    def report(self, rows: Sequence[Row], seen: Sequence[str], is_edited: Callable[[Path], bool]) -> Report:
        results = [row.result.values for row in rows]
        predicted, true = self.task.arrays(results, [self.targets[row.sample] for row in rows])
        columns = [row.sample.name for row in rows], true, predicted, predicted - true, seen
        cases: list[dict[str, Any]] = [dict(zip(_COLUMNS, cells, strict=True)) for cells in zip(*columns, strict=True)]
        order = np.argsort(-abs(predicted - true), kind="stable")
        drawn = [cases[n] | drawn_case(self.pool, self.task, rows[n], 0) for n in order[:CASES_DRAWN]]
        context = {
            "plots": list(scatters(predicted, true, self.task.name).values()) if rows else [],
            "names": columns[0],
            "cases": [cases[n] for n in order],
            "drawn": drawn,
        }
        return Report(context, {LABELLED: csv_bytes([_COLUMNS, *(case.values() for case in cases)])})
