"""A sample's scan in memory, or the reason that this one scan cannot be used."""

import numpy as np
from monai.data import MetaTensor

from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError, one_line
from monai_ext.io.images.scans import as_scan, read_scan


class ScanError(InputError):
    """One scan cannot be used. The message starts with its name."""


def without_name(error: InputError, name: str) -> str:
    return str(error).removeprefix(f"{name}: ")


def load_sample(sample: Sample, *, allow_nan: bool = False) -> MetaTensor:
    if isinstance(sample.source, np.ndarray):
        scan = as_scan(sample.source[None].astype(np.float32, order="C"), np.eye(4), sample.name)
    else:
        try:
            scan = read_scan(sample.source)
        except InputError as error:
            raise ScanError(f"{sample.name}: {without_name(error, str(sample.source))}") from error
        except MemoryError as error:
            raise ScanError(f"{sample.name}: there is not enough memory to read it") from error
        except Exception as error:  # One odd file must not stop a job at the same place each time it resumes.
            raise ScanError(f"{sample.name}: reading it raised {type(error).__name__}: {one_line(error)}") from error
    if not allow_nan:
        check_finite(scan, sample.name)
    return scan


def check_finite(scan: MetaTensor, name: str) -> None:
    if bad := scan.numel() - np.count_nonzero(np.isfinite(scan.numpy())):
        raise ScanError(f"{name}: {bad:,} voxel(s) are NaN or infinite; SignalFillEmptyd can replace them")
