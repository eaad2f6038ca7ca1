"""Grad-CAM (Selvaraju et al., 2017): where the evidence for a class lies."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from torch import nn

from monai_ext.cohort.loading import ScanError
from monai_ext.errors import InputError
from monai_ext.kernels.sampler import sample
from monai_ext.metrics.probabilities import two_or_more_logits
from monai_ext.models.model import ScanModel
from monai_ext.models.networks.ensemble import Ensemble
from monai_ext.models.pipeline import Pipeline
from monai_ext.models.variables import Variables

_WINDOWED = (nn.Conv3d, nn.MaxPool3d, nn.AvgPool3d)

Score = Callable[[torch.Tensor], torch.Tensor]
"""From one scan's outputs to the number whose evidence is wanted."""


class _Cutter:
    """A forward hook that cuts the graph at each feature map with a spatial extent, and notes where its cells lie."""

    def __init__(self, shape: torch.Size) -> None:
        self.to_image = {shape: np.eye(4)}

    def __call__(self, module: nn.Module, inputs: tuple[Any, ...], output: Any) -> torch.Tensor | None:
        if not isinstance(output, torch.Tensor) or output.ndim != 5 or output.shape[2:].numel() == 1:
            return None
        if (
            isinstance(module, _WINDOWED)
            and output.shape[2:] not in self.to_image
            and inputs[0].shape[2:] in self.to_image
        ):
            self.to_image[output.shape[2:]] = self.to_image[inputs[0].shape[2:]] @ _window_centres(module)
        # Cutting the graph here frees all that came before, so the cost is little more than a prediction's.
        return output.detach().requires_grad_().clone()


def grad_cam(model: ScanModel, image: torch.Tensor, name: str, score: Score, variables: Variables = ()) -> np.ndarray:
    """Return a map of the image's spatial shape that peaks at 1, or is all 0 if no place raises the score."""
    members = model.network.members if isinstance(model.network, Ensemble) else [model.network]
    heat: Any = sum(_heat_of(model, network, image, name, score, variables) for network in members)
    return heat / heat.max() if heat.max() > 0 else heat


def log_odds(number: int) -> Score:
    """Of one class. What raises every logit alike is evidence for nothing."""

    def score(output: torch.Tensor) -> torch.Tensor:
        logits = two_or_more_logits(output)
        return logits[number] - torch.cat([logits[:number], logits[number + 1 :]]).logsumexp(0)

    return score


def _heat_of(
    model: ScanModel, network: nn.Module, image: torch.Tensor, name: str, score: Score, variables: Variables
) -> np.ndarray:
    cutter = _Cutter(image.shape[1:])
    hooks = [module.register_forward_hook(cutter) for module in network.modules()]
    try:
        with torch.inference_mode(False), torch.enable_grad():
            odds = score(model.output(image[None].clone(), name, network, [variables]).flatten().float())
    finally:
        for hook in hooks:
            hook.remove()
    maps = _maps_behind(odds)
    if not maps:
        raise ScanError(f"{name}: the network has no 3D feature map that leads to its output")
    heat = np.zeros(image.shape[1:], np.float32)
    for features, slope in zip(maps, torch.autograd.grad(odds, maps), strict=True):
        weights = slope.float().sum((2, 3, 4), keepdim=True)  # A mean would make a finer map count for less.
        coarse = (weights * features.detach().float()).sum(1).relu().cpu().numpy()
        to_image = cutter.to_image.get(features.shape[2:], _stretch(np.divide(image.shape[1:], coarse.shape[1:])))
        heat += sample(coarse, np.linalg.inv(to_image), image.shape[1:], padding="border")[0]
    return heat / heat.max() if heat.max() > 0 else heat


def _maps_behind(odds: torch.Tensor) -> list[torch.Tensor]:
    """The feature maps that reach the output through no other. Most networks have one: their last."""
    waiting: deque[Any] = deque([odds.grad_fn])
    seen: set[Any] = {None}
    leaves = []
    while waiting:
        if (node := waiting.popleft()) not in seen:
            seen.add(node)
            waiting.extend(before for before, _ in node.next_functions)
            if hasattr(node, "variable"):
                leaves.append(node.variable)
    return [leaf for leaf in leaves if leaf.ndim == 5 and not isinstance(leaf, nn.Parameter)]


def on_grid(heat: np.ndarray, image: MetaTensor, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """Carry a map from the preprocessed image's grid to the scan's. What preprocessing cropped away gets 0."""
    matrix = np.linalg.inv(image.affine.numpy()) @ affine
    seen = sample(np.ones((1, *heat.shape), np.uint8), matrix, shape, mode="nearest", dtype=np.uint8)
    spread = sample(heat[None], matrix, shape, padding="border")
    spread *= seen
    return spread[0] / spread.max() if spread.max() > 0 else spread[0]


def check_traceable(preprocessing: Pipeline) -> None:
    if preprocessing.untracked:
        raise InputError(
            f"{preprocessing.untracked} in preprocessing does not keep the affine true, "
            "so a map could not be put back on the scan"
        )


def _window_centres(module: Any) -> np.ndarray:
    """The matrix from a cell to the middle of the window that it is computed from.

    A strided, padded layer centres cell j on voxel ``stride * j``. Stretching its map over the image, as is usual,
    would move every finding by nearly half a cell.
    """
    size, stride, dilation = (
        np.broadcast_to(getattr(module, name, 1), 3) for name in ("kernel_size", "stride", "dilation")
    )
    matrix = np.diag([*stride, 1.0])
    matrix[:3, 3] = dilation * (size - 1) / 2 - np.broadcast_to(0 if module.padding == "valid" else module.padding, 3)
    return matrix


def _stretch(factors: np.ndarray) -> np.ndarray:
    matrix = np.diag([*factors, 1.0])
    matrix[:3, 3] = (factors - 1) / 2
    return matrix
