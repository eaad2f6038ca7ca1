"""An evaluation as one HTML file that needs no other."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from monai_ext.classification.evaluation.intervals import RESAMPLES
from monai_ext.classification.explain.maps import heat_of, picture_of
from monai_ext.classification.scoring import Scores
from monai_ext.cohort.loading import ScanError, costing_one_scan, load_sample, without_name
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.reports import write_summary
from monai_ext.models.pool import Pool
from monai_ext.visualize.figures import charts

_MISTAKES_SHOWN = 12


def write_report(
    pool: Pool,
    scored: Sequence[tuple[Sample, Scores]],
    labels: np.ndarray,
    probabilities: np.ndarray,
    done: Outcome,
    facts: Mapping[str, Any],
) -> None:
    classes = pool.model.classes
    wrong = np.flatnonzero(probabilities.argmax(1) != labels)
    worst = wrong[np.argsort(-probabilities[wrong].max(1), kind="stable")][:_MISTAKES_SHOWN]
    write_summary(
        done,
        "classification/evaluation/report.html.jinja",
        facts,
        resamples=RESAMPLES,
        charts=list(charts(labels, probabilities, classes)) if len(labels) else [],
        wrong=len(wrong),
        mistakes=[_mistake(pool, classes[labels[index]], *scored[index]) for index in worst],
    )


def _mistake(pool: Pool, label: str, sample: Sample, scores: Scores) -> dict[str, Any]:
    number = scores.winner
    scan, heat, picture, note = None, None, None, ""
    try:
        with costing_one_scan(sample.name):
            scan = load_sample(sample, allow_nan=True)
            heat = heat_of(pool, scan, pool.prepare(scan.clone(), sample.name), sample.name, scores)
    except InputError as error:
        note = f"No Grad-CAM map: {without_name(error, sample.name)}"
    with suppress(ScanError), costing_one_scan(sample.name):
        picture = None if scan is None else picture_of(scan, heat, size=240)
    return {
        "name": sample.name,
        "label": label,
        "predicted": pool.model.classes[number],
        "probability": scores.probabilities[number],
        "spread": scores.spread[number] if scores.spread else None,
        "picture": picture,
        "note": note,
    }
