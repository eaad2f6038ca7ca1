"""What every format's reader needs: the size limit, a usable affine and C order."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from monai_ext.checks import check_voxels

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_BUFFER_VOXELS = 2**15


def check_size(shape: Sequence[int]) -> None:
    """Refuse a scan that has more voxels, over all its channels, than the limit."""
    check_voxels(shape, "its header claims")


def claim(shape: Sequence[int]) -> str:
    return f"its header claims {'x'.join(map(str, shape))} voxels"


def is_usable(affine: np.ndarray) -> bool:
    """Tell whether the affine places a volume in space: 4×4, finite and not flat."""
    return affine.shape == (4, 4) and bool(np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3)


def c_ordered(voxels: np.ndarray, dtype: DTypeLike, *, middle: int) -> np.ndarray:
    """Copy voxels that lie in a file's order, first axis fastest, into a new C-ordered array.

    NumPy's own copy strides over the whole volume for each row that it writes. Here a few planes at a time, taken
    along ``middle``, the spatial axis that is fastest in neither order, pass through a buffer that stays in the cache.
    """
    result = np.empty(voxels.shape, dtype)
    source, target = np.moveaxis(voxels, middle, 0), np.moveaxis(result, middle, 0)
    step = min(max(1, _BUFFER_VOXELS // source[0].size), len(source))
    block = source[:step]
    # Rows of odd length: at a stride of 256 or 512, all of a column would compete for the same few cache lines.
    buffer = np.empty_like(block, dtype, shape=[length | 1 for length in block.shape])[tuple(map(slice, block.shape))]
    with np.errstate(over="ignore"):
        for start in range(0, len(source), step):
            planes = buffer[: len(source) - start]
            planes[...] = source[start : start + step]
            target[start : start + step] = planes
    return result
