"""What can be predicted with no scan. It is fitted to the training rows, and stored with the weights."""

from collections.abc import Callable, Sequence

import torch
from pydantic import BaseModel, FiniteFloat

from monai_ext.models.config import Feature
from monai_ext.models.variables import Variables

_FAR = 5  # Standard deviations.
_MOST_ITERATIONS = 500

Loss = Callable[[torch.Tensor], torch.Tensor]
"""The mean loss of the training rows, from an output for each."""


class LinearModel(BaseModel):
    """Gives a task's outputs from the `standardised` variables."""

    widths: list[int]
    centre: list[FiniteFloat]
    scale: list[FiniteFloat]
    weights: list[list[FiniteFloat]]
    bias: list[FiniteFloat]
    had_gaps: list[bool]

    @classmethod
    def fitted(cls, features: Sequence[Feature], rows: Sequence[Variables], outputs: int, loss: Loss) -> "LinearModel":
        widths, variables = [feature.width for feature in features], torch.tensor(rows, dtype=torch.double)
        values = variables[:, : sum(widths)].masked_fill(_gaps(variables, widths).bool(), torch.nan)
        centre = values.nanmean(0).nan_to_num()
        spread = (values - centre).square().nanmean(0).sqrt()
        is_number = torch.tensor([not feature.categories for feature in features for _ in range(feature.width)])
        scale = torch.where(is_number & (spread > 1e-7 * centre.abs()), spread, 1)
        weights, bias = _ridge(standardised(variables, widths, centre, scale), outputs, loss)
        fitted = {"centre": centre, "scale": scale, "weights": weights, "bias": bias}
        fitted["had_gaps"] = variables[:, sum(widths) :].any(0)
        return cls(widths=widths, **{name: part.tolist() for name, part in fitted.items()})

    def inputs(self, rows: Sequence[Variables]) -> torch.Tensor:
        variables = _doubles(rows).reshape(len(rows), len(self.centre) + len(self.widths))
        return standardised(variables, self.widths, _doubles(self.centre), _doubles(self.scale))

    def outputs(self, rows: Sequence[Variables]) -> torch.Tensor:
        return self.inputs(rows) @ _doubles(self.weights).T + _doubles(self.bias)

    def doubts(self, features: Sequence[Feature], variables: Variables) -> list[str]:
        """Say how a row is unlike the training rows."""
        inputs, found, place = self.inputs([variables])[0], [], 0
        for feature, is_gap, had_gaps in zip(features, variables[len(self.centre) :], self.had_gaps, strict=True):
            if is_gap and not had_gaps:
                found.append(f"it has no {feature.name}, which every training row had, so their mean is used")
            elif abs(inputs[place]) > _FAR:
                usual = f"{self.centre[place]:.4g} ± {self.scale[place]:.4g}"
                found.append(f"its {feature.name}, {variables[place]:g}, is far from the training rows' {usual}")
            place += feature.width
        return found


class Baseline(BaseModel):
    constant: list[FiniteFloat]
    """The one output with the least loss on the training rows, such as their mean."""
    linear: LinearModel | None = None

    @classmethod
    def fitted(cls, features: Sequence[Feature], rows: Sequence[Variables], outputs: int, loss: Loss) -> "Baseline":
        _, constant = _ridge(torch.zeros(len(rows), 0, dtype=torch.double), outputs, loss)
        linear = LinearModel.fitted(features, rows, outputs, loss) if features else None
        return cls(constant=constant.tolist(), linear=linear)


def standardised(variables: torch.Tensor, widths: list[int], centre: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """A gap is filled with the training rows' mean, which is 0 here. Whether there was one stays an input."""
    values, gaps = variables.split([sum(widths), len(widths)], dim=1)
    return torch.cat([(values - centre) / scale * (1 - _gaps(variables, widths)), gaps], 1)


def _gaps(variables: torch.Tensor, widths: list[int]) -> torch.Tensor:
    """For each of the values."""
    return variables[:, [sum(widths) + number for number, width in enumerate(widths) for _ in range(width)]]


def _doubles(values: Sequence[object]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.double)


@torch.enable_grad()
def _ridge(inputs: torch.Tensor, outputs: int, loss: Loss) -> tuple[torch.Tensor, torch.Tensor]:
    """The weights and bias that minimise the rows' summed loss plus half the squared weights."""
    both = torch.zeros(outputs, inputs.shape[1] + 1, dtype=torch.double, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [both], max_iter=_MOST_ITERATIONS, tolerance_grad=1e-10, tolerance_change=1e-14, line_search_fn="strong_wolfe"
    )

    def objective() -> torch.Tensor:
        optimizer.zero_grad()
        total = loss(inputs @ both[:, 1:].T + both[:, 0]) + both[:, 1:].square().sum() / (2 * len(inputs))
        total.backward()
        return total.detach()

    optimizer.step(objective)
    fitted = both.detach().nan_to_num(0, 0, 0)
    return fitted[:, 1:], fitted[:, 0]
