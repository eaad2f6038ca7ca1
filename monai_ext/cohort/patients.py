"""The patients of DICOM scans, where no table names them."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monai_ext.cohort.columns import NO_COLUMN
from monai_ext.cohort.samples import Sample
from monai_ext.io.images.folders import listings
from monai_ext.io.images.formats import DICOM, format_of
from monai_ext.wording import counted


def with_dicom_patients(samples: Sequence[Sample], group_column: str | None) -> list[Sample]:
    """Group the scans by their PatientID. One ID that all of them have is an anonymiser's, and groups nothing."""
    if group_column or any(sample.group for sample in samples):
        return list(samples)
    grouped = [replace(sample, group=_patient_of(sample.source)) for sample in samples]
    scans = {sample.identity(): sample.group_key() for sample in grouped if sample.group}
    patients = set(scans.values())
    if len(patients) == 1 < len(scans):
        return list(samples)
    if len(patients) < len(scans):
        warnings.warn(
            f"taking the patients from DICOM's PatientID: {len(scans)} scans are of "
            f"{counted(len(patients), 'patient')}; pass --group-column {NO_COLUMN} if those IDs mean nothing",
            stacklevel=3,
        )
    return grouped


def _patient_of(source: object) -> str | None:
    if not isinstance(source, Path):
        return None
    if os.path.isdir(source):
        files = next((listing.dicom for listing in listings(source) if listing.dicom), [])
    else:
        files = [source] if format_of(source) == DICOM else []
    if not files:
        return None
    from monai_ext.io.images.dicom.series import patient_of

    return next(filter(None, map(patient_of, files[:3])), None)  # The first may be a report, or damaged.
