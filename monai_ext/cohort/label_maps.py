"""A file of whole numbers that lies on a scan's grid."""

from pathlib import Path

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_set import MOST_VALUES
from monai_ext.cohort.loading import ScanError, read_companion
from monai_ext.kernels.regions import StrayValue, boxes_of

_NEARLY_WHOLE = 0.05  # A mask that is saved with its scan's header gets a scale factor, and reads 0.9998 for 1.


def label_map_on(path: Path, grid: ScanGrid, name: str) -> np.ndarray:
    """Its values in the scan's axis order. The file may store the same grid in another."""
    mask, _ = read_companion(path, name, grid.affine)
    values, affine = whole_numbers(mask.numpy(), path, name), mask.affine.numpy()
    turn = io_orientation(np.linalg.solve(grid.affine, affine))
    values, affine = apply_orientation(values, turn), affine @ inv_ornt_aff(turn, values.shape)
    if values.shape != grid.shape:
        own, wanted = ("×".join(map(str, shape)) for shape in (values.shape, grid.shape))
        raise ScanError(f"{name}: {path} is on another grid than its scan: it has {own} voxels, not {wanted}")
    if not grid.is_like(values.shape, affine):
        apart = np.linalg.norm(grid.drift(affine), axis=0).max()
        raise ScanError(
            f"{name}: {path} is on another grid than its scan: their corners are up to {apart:.3g} mm apart"
        )
    return values


def whole_numbers(channels: np.ndarray, path: Path, name: str) -> np.ndarray:
    """A mask's one label map, in the smallest type that holds it."""
    if len(channels) != 1:
        raise ScanError(f"{name}: {path} has {len(channels)} channels, and a mask is one label map")
    values = channels[0]
    count = int(np.clip(np.nan_to_num(values.max()), 0, MOST_VALUES - 2)) + 2
    try:
        try:
            boxes_of(values, count)
        except StrayValue:
            whole = values.round()
            boxes_of(values := np.where(abs(values - whole) <= _NEARLY_WHOLE, whole, values), count)
    except StrayValue as error:
        wanted = f"a mask holds whole numbers from 0 to {MOST_VALUES - 1:,}"
        raise ScanError(f"{name}: {path} holds the value {error.args[0]:.7g}, and {wanted}") from None
    return values.astype(np.min_scalar_type(count - 1))
