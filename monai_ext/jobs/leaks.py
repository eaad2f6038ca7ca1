"""Which scans count in a score, which of those the model was trained on, and which are duplicates."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from monai_ext.cohort.loading import ScanError, load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.models.model import ScanModel
from monai_ext.models.training_fingerprints import fingerprint_of
from monai_ext.tasks.predictor import Row
from monai_ext.wording import counted


class Screened(NamedTuple):
    scored: list[Row]
    """The rows that have values. Those that name the same files count once."""
    seen: list[str]
    """For each of them: ``scan`` if the model learned from it, ``patient`` if from the same patient, or nothing."""
    figures: dict[str, Any]
    lines: list[str]


def screen(rows: Sequence[Row], model: ScanModel | None) -> Screened:
    firsts: dict[str, Row] = {}
    for row in rows:
        firsts.setdefault(row.sample.identity(), row)
    scored = [row for row in firsts.values() if row.result.values]
    distribution = model.distribution if model else None
    records, is_unchecked = (distribution.learned, distribution.lacks_patients) if distribution else ([], False)
    fingerprints = [result.values["fingerprint"] or _read_again(sample, model) for sample, _, result in scored]
    groups = [row.sample.group_key() for row in scored]
    patients = {key for record in records for key in record.known_among(set(filter(None, groups)))}
    seen = [
        "scan" if any(fingerprint in record.scans for record in records) else "patient" if group in patients else ""
        for fingerprint, group in zip(fingerprints, groups, strict=True)
    ]
    lines = []
    if count := seen.count("scan"):
        some = f"{count} of these {len(seen)} scans" if len(seen) > 1 else "this scan"
        lines.append(f"The model learned from {some}, so the figures are too high.")
    if count := seen.count("patient"):
        some = counted(count, "scan has", "scans have")
        lines.append(f"{some} the ID of a patient that the model learned from, so the figures may be too high.")
    if is_unchecked and any(groups):
        lines.append("Patients were not checked for a leak, since the model's run folder is not beside it.")
    others = (row.sample.identity().partition("\0")[2] for row in scored)  # A fingerprint is of the first channel.
    distinct = len(set(zip(fingerprints, others, strict=True)))
    if copies := len(scored) - distinct:
        lines.append(f"{counted(copies, 'file repeats', 'files repeat')} the voxels of another. Every copy counts.")
    figures = {
        "count": len(scored),
        "failed": len(firsts) - len(scored),
        "warned": sum(bool(row.result.doubts) for row in scored),
        "overlap": {"scans": seen.count("scan"), "patients": len(patients) or (None if is_unchecked else 0)}
        if records
        else None,
        "repeated": sum(bool(row.result.values) for row in rows) - distinct,
    }
    return Screened(scored, seen, figures, lines)


def _read_again(sample: Sample, model: ScanModel | None) -> str:
    """`predict` records no fingerprints, and `evaluate` may resume its job."""
    with suppress(ScanError):
        return fingerprint_of(load_sample(sample, allow_nan=True, suv=bool(model and model.config.suv)))
    return sample.identity()
