"""The evaluation of several labels as a page, and as a table of every case."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy.special import logit

from monai_ext.classification.explain.maps import CASES_DRAWN, drawn_case
from monai_ext.io.tables.predictions import LABELLED, csv_bytes
from monai_ext.metrics.labels import UNKNOWN
from monai_ext.tasks.evaluation import Evaluation, Report
from monai_ext.tasks.predictor import Row
from monai_ext.visualize.figures import label_plots


class MultiLabelEvaluation(Evaluation):
    more_tables = (LABELLED,)
    template = "classification/multilabel/report.html.jinja"

    def report(self, rows: Sequence[Row], seen: Sequence[str], is_edited: Callable[[Path], bool]) -> Report:
        task, results = self.task, [row.result.values for row in rows]
        answers, chances = task.arrays(results, [self.targets[row.sample] for row in rows])
        is_wrong = (answers != UNKNOWN) & ((chances >= task.thresholds) != answers)
        cases = [
            {"image": row.sample.name, "learned_from": leak, "answers": own, "chances": p, "are_wrong": wrong}
            for row, leak, own, p, wrong in zip(rows, seen, answers.tolist(), chances, is_wrong.tolist(), strict=True)
        ]
        confidence = abs(logit(chances) - logit(np.clip(task.thresholds, 1e-12, 1 - 1e-12)))
        wrong = np.argwhere(is_wrong)[np.argsort(-confidence[is_wrong], kind="stable")].tolist()
        drawn = [cases[n] | {"number": k} | drawn_case(self.pool, task, rows[n], k) for n, k in wrong[:CASES_DRAWN]]
        context = {
            "plots": list(label_plots(answers, chances, task.names).values()),
            "cases": sorted(cases, key=lambda case: -sum(case["are_wrong"])),
            "wrong": len(wrong),
            "drawn": drawn,
        }
        table = [["image", *task.labelled_columns, "learned_from"]]
        for case, values in zip(cases, results, strict=True):
            table.append([case["image"], *task.labelled_cells(values, case["answers"]), case["learned_from"]])
        return Report(context, {LABELLED: csv_bytes(table)})
