"""Each channel's mean and variance, and a norm with its activation in one pass."""

import numpy as np

from monai_ext.kernels._support.jit import compiled
from monai_ext.kernels._support.threads import run_split
from monai_ext.kernels._support.vector_code import LANES
from monai_ext.kernels._support.vectors import cast, load_vector, select, store

_VALUES_AT_ONCE = 2**14


def channel_moments(features: np.ndarray, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """In float64, and the same on any number of threads."""
    voxels, channels = features[..., 0].size, features.shape[3]
    step = max(_VALUES_AT_ONCE // channels, 1)
    sums = np.empty((-(-voxels // step), 2, channels))
    run_split(_moments_loop, (features.reshape(voxels, channels), step, sums), len(sums), features.size // 8, threads)
    mean, square = sums.sum(0) / voxels
    return mean, np.maximum(square - mean**2, 0)


def activate(
    features: np.ndarray, scale: np.ndarray, shift: np.ndarray, slope: float, added: np.ndarray | None, threads: int = 1
) -> None:
    """In place, the leaky ReLU of ``features * scale + shift + added``."""
    rows = features.reshape(-1, features.shape[3])
    others = rows[:0] if added is None else added.reshape(rows.shape)
    arguments = rows, scale.astype(np.float32), shift.astype(np.float32), np.float32(slope), others
    run_split(_activate_loop, arguments, len(rows), features.size // 8, threads)


@compiled
def _moments_loop(rows: np.ndarray, step: int, sums: np.ndarray, start: int, stop: int) -> None:
    voxels, channels = rows.shape
    for part in range(start, stop):
        for channel in range(0, channels, LANES):
            total = cast(load_vector(rows, part * step * channels + channel), sums.dtype)
            squares = total * total
            for row in range(part * step + 1, min(part * step + step, voxels)):
                values = cast(load_vector(rows, row * channels + channel), sums.dtype)
                total, squares = total + values, squares + values * values
            store(sums, 2 * part * channels + channel, total)
            store(sums, (2 * part + 1) * channels + channel, squares)


@compiled
def _activate_loop(
    rows: np.ndarray, scale: np.ndarray, shift: np.ndarray, slope: float, added: np.ndarray, start: int, stop: int
) -> None:
    channels = rows.shape[1]
    for row in range(start, stop):
        for channel in range(0, channels, LANES):
            at = row * channels + channel
            values = load_vector(rows, at) * load_vector(scale, channel) + load_vector(shift, channel)
            if len(added):
                values = values + load_vector(added, at)
            store(rows, at, select(values > 0, values, values * slope))
