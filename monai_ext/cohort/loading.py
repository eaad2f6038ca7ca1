"""A sample's scan in memory, or the reason that this one scan cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from monai.data import MetaTensor

from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError, one_line
from monai_ext.io.images.scans import as_scan, read_scan


class ScanError(InputError):
    """One scan cannot be used. The message starts with its name."""


def without_name(error: InputError, name: str) -> str:
    return str(error).removeprefix(f"{name}: ")


@contextmanager
def costing_one_scan(name: str) -> Iterator[None]:
    """Blame the scan for anything unforeseen, or a job would stop at the same place each time that it resumes.

    A refusal of the whole job and a full disk are not the scan's fault.
    """
    try:
        yield
    except (InputError, OSError):
        raise
    except MemoryError as error:
        raise ScanError(f"{name}: there is not enough memory for it") from error
    except Exception as error:
        raise ScanError(f"{name}: it raised {type(error).__name__}: {one_line(error)}") from error


def load_sample(sample: Sample, *, allow_nan: bool = False) -> MetaTensor:
    if isinstance(sample.source, np.ndarray):
        scan = as_scan(sample.source[None].astype(np.float32, order="C"), np.eye(4), sample.name)
    else:
        with costing_one_scan(sample.name):
            try:
                scan = read_scan(sample.source)
            except InputError as error:
                raise ScanError(f"{sample.name}: {without_name(error, str(sample.source))}") from error
    if not allow_nan:
        check_finite(scan, sample.name)
    return scan


def check_finite(scan: MetaTensor, name: str) -> None:
    if bad := scan.numel() - np.count_nonzero(np.isfinite(scan.numpy())):
        raise ScanError(f"{name}: {bad:,} voxel(s) are NaN or infinite; SignalFillEmptyd can replace them")
