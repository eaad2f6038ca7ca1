"""The page of a segmentation's scores, with pictures of its worst cases."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.data import MetaTensor

from monai_ext.cohort.loading import costing_one_scan, load_sample, without_name
from monai_ext.errors import InputError
from monai_ext.jobs.leaks import Screened
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.reports import write_summary
from monai_ext.jobs.resume import Job
from monai_ext.jobs.task import Entry
from monai_ext.segmentation.grids import ScanGrid
from monai_ext.segmentation.masks import read_mask
from monai_ext.visualize import Overlay
from monai_ext.visualize.encode.png import png

_CASES_DRAWN = 6


def write_report(
    job: Job,
    done: Outcome,
    screened: Screened,
    classes: Mapping[int, str],
    facts: Mapping[str, Any],
) -> None:
    names = [name for value, name in classes.items() if value]
    cases: list[dict[str, Any]] = []
    for entry, seen in zip(screened.scored, screened.seen, strict=True):
        dices = {name: dice for name, dice in zip(names, entry.result.values["dice"], strict=True) if dice is not None}
        worst = min(dices, key=dices.__getitem__, default=None)
        mean = float(np.mean(list(dices.values()))) if dices else None
        cases.append({"entry": entry, "dice": mean, "worst": worst, "least": dices.get(worst or ""), "seen": seen})
    cases.sort(key=lambda case: 2 if case["dice"] is None else case["dice"])
    flawed = [case for case in cases if case["dice"] not in (None, 1) and not case["entry"].result.error]
    drawn = [case | _picture(job, case["entry"], classes) for case in flawed[:_CASES_DRAWN]]
    context = {"alerts": screened.lines, "cases": cases, "drawn": drawn}
    write_summary(job, done, "segmentation/evaluation/report.html.jinja", facts, {}, **context)


def _picture(job: Job, entry: Entry, classes: Mapping[int, str]) -> dict[str, Any]:
    sample, written = entry.sample, job.task.files_of(entry.sample, entry.key)
    if any(map(job.outputs.is_changed, written)):
        return {"picture": None, "note": "No picture: its mask has been edited, and the scores are the model's."}
    try:
        with costing_one_scan(sample.name):
            scan = load_sample(sample, allow_nan=True)
            grid = ScanGrid.of(scan, sample)
            masks = (read_mask(path, grid, sample.name, classes).classes for path in (*sample.masks, *written))
            layers = [MetaTensor(mask.label_map(classes)[None], affine=scan.affine) for mask in masks]
            overlay = Overlay(scan, *layers, class_names=dict(classes), channels=[0])
            return {"picture": png(overlay.planes(through="error", size=240), 6), "note": ""}
    except InputError as error:
        return {"picture": None, "note": f"No picture: {without_name(error, sample.name)}"}
