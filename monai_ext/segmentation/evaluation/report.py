"""The page of a segmentation's scores, with pictures of its worst cases."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import MetaTensor

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.loading import costing_one_scan, load_sample, without_name
from monai_ext.errors import InputError
from monai_ext.segmentation.evaluation.scoring import MaskScorer
from monai_ext.segmentation.masks import read_mask
from monai_ext.tasks.evaluation import Report
from monai_ext.tasks.predictor import Row
from monai_ext.visualize import Overlay
from monai_ext.visualize.encode.png import png

_CASES_DRAWN = 6


def report_of(
    scorer: MaskScorer, rows: Sequence[Row], seen: Sequence[str], is_edited: Callable[[Path], bool]
) -> Report:
    names = scorer.labels.names[1:]
    cases: list[dict[str, Any]] = []
    for row, leak in zip(rows, seen, strict=True):
        dices = {name: dice for name, dice in zip(names, row.result.values["dice"], strict=True) if dice is not None}
        worst = min(dices, key=dices.__getitem__, default=None)
        mean = float(np.mean(list(dices.values()))) if dices else None
        case = {"row": row, "dice": mean, "worst": worst, "least": dices.get(worst or ""), "seen": leak}
        cases.append(case | {"agreement": row.result.values.get("agreement")})
    cases.sort(key=lambda case: 2 if case["dice"] is None else case["dice"])
    flawed = [case for case in cases if case["dice"] not in (None, 1) and not case["row"].result.error]
    drawn = [case | _picture(scorer, case["row"], is_edited) for case in flawed[:_CASES_DRAWN]]
    return Report({"cases": cases, "drawn": drawn, "labels": scorer.labels, "has_agreement": scorer.has_agreement})


def _picture(scorer: MaskScorer, row: Row, is_edited: Callable[[Path], bool]) -> dict[str, Any]:
    sample, labels, written = row.sample, scorer.labels, scorer.files_of(row.sample, row.key)
    if any(map(is_edited, written)):
        return {"picture": None, "note": "No picture: its mask has been edited, and the scores are the model's."}
    try:
        with costing_one_scan(sample.name):
            scan = load_sample(sample, allow_nan=True)
            grid = ScanGrid.of(scan, sample)
            masks = [read_mask(path, grid, sample.name, labels).labels for path in (*sample.masks, *written)]
            ignored, shown = masks[0] == labels.ignore, _shown_values(labels)
            layers = [MetaTensor(np.where(ignored, 0, shown[mask])[None], affine=scan.affine) for mask in masks]
            overlay = Overlay(scan, *layers, class_names=labels.by_value, channels=[0])
            note = f"Neither mask is drawn in the {100 * ignored.mean():.3g}% of the scan that is ignored." * bool(
                ignored.any()
            )
            return {"picture": png(overlay.planes(through="error", size=240), 6), "note": note}
    except InputError as error:
        return {"picture": None, "note": f"No picture: {without_name(error, sample.name)}"}


def _shown_values(labels: LabelSet) -> np.ndarray:
    """By label value, the value of the last class that has it. So a region is drawn over those that hold it."""
    membership = labels.membership()
    shown = np.zeros(len(membership), np.int32)
    for value, members in zip(labels.values[1:], membership.T, strict=True):
        shown[members] = value
    return shown
