"""From scores on one grid to the best class of each voxel on another, without resampling every class."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from monai_ext.kernels.argmax import Activation, Lookup, argmax, label_type, paint_argmax
from monai_ext.kernels.copying import copied
from monai_ext.transforms._resampling.resolve import one_by_one
from monai_ext.transforms._steps.resizing import ResizeStep, resize_taps
from monai_ext.transforms._steps.sampled import NormalisedStep
from monai_ext.transforms._steps.step import Step, box, is_ours, recorded_step
from monai_ext.transforms._steps.zooming import ZoomStep
from monai_ext.transforms.deferred.geometry import Shape, product
from monai_ext.transforms.deferred.voxels import Voxels

_VALUES_AT_ONCE = 2**22


class InversePlan:
    """The steps that undo the spatial transforms in a 3D image's history, and the grid that they end on."""

    def __init__(self, history: Sequence[Mapping[str, Any]], shape: Shape, affine: np.ndarray) -> None:
        self.steps: list[Step] = []
        self.shape, self.affine = shape, affine
        for record in filter(is_ours, reversed(history)):
            for step in recorded_step(record).inverse(self.shape, self.affine):
                self.steps.append(step)
                self.shape, self.affine = step.shape, product(self.affine, step.matrix)


class Labeller:
    """Takes 3D scores block by block, and gives the labels that they would have after the steps.

    Blocks must overlap by one voxel. They are kept only if the steps are more than one linear resampling among flips,
    crops and pads.
    """

    def __init__(self, shape: Shape, classes: int, steps: Sequence[Step]) -> None:
        self._steps = [step for step in steps if not step.skipped]
        plan = _plan(shape, self._steps)
        self._lookup = plan and plan[0]
        if plan is None:
            self._held = np.empty((classes, *shape), np.float32)
        else:
            self._steps = plan[1]
            self._held = np.zeros([table.shape[1] for table in plan[0].tables], label_type(classes))

    def add(self, scores: np.ndarray, corner: Sequence[int], activation: Activation | None = None) -> None:
        """The activation's indices count from the block's corner. Raises `FloatingPointError` for NaN or infinity."""
        for first, part in _blocks(scores):
            at = (corner[0] + first, *corner[1:])

            def activate(table: np.ndarray, where: tuple[np.ndarray, ...], first: int = first) -> np.ndarray:
                return activation(table, (where[0] + first, *where[1:])) if activation else table

            if self._lookup:
                paint_argmax(self._held, self._lookup, part, at, activate, torch.get_num_threads())
            else:
                self._keep(part, at, activate)

    def labels(self) -> np.ndarray:
        if self._lookup:
            return _moved(self._held, self._steps)
        return labels_after(self._held, self._steps)

    def _keep(self, scores: np.ndarray, corner: Sequence[int], activation: Activation) -> None:
        """A block may reach outside the scores' grid, as windows do over a thin scan."""
        where = np.indices(scores.shape[1:]).reshape(3, -1)
        table = activation(np.ascontiguousarray(scores.reshape(len(scores), -1).T), tuple(where))
        start = np.maximum(corner, 0)
        stop = np.maximum(np.minimum(np.add(corner, scores.shape[1:]), self._held.shape[1:]), start)
        values = table.T.reshape(scores.shape)[(slice(None), *map(slice, start - corner, stop - corner))]
        self._held[(slice(None), *map(slice, start, stop))] = values


def labels_after(scores: np.ndarray, steps: Sequence[Step], softmax: bool = False) -> np.ndarray:
    """The argmax of float32 2D or 3D scores after the steps. Raises `FloatingPointError` unless they are finite."""
    steps = [step for step in steps if not step.skipped]
    activated = _softmax if softmax else np.asarray
    if all(step.mode is None or (step.sampling[0] == "nearest" and not step.has_own_sampling) for step in steps):
        labels = np.empty(scores.shape[1:], label_type(len(scores)))
        for first, part in _blocks(scores) if softmax else [(0, scores)]:
            labels[first : first + part.shape[1]] = _argmax(activated(part))
        return _moved(labels, steps)
    if scores.ndim == 4 and _plan(scores.shape[1:], steps):
        labeller = Labeller(scores.shape[1:], len(scores), steps)
        for first, part in _blocks(scores):
            labeller.add(activated(part), (first, 0, 0))
        return labeller.labels()
    _argmax(scores := activated(scores))  # Only to refuse NaN.
    labels, best = np.zeros(steps[-1].shape, label_type(len(scores))), np.full(steps[-1].shape, -np.inf, np.float32)
    for number, channel in enumerate(scores):
        values = one_by_one(Voxels(channel[None], torch.float32), steps).array()[0]
        np.putmask(labels, values > best, number)
        np.maximum(best, values, out=best)
    return labels


def _blocks(scores: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Runs of planes that fit the cache and overlap by one, each with its first plane's number."""
    planes = max(_VALUES_AT_ONCE // scores[:, 0].size, 8)
    for first in range(0, max(scores.shape[1] - 1, 1), planes):
        yield first, scores[:, first : first + planes + 1]


def _softmax(scores: np.ndarray) -> np.ndarray:
    return torch.from_numpy(copied(scores)).softmax(0).numpy()


def _argmax(scores: np.ndarray) -> np.ndarray:
    return argmax(scores if scores.ndim == 4 else scores[:, None], torch.get_num_threads()).reshape(scores.shape[1:])


def _moved(labels: np.ndarray, steps: Sequence[Step]) -> np.ndarray:
    """Where a step pads, every score is 0, and so the argmax is the first class."""
    return one_by_one(Voxels.fresh(labels[None]), steps).array()[0].astype(labels.dtype, copy=False)


def _plan(shape: Shape, steps: Sequence[Step]) -> tuple[Lookup, list[Step]] | None:
    """One lookup for the only resampling and the steps before it, and the steps after it."""
    smooth = [index for index, step in enumerate(steps) if step.mode is not None]
    if len(smooth) > 1:
        return None
    place = smooth[0] if smooth else len(steps)
    matrix, filled = np.eye(4), np.array([(0, 0, 0), np.subtract(shape, 1)], np.float64)
    for step in steps[:place]:
        filled = np.sort((filled - step.matrix[:3, 3]) @ step.matrix[:3, :3], axis=0)
        filled = np.array([np.maximum(filled[0], 0), np.minimum(filled[1], np.subtract(step.shape, 1))])
        matrix, shape = matrix @ step.matrix, step.shape
    resampling = steps[place] if smooth else box(shape, (0, 0, 0), shape)
    tables, padding = _tables(resampling), resampling.sampling[1]
    if tables is None or padding not in ("border", "zeros") or (filled[0] > filled[1]).any():
        return None

    # Zero padding scales all classes alike, so up to a voxel beyond the edge, the argmax is that of the edge.
    is_edge = (filled == [(0, 0, 0), np.subtract(shape, 1)]) & (padding == "border")
    reach = filled + np.where(is_edge, np.inf, 1) * [[-1], [1]]
    if not any(np.delete(table, n, 0).any() for n, table in enumerate(tables)):
        for n, table in enumerate(tables):  # The last bit may decide that, and the shift below would lose it.
            np.copyto(table[n], table[n].clip(*filled[:, n]), where=(reach[0, n] < table[n]) & (table[n] < reach[1, n]))
    axes, signs, shifts = abs(matrix[:3, :3]).argmax(axis=1), matrix[:3, :3].sum(axis=1), matrix[:3, 3]
    tables = [signs[:, None] * table[axes] + (shifts * (axes == n))[:, None] for n, table in enumerate(tables)]
    filled, reach = (np.sort(signs * ends[:, axes] + shifts, axis=0) for ends in (filled, reach))
    return Lookup([np.ascontiguousarray(table) for table in tables], filled, reach), list(steps[place + 1 :])


def _tables(step: Step) -> list[np.ndarray] | None:
    """What each axis of the output adds to the source coordinates, if the step is linear in the voxels around those."""
    if isinstance(step, ResizeStep):
        sizes = zip(step.source_shape, step.shape, strict=True)
        taps = [resize_taps(size, count, str(step.mode), step.keeps_corners) for size, count in sizes]
        if any(len(table.voxel) > 2 for table in taps):
            return None
        lines = [voxel[0] + weight[-1] * (voxel[-1] - voxel[0]) for voxel, weight, _ in taps]
    elif isinstance(step, ZoomStep):
        lines = step.lines()
    elif step.mode is None:
        lines = [np.arange(size) for size in step.shape]
    elif step.has_own_sampling or step.sampling[0] not in ("linear", "nearest"):
        return None
    elif (grid := step.grid()) and grid.is_separable:
        lines = grid.lines(step.source_shape, step.sampling[1])
        lines = [np.rint(line) for line in lines] if step.sampling[0] == "nearest" else lines
    elif step.sampling[0] == "linear" and isinstance(step, NormalisedStep) and step.precision == "float64":
        shifts = np.diag(step.matrix[:3, 3])
        return [np.outer(step.matrix[:3, n], range(size)) + shifts[:, [n]] for n, size in enumerate(step.shape)]
    else:
        return None
    return [np.outer(unit, line) for unit, line in zip(np.eye(3), lines, strict=True)]
