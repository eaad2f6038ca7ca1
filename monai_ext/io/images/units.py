"""From a header's unit of length to millimetres, and the sizes that no scan has."""

import math
from collections.abc import Sequence

import numpy as np

from monai_ext.errors import InputError

MILLIMETRES_IN = {"metres": 1e3, "centimetres": 10.0, "millimetres": 1.0, "microns": 1e-3, "nanometres": 1e-6}

# All in mm. The longest scan holds a horse, and the shortest is smaller than a cell's nucleus.
_LONGEST_SCAN, _SHORTEST_SCAN = 5000.0, 1e-3
_COARSEST_VOXEL = 20.0  # A slide with the placeholder spacing of 1 may be longer than any scan, and is still accepted.
# A human scan in metres is below both limits. So is some microscopy, which therefore has to state its unit.
_SHORTEST_WITHOUT_UNIT, _FINEST_WITHOUT_UNIT = 2.5, 0.01


def in_millimetres(affine: np.ndarray, shape: Sequence[int], unit: str | None) -> np.ndarray:
    """Convert an affine. No unit stands for millimetres. Refuse a size that shows the unit to be wrong."""
    if (factor := MILLIMETRES_IN.get(unit or "millimetres")) is None:
        raise InputError(f"its header gives lengths in {unit}, which is not one unit of {', '.join(MILLIMETRES_IN)}")
    converted = np.diag([factor, factor, factor, 1]) @ affine
    spacings = [math.hypot(*converted[:3, axis]) for axis in range(3)]
    axes = [(spacing, spacing * size) for spacing, size in zip(spacings, shape, strict=True) if size > 1]
    if not axes:
        return converted
    finest, length = min(spacing for spacing, _ in axes), max(length for _, length in axes)
    is_too_large = length > _LONGEST_SCAN and (factor > 1 or finest > _COARSEST_VOXEL)
    looks_like_metres = not unit and length < _SHORTEST_WITHOUT_UNIT and finest < _FINEST_WITHOUT_UNIT
    if is_too_large or looks_like_metres or length < _SHORTEST_SCAN:
        said = f"gives lengths in {unit}" if unit else "gives no unit of length, and in millimetres"
        raise InputError(
            f"its header {said}{', so' * bool(unit)} it would be {length:.4g} mm long with voxels of {finest:.4g} mm; "
            "state the true unit, such as metres or microns, in a NIfTI's xyzt_units or an NRRD's space units"
        )
    return converted


def matching_unit(affine: np.ndarray, other: np.ndarray) -> str | None:
    """The unit in which an affine's voxels are as large as those of another in millimetres, if there is one."""
    factor = abs(np.linalg.det(other[:3, :3]) / np.linalg.det(affine[:3, :3])) ** (1 / 3)
    return next((unit for unit, length in MILLIMETRES_IN.items() if math.isclose(factor, length, rel_tol=0.01)), None)
