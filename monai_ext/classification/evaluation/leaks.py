"""Which of the scored scans the model has met before, and which are there twice."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from monai_ext.classification.scoring import Scores
from monai_ext.cohort.loading import ScanError, load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.models.learned import fingerprint_of
from monai_ext.models.model import ScanModel


class Leaks(NamedTuple):
    seen: list[str]
    """For each scan: ``scan`` if the model learned from it, ``patient`` if from the same patient, or nothing."""
    figures: dict[str, Any]
    lines: list[str]


def leaks_in(scored: Sequence[tuple[Sample, Scores]], model: ScanModel) -> Leaks:
    records = model.familiar.learned if model.familiar else []
    fingerprints = [scores.fingerprint or _read_again(sample) for sample, scores in scored]
    groups = [sample.group_key() for sample, _ in scored]
    patients = {key for record in records for key in record.known_among(set(filter(None, groups)))}
    seen = [
        "scan" if any(fingerprint in record.scans for record in records) else "patient" if group in patients else ""
        for fingerprint, group in zip(fingerprints, groups, strict=True)
    ]
    lines = []
    if count := seen.count("scan"):
        lines.append(f"The model learned from {count} of these {len(seen)} scans, so the figures are too high.")
    if count := seen.count("patient"):
        lines.append(
            f"{count} scan(s) have the ID of a patient that the model learned from, so the figures may be too high."
        )
    if repeated := len(fingerprints) - len(set(fingerprints)):
        lines.append(f"{repeated} row(s) repeat the voxels of another, and count again.")
    overlap = {"scans": seen.count("scan"), "patients": len(patients)} if records else None
    return Leaks(seen, {"overlap": overlap, "repeated": repeated}, lines)


def _read_again(sample: Sample) -> str:
    """A resumed job's earlier records may have no fingerprints."""
    with suppress(ScanError):
        return fingerprint_of(load_sample(sample, allow_nan=True))
    return sample.identity()
