"""Muon (Jordan et al., 2024), which on small U-Nets and regressors gets further than AdamW in the same time.

torch's own takes only two-dimensional weights, and multiplies in bf16 even on a CPU that must emulate it.
"""

from collections.abc import Iterable
from typing import Any

import torch

from monai_ext._monai.bundles import hide_from_bundles

_MOMENTUM = 0.95
_SECOND_MOMENT = 0.999
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
_ADAMS_RMS = 0.2  # Of a usual update, so that one learning rate suits both rules (Liu et al., 2025).
_LEAST_CHANNELS = 8


@hide_from_bundles
class Muon(torch.optim.Optimizer):
    """Makes each hidden layer's update orthogonal, in ``dtype``. The other weights follow AdamW's rule."""

    def __init__(self, parameters: Iterable[torch.nn.Parameter], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    update, scale = self._update(weight.grad, self.state[weight])
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).add_(update, alpha=-group["lr"] * scale)

    def _update(self, gradient: torch.Tensor, state: dict[str, Any]) -> tuple[torch.Tensor, float]:
        is_hidden = gradient.ndim > 1 and min(gradient.shape[:2]) >= _LEAST_CHANNELS
        if not state:
            state |= {"count": 0, "mean": torch.zeros_like(gradient)}
            state |= {} if is_hidden else {"square": torch.zeros_like(gradient)}
        state["count"] += 1
        mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        if is_hidden:
            ahead = gradient.lerp(mean, _MOMENTUM).movedim(1, -1)  # As a channels-last weight lies in memory.
            matrix = orthogonalised(ahead.reshape(len(ahead), -1).to(self._dtype))
            return matrix.reshape(ahead.shape).movedim(-1, 1), _ADAMS_RMS * max(matrix.shape) ** 0.5
        square = state["square"].lerp_(gradient.square(), 1 - _SECOND_MOMENT)
        debias = (1 - _SECOND_MOMENT ** state["count"]) ** 0.5 / (1 - _MOMENTUM ** state["count"])
        return mean / (square.sqrt() + 1e-10), debias


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The same singular vectors, with singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
