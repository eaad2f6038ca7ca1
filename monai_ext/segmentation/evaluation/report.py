"""The page of a segmentation's scores, with pictures of what went wrong."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.loading import costing_one_scan, load_sample, without_name
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.jobs.view_command import view_command
from monai_ext.models.labels import sections_of
from monai_ext.segmentation.evaluation.findings import Finding, ScoredScan, gaps_in, to_draw
from monai_ext.segmentation.evaluation.scoring import MaskScorer
from monai_ext.segmentation.mask_layers import scored_layers
from monai_ext.tasks.evaluation import Report
from monai_ext.tasks.predictor import Row
from monai_ext.visualize import Overlay
from monai_ext.visualize.close_up import close_up
from monai_ext.visualize.encode.png import png
from monai_ext.visualize.inputs.window import CT_WINDOWS, tissue_window

VIEW_CONFIG = "view.json"
"""Beside the report. It has the classes for the report's commands, which could not list a hundred."""


def report_of(
    scorer: MaskScorer, rows: Sequence[Row], seen: Sequence[str], is_edited: Callable[[Path], bool], out: Path
) -> Report:
    labels, names = scorer.labels, scorer.labels.names[1:]
    scans = [ScoredScan.of(n, row, leak, names) for n, (row, leak) in enumerate(zip(rows, seen, strict=True))]
    scans.sort(key=lambda scan: 2 if (dice := scan.dice) is None else dice)
    gaps = gaps_in(scans)
    findings, pictures = to_draw(gaps, scans), {}
    for scan in {finding.scan.number: finding.scan for finding in findings}.values():
        own, sample = [finding.name for finding in findings if finding.scan is scan], scan.row.sample
        written = scorer.files_of(sample, scan.row.key)
        label, prediction = *sample.masks, *written
        drawn = _pictures(sample, label, prediction, labels, own, any(map(is_edited, written)))
        for name, picture in zip(own, drawn, strict=True):
            command = view_command(sample, label=label, pred=prediction, config=out / VIEW_CONFIG, at=name)
            pictures[scan.number, name] = picture | {"image": sample.name, "command": command}
    context = {
        "scans": scans,
        "gaps": _by_class(gaps),
        "drawn": [(finding, pictures[finding.scan.number, finding.name]) for finding in findings],
        "anchors": {(one.scan.number, one.name): f"drawn-{place}" for place, one in enumerate(findings)},
        "dots": {name: _dots(scans, name) for name in names},
        "labels": labels,
        "has_agreement": scorer.has_agreement,
    }
    config = json.dumps(sections_of(labels), indent=2, default=lambda section: section.model_dump(exclude_none=True))
    return Report(context, {VIEW_CONFIG: f"{config}\n".encode()})


def _by_class(gaps: Sequence[Finding]) -> dict[str, dict[str, list[Finding]]]:
    found: dict[str, dict[str, list[Finding]]] = {}
    for gap in gaps:
        found.setdefault(gap.kind, {}).setdefault(gap.name, []).append(gap)
    return found


def _dots(scans: Sequence[ScoredScan], name: str) -> dict[int, list[ScoredScan]]:
    """By the class's Dice in hundredths. A dot for each of 100 classes in 1,000 scans would be too much for a page."""
    dots: dict[int, list[ScoredScan]] = {}
    for scan in (scan for scan in scans if name in scan.dices):
        dots.setdefault(round(100 * scan.dices[name]), []).append(scan)
    return dots


def _pictures(
    sample: Sample, label: Path, prediction: Path, labels: LabelSet, names: Sequence[str], is_edited: bool
) -> list[dict[str, Any]]:
    if is_edited:
        reason = "its mask has been edited, and the scores are the model's."
    else:
        try:
            with costing_one_scan(sample.name):
                return list(_close_ups(sample, label, prediction, labels, names))
        except InputError as error:
            reason = without_name(error, sample.name)
    return [{"picture": None, "note": f"No picture: {reason}"}] * len(names)


def _close_ups(
    sample: Sample, label: Path, prediction: Path, labels: LabelSet, names: Sequence[str]
) -> Iterator[dict[str, Any]]:
    scan = load_sample(sample, allow_nan=True)
    (truth, predicted), notes = scored_layers(scan, sample, label, prediction, labels)
    assert truth is not None
    for name in names:
        number = labels.values[labels.names.index(name, 1)]
        window = tissue_window(scan.numpy()[0], truth.overlaps.mask_of(truth.values[0], number))
        overlay = Overlay(scan, truth, predicted, class_names=labels.by_value, channels=[0], window=window)
        picture, classes, errors = close_up(overlay, number)
        yield {
            "picture": png(picture, 6),
            "note": " ".join(f"{note}." for note in notes),
            "filled": classes.pop(number),
            "outlined": [classes[other] for other in sorted(classes)],
            "errors": errors,
            "window": window and CT_WINDOWS[window],
        }
