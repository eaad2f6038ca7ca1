"""The scans that a job predicts."""

from collections.abc import Iterable
from os import PathLike

from monai_ext.cohort.lists import ImageColumns
from monai_ext.cohort.samples import Sample, named_apart
from monai_ext.cohort.sources import unlabelled_samples, warn_if_none_exists
from monai_ext.models.model import ScanModel


def scans_for(
    model: ScanModel, inputs: Iterable[str | PathLike[str]], columns: ImageColumns, scans: str | PathLike[str] | None
) -> list[Sample]:
    """Each with the channels that the model takes, in its order."""
    samples = unlabelled_samples(inputs, image_column=model.columns(columns), scans=scans, channels=model.channels)
    warn_if_none_exists(samples)
    return named_apart(samples)
