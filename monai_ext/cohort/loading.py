"""A sample's scan in memory, or the reason that this one scan cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from monai.data import MetaTensor

from monai_ext import kernels
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError, one_line
from monai_ext.io.images.nifti import FORM_CODES
from monai_ext.io.images.origin import ORIGINS, Origin
from monai_ext.io.images.scans import as_scan, read_scan_beside
from monai_ext.transforms.deferred.geometry import reach
from monai_ext.wording import counted


class ScanError(InputError):
    """One scan cannot be used. The message starts with its name."""


def without_name(error: InputError, name: str) -> str:
    return str(error).removeprefix(f"{name}: ")


@contextmanager
def costing_one_scan(name: str) -> Iterator[None]:
    """Turn any unforeseen error into a `ScanError`, or a job would stop at the same place each time that it resumes.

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


def load_sample(sample: Sample, *, allow_nan: bool = False, suv: bool = False) -> MetaTensor:
    if isinstance(sample.source, np.ndarray):
        scan = as_scan(sample.source[None].astype(np.float32, order="C"), np.eye(4), sample.name)
        scan.meta.update(dict.fromkeys(FORM_CODES, 0))  # A bare array has no sides, and pictures must claim none.
    else:
        with costing_one_scan(sample.name):
            try:
                scan, origin = read_scan_beside(sample.source, None, suv=suv)
            except InputError as error:
                raise ScanError(f"{sample.name}: {without_name(error, str(sample.source))}") from error
            scan.meta[ORIGINS] = (origin,)
            scan = _with_channels(scan, sample, suv) if sample.channels else scan
    if not allow_nan:
        check_finite(scan, sample.name)
    return scan


def read_companion(path: Path, name: str, affine: np.ndarray, suv: bool = False) -> tuple[MetaTensor, Origin]:
    """Read another file that belongs to the scan of this name and affine. If it states no unit, it has the scan's."""
    try:
        return read_scan_beside(path, affine, suv=suv)
    except InputError as error:
        raise ScanError(f"{name}: {error}") from error


def _with_channels(scan: MetaTensor, sample: Sample, suv: bool) -> MetaTensor:
    """Each further file is brought onto the first one's grid, by their places in the world."""
    parts, shape, affine = [scan.numpy()], tuple(scan.shape[1:]), scan.affine.numpy()
    for path in sample.channels:
        other, origin = read_companion(path, sample.name, affine, suv)
        scan.meta[ORIGINS] += (origin,)
        voxels, matrix = other.numpy(), np.linalg.solve(other.affine.numpy(), affine)
        if voxels.shape[1:] != shape or not np.allclose(matrix, np.eye(4), atol=1e-4):
            check_reaches(other, shape, affine, f"{sample.name}: {path}")
            voxels = kernels.sample(voxels, matrix, shape)
        parts.append(voxels)
    return MetaTensor(np.concatenate(parts), meta=scan.meta)


def check_reaches(other: MetaTensor, shape: tuple[int, ...], affine: np.ndarray, subject: str) -> None:
    """Refuse a volume that shares no place with a scan's grid."""
    low, high = reach(np.linalg.solve(other.affine.numpy(), affine), shape)
    if (high < -0.5).any() or (low > np.subtract(other.shape[1:], 0.5)).any():
        raise ScanError(f"{subject} lies elsewhere in the world; register it to the first image")


def check_finite(scan: MetaTensor, name: str) -> None:
    if bad := scan.numel() - int(np.count_nonzero(np.isfinite(scan.numpy()))):
        raise ScanError(
            f"{name}: {counted(bad, 'voxel is', 'voxels are')} NaN or infinite; SignalFillEmptyd can replace them"
        )
