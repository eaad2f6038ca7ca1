"""Run a chain of steps with one resampling, in which every step keeps its own padding."""

from collections.abc import Sequence

import numpy as np
import torch

from monai_ext.kernels import Window
from monai_ext.transforms._engine.modes import Mode, degree, sampling
from monai_ext.transforms._engine.sampling import move_voxels, sample_route
from monai_ext.transforms._engine.step import Step


def run_steps(tensor: torch.Tensor, steps: Sequence[Step]) -> torch.Tensor:
    """Apply the steps in order. The result is float32 if any of them interpolates."""
    active = [step for step in steps if not step.skipped]
    smooth = [index for index, step in enumerate(active) if step.mode is not None]
    if not smooth:
        if active:
            route = _route(active, None)
            shapes = [active[-1].shape, *(tuple(window.shape) for window in route[:-1])]
            for window, shape in zip(reversed(route), reversed(shapes), strict=True):
                tensor = move_voxels(tensor, window, shape)
        return tensor.float() if any(step.to_float for step in steps) else tensor

    # Resizing and deforming are more than their matrix. Where one is the only resampling, it runs as it would alone.
    only = active[smooth[0]]
    if len(smooth) == 1 and only.has_own_sampling:
        return run_steps(only.compute(run_steps(tensor, active[: smooth[0]])), active[smooth[0] + 1 :])
    mode = fused_mode(active)
    return sample_route(tensor, _route(active, mode), active[-1].shape, mode)


def fused_mode(steps: Sequence[Step]) -> Mode:
    """The smoothest of the steps' modes, so a key is sampled by nearest if and only if every step asks for that."""
    return max((step.sampling[0] for step in steps), key=degree)


def _route(steps: Sequence[Step], mode: Mode | None) -> list[Window]:
    """Multiply the matrices, from the last step back, and stop at a grid only where the padding rule changes.

    So a crop hides nothing from a rotation after it, as in MONAI's lazy mode, but a pad's margin is always padding.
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
