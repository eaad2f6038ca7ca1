"""A classifier's evaluation as a page, and as a table of every case."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.special import softmax

from monai_ext.classification.explain.maps import heat_of, picture_of
from monai_ext.classification.scoring import Scores
from monai_ext.cohort.loading import ScanError, costing_one_scan, load_sample, without_name
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.tables.predictions import table_bytes
from monai_ext.jobs.leaks import Screened
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.reports import write_summary
from monai_ext.jobs.resume import Job
from monai_ext.models.decision import Decision
from monai_ext.models.pool import Pool
from monai_ext.visualize.figures import Plot, calibration_curve, plots
from monai_ext.visualize.render.palette import PALETTE

LABELLED = "predictions.labelled.csv"
_COLUMNS = ("image", "label", "prediction", "probability", "correct", "learned_from")
_MISTAKES_SHOWN = 12


def write_report(
    job: Job,
    pool: Pool,
    scored: Sequence[tuple[Sample, Scores]],
    labels: np.ndarray,
    probabilities: np.ndarray,
    screened: Screened,
    done: Outcome,
    facts: Mapping[str, Any],
) -> None:
    classes, decision = pool.model.classes, pool.model.decision
    rows = [
        (
            sample.name,
            classes[label],
            classes[scores.predicted],
            scores.probabilities[scores.predicted],
            int(label == scores.predicted),
            seen,
        )
        for (sample, scores), label, seen in zip(scored, labels, screened.seen, strict=True)
    ]
    cases = [dict(zip(_COLUMNS, row, strict=True)) for row in rows]
    order = sorted(range(len(cases)), key=lambda n: (cases[n]["correct"], -cases[n]["probability"]))  # type: ignore[operator]
    wrong = [n for n in order if not cases[n]["correct"]]
    write_summary(
        job,
        done,
        "classification/evaluation/report.html.jinja",
        facts,
        {LABELLED: table_bytes(_COLUMNS, rows)},
        alerts=screened.lines,
        decision=decision,
        plots=_plots(labels, probabilities, decision) if len(labels) else [],
        colors=["#333333", *(f"#{color.tobytes().hex()}" for color in PALETTE[1:])],
        cases=[cases[n] for n in order],
        wrong=len(wrong),
        mistakes=[cases[n] | _picture(pool, *scored[n]) for n in wrong[:_MISTAKES_SHOWN]],
    )


def _plots(labels: np.ndarray, chances: np.ndarray, decision: Decision) -> list[Plot]:
    order = [1, 0] if decision.positive == 0 else list(range(len(decision.classes)))
    labels, names = np.take(order, labels), [decision.classes[number] for number in order]
    found = plots(labels, chances[:, order], names)
    if calibration := decision.calibration:
        raw = softmax((np.log(chances.clip(1e-300)) - calibration.shifts) / calibration.scale, axis=1)
        before = calibration_curve(labels, raw[:, order], names)
        found["calibration"].curves.append(before._replace(number=2, name=f"{before.name}, before calibration"))
    return list(found.values())


def _picture(pool: Pool, sample: Sample, scores: Scores) -> dict[str, Any]:
    scan, heat, picture, note = None, None, None, ""
    try:
        with costing_one_scan(sample.name):
            scan = load_sample(sample, allow_nan=True)
            heat = heat_of(pool, scan, pool.prepare(scan.clone(), sample.name), sample.name, scores)
    except InputError as error:
        note = f"No Grad-CAM map: {without_name(error, sample.name)}"
    with suppress(ScanError), costing_one_scan(sample.name):
        picture = None if scan is None else picture_of(scan, heat, size=240)
    return {"spread": scores.spread[scores.predicted] if scores.spread else None, "picture": picture, "note": note}
