"""Map each voxel through a table: of whole numbers, or of straight segments."""

import numpy as np

from monai_ext.kernels import buffers
from monai_ext.kernels._support.jit import compiled, inner, strict, uint64

_BLOCK = 2048  # Values that stay in the L1 cache.


def looked_up(table: np.ndarray, values: np.ndarray, low: int) -> np.ndarray | None:
    """``table[values - low]`` for flat values. None unless each is a whole number within the table."""
    out, bits = buffers.empty(values.shape, table.dtype), f"u{table.itemsize}"  # One loop serves each item size.
    return out if _look_up_loop(table.view(bits), values, low, np.empty(_BLOCK, np.uint32), out.view(bits)) else None


def map_segments(values: np.ndarray, starts: np.ndarray, slopes: np.ndarray, offsets: np.ndarray) -> None:
    """Turn flat float32 values into ``slope * value + offset``, by the last segment that starts below each.

    The first segment takes all the values that no other does. Each operation is rounded to float32.
    """
    _segment_loop(values, np.array([starts, slopes, offsets], np.float32), np.empty(_BLOCK, np.float32))


@compiled
def _look_up_loop(table: np.ndarray, values: np.ndarray, low: int, places: np.ndarray, out: np.ndarray) -> bool:
    for start in range(0, len(values), _BLOCK):
        block, target = values[start : start + _BLOCK], out[start : start + _BLOCK]
        if not _find_places(block, np.int32(low), np.uint32(len(table)), places):
            return False
        for k in range(uint64(len(block))):
            target[k] = table[places[k]]
    return True


@inner
def _find_places(values: np.ndarray, low: int, count: int, places: np.ndarray) -> bool:
    """Apart from the reading of the table, so that the checks vectorise."""
    is_stray = False
    for k in range(uint64(len(values))):
        whole = np.int32(values[k])
        places[k] = whole - low
        is_stray |= (whole != values[k]) | (places[k] >= count)
    return not is_stray


@compiled
def _segment_loop(values: np.ndarray, segments: np.ndarray, given: np.ndarray) -> None:
    for start in range(0, len(values), _BLOCK):
        _map_block(values[start : start + _BLOCK], segments, given)


@strict
def _map_block(values: np.ndarray, segments: np.ndarray, given: np.ndarray) -> None:
    """A pass for each segment vectorises, unlike a search for each value."""
    count, slope, offset = uint64(len(values)), segments[1, 0], segments[2, 0]
    for k in range(count):
        given[k] = values[k]
        values[k] = slope * given[k] + offset
    for index in range(1, segments.shape[1]):
        start, slope, offset = segments[0, index], segments[1, index], segments[2, index]
        for k in range(count):
            mapped, earlier = slope * given[k] + offset, values[k]
            values[k] = mapped if given[k] > start else earlier
