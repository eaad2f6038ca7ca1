"""The page of a segmentation's scores, with pictures of its worst cases."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import MetaTensor

from monai_ext.cohort.loading import costing_one_scan, load_sample, without_name
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.reports import write_summary
from monai_ext.jobs.task import Entry
from monai_ext.segmentation.evaluation.summary import RESAMPLES
from monai_ext.segmentation.grids import ScanGrid, read_mask
from monai_ext.visualize import Overlay
from monai_ext.visualize.encode.png import png

_CASES_DRAWN = 6


def write_report(done: Outcome, scored: Sequence[Entry], classes: Mapping[int, str], facts: Mapping[str, Any]) -> None:
    names = [name for value, name in classes.items() if value]
    cases: list[dict[str, Any]] = []
    for sample, _, (values, _, _) in scored:
        dices = {name: dice for name, dice in zip(names, values["dice"], strict=True) if dice is not None}
        worst = min(dices, key=dices.__getitem__, default=None)
        mean = float(np.mean(list(dices.values()))) if dices else None
        mask = sample.masks[1] if len(sample.masks) > 1 else done.out / values["mask"]
        cases.append({"sample": sample, "mask": mask, "dice": mean, "worst": worst, "least": dices.get(worst or "")})
    cases.sort(key=lambda case: 2 if case["dice"] is None else case["dice"])
    flawed = [case for case in cases if case["dice"] not in (None, 1)][:_CASES_DRAWN]
    drawn = [case | _picture(case["sample"], case["mask"], classes) for case in flawed]
    write_summary(
        done, "segmentation/evaluation/report.html.jinja", facts, resamples=RESAMPLES, cases=cases, drawn=drawn
    )


def _picture(sample: Sample, mask: Path, classes: Mapping[int, str]) -> dict[str, Any]:
    try:
        with costing_one_scan(sample.name):
            scan = load_sample(sample, allow_nan=True)
            grid = ScanGrid.of(scan, sample)
            masks = (read_mask(path, grid, sample.name).astype(np.int32) for path in (sample.masks[0], mask))
            layers = [MetaTensor(values[None], affine=scan.affine) for values in masks]
            overlay = Overlay(scan, *layers, class_names=dict(classes), channels=[0])
            return {"picture": png(overlay.planes(through="error", size=240), 6), "note": ""}
    except InputError as error:
        return {"picture": None, "note": f"No picture: {without_name(error, sample.name)}"}
