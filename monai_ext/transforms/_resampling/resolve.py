"""Run a chain of steps with one resampling, in which every step keeps its own padding."""

import functools
from collections.abc import Sequence

import numpy as np
import torch

from monai_ext.kernels import Window
from monai_ext.transforms._resampling.grids import normalised_grid
from monai_ext.transforms._resampling.sampling import move_voxels, sample_at, sample_route
from monai_ext.transforms._steps.modes import Mode, degree, sampling
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.geometry import product, with_rank
from monai_ext.transforms.deferred.voxels import Voxels, in_full_precision


def run_step(voxels: Voxels, step: Step) -> Voxels:
    """Apply one step as MONAI's transform of that name does."""
    if step.skipped:
        return voxels.cast(torch.float32) if step.to_float else voxels
    if step.has_own_sampling:
        return step.compute(voxels)
    mode, padding = step.sampling
    window = Window(step.matrix, step.source_shape, padding, step.fill)
    if (points := step.spline_points()) is not None:
        return sample_at(voxels, points, mode, padding)
    if step.mode is not None:
        return sample_route(voxels, [window], step.shape, mode, grid=step.grid())
    voxels = move_voxels(voxels, window, step.shape)
    return voxels.cast(torch.float32) if step.to_float else voxels


@in_full_precision
def one_by_one(voxels: Voxels, steps: Sequence[Step]) -> Voxels:
    return functools.reduce(run_step, steps, voxels)


def run_steps(voxels: Voxels, steps: Sequence[Step], affine: np.ndarray | None = None) -> Voxels:
    """Apply the steps in order. The result is float32 if any of them interpolates.

    With the voxels' ``affine``, coordinates are rounded as in MONAI's lazy resampling, which solves by the affine.
    """
    active = [step for step in steps if not step.skipped]
    smooth = [index for index, step in enumerate(active) if step.mode is not None]
    if not smooth:
        if active:
            route = _route(active, None)
            shapes = [active[-1].shape, *(tuple(window.shape) for window in route[:-1])]
            for window, shape in zip(reversed(route), reversed(shapes), strict=True):
                voxels = move_voxels(voxels, window, shape)
        return voxels.cast(torch.float32) if any(step.to_float for step in steps) else voxels

    # Resizing and deforming are more than their matrix. Where one is the only resampling, it runs as it would alone.
    only = active[smooth[0]]
    if len(smooth) == 1 and only.has_own_sampling:
        return run_steps(only.compute(run_steps(voxels, active[: smooth[0]])), active[smooth[0] + 1 :])
    mode, shape = fused_mode(active), active[-1].shape
    route, grid = _route(active, mode), None
    if affine is not None and len(route) == 1 and (matrix := _solved_by_affine(affine, active)) is not None:
        grid = normalised_grid(matrix, active[0].source_shape, shape, "float64", route[0].padding == "mirror")
        route = [route[0]._replace(matrix=matrix)]
    return sample_route(voxels, route, shape, mode, grid=grid)


def _solved_by_affine(affine: np.ndarray, steps: Sequence[Step]) -> np.ndarray | None:
    matrix, affine = steps[0].matrix, with_rank(affine, len(steps[0].shape))
    for step in steps[1:]:
        matrix = product(matrix, step.matrix)
    return np.linalg.solve(affine, product(affine, matrix)) if np.linalg.cond(affine[:-1, :-1]) < 1e6 else None


def fused_mode(steps: Sequence[Step]) -> Mode:
    """The smoothest of the steps' modes, so a key is sampled by nearest if and only if every step asks for that."""
    return max((step.sampling[0] for step in steps), key=degree)


def _route(steps: Sequence[Step], mode: Mode | None) -> list[Window]:
    """Multiply the matrices, from the last step back, and stop at a grid only where the padding rule changes.

    So a rotation after a crop can read voxels outside the crop, as in MONAI's lazy mode. A pad's margin stays padding.
    """
    first = next((step for step in steps if step.mode is not None), steps[0])
    if len(steps) == 1:
        return [Window(first.matrix, first.source_shape, first.sampling[1], first.fill)]

    route: list[Window] = []
    identity = np.eye(len(first.matrix))
    matrix, rule = identity, None
    for step in reversed(steps):
        own = (_kernel_padding(step), step.fill) if step.pads else None
        if own and rule and own != rule:
            route.append(Window(matrix, step.shape, *rule))
            matrix = identity
        matrix, rule = step.matrix @ matrix, own or rule
        if own and step.mode is None and step is not steps[0]:
            route.append(Window(matrix, step.source_shape, *own))
            matrix, rule = identity, None
    padding, fill = rule or (_kernel_padding(first), first.fill)
    if isinstance(mode, int):
        padding = _spline_padding(steps, mode, padding)
    return [*route, Window(matrix, steps[0].source_shape, padding, fill)]


def _kernel_padding(step: Step) -> str:
    return "mirror" if step.sampling[1] == "mirror" else sampling("nearest", step.padding_mode, step.align_corners)[1]


def _spline_padding(steps: Sequence[Step], order: int, padding: str) -> str:
    """SciPy has more rules than the kernel, so a spline step's own is kept if it is of the kind that was chosen."""
    own = (step.sampling[1] for step in steps if isinstance(step.mode, int) and _kernel_padding(step) == padding)
    return next(own, sampling(order, padding)[1])
