"""The base of the tasks that give each scan one result, which is all that another package needs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from monai_ext.cohort.loading import ScanError
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError, one_line
from monai_ext.metrics.bootstrap import Scorer, interval, resampled_scores
from monai_ext.models.model import ScanModel
from monai_ext.models.variables import Variables, variables_of
from monai_ext.tasks.evaluation import Evaluation
from monai_ext.tasks.scan_predictor import ScanPredictor
from monai_ext.tasks.task import Task
from monai_ext.tasks.training import Training

Values = Mapping[str, Any]


class ScanTask(Task):
    """A task with one label and one row of results for each scan. Subclass it, write its four methods, and register it.

    It then has what classification has: splits and patients, defaults from the data, a region of interest, clinical
    variables, folds, fine-tuning, resuming, ``--tta``, ``torchrun``, the check for leaks, and a report with intervals
    and baselines.

    Attributes:
        outputs: how many numbers the network gives for a scan.
        columns: the keys of a `result`, which become the columns of the predictions table.
        titles: for each of the `scores`, what people read.
        better: 1 for a score of which more is better, and -1 for one of which less is. A report judges the baselines
            by the first of these, and the groups of ``evaluate --by`` by each.

    Example:
        >>> from monai_ext import registry
        >>> @registry.register(kind="task", name="age")
        ... class Age(ScanTask):
        ...     columns, titles = ["age"], {"mae": "MAE"}
        ...     better = {"mae": -1}
        ...     def target(self, label):
        ...         return float(label)
        ...     def loss(self, outputs, targets):
        ...         return (outputs[:, 0] - targets).abs().mean()
        ...     def result(self, output):
        ...         return {"age": output[0]}
        ...     def scores(self, results, targets):
        ...         return {"mae": sum(abs(r["age"] - t) for r, t in zip(results, targets)) / len(targets)}
        >>> registry.kind_of("age")
        'task'
    """

    outputs = 1
    columns: Sequence[str] = ()
    uses: ClassVar[tuple[str, ...]] = ("tta", "members", "features", "roi_column", "roi_class", "field_of_view")
    constant: ClassVar[str] = "one answer for all"
    """What people call the baseline that has no input."""
    keeps_size: ClassVar[bool] = False
    """Whether the defaults must leave a scan's size in millimetres as it is."""
    loss_dtype: ClassVar[torch.dtype] = torch.float32
    """The widest that `loss` takes."""
    predictor, evaluation, training = ScanPredictor, Evaluation, Training

    def target(self, label: str) -> Any:
        """Read a cell of the label column as a number or a list of numbers. Raise ``ValueError`` if it is wrong."""
        raise NotImplementedError

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return the mean loss of a batch, from ``outputs`` of shape (batch, outputs) and the stacked targets.

        It also fits the baselines, and chooses the epoch where one is chosen.
        """
        raise NotImplementedError

    def result(self, output: torch.Tensor) -> Values:
        """Turn one scan's output into a number or a text for each of the ``columns``."""
        raise NotImplementedError

    def scores(self, results: Sequence[Values], targets: Sequence[Any]) -> Mapping[str, float | None]:
        """Score one scan or more, with None for what they cannot define. Intervals come from calls on resamples."""
        raise NotImplementedError

    def targets(self, samples: Sequence[Sample], model: ScanModel | None = None) -> list[Any]:
        targets = []
        for sample in samples:
            try:
                targets.append(np.asarray_chkfinite(self.target(sample.label)).tolist())
            except ValueError as error:
                raise InputError(f"{sample.where}: the label {sample.label!r} is wrong: {one_line(error)}") from error
        return targets

    def label_of(self, sample: Sample, target: Any) -> str:
        return sample.label

    def variables(self, sample: Sample) -> Variables:
        """A cell that cannot be used costs only its own row."""
        try:
            return variables_of(self.config.features or (), sample)
        except InputError as error:
            raise ScanError(f"{sample.name}: {error}") from error

    def check_model(self, model: ScanModel) -> None:
        if self.config.roi_column and not self.config.field_of_view:
            raise InputError("roi_column needs a field_of_view, in millimetres")

    def checked_output(self, output: Any, images: torch.Tensor) -> torch.Tensor:
        if not isinstance(output, torch.Tensor) or output.shape[1:].numel() != self.outputs:
            gives = f"shape {tuple(output.shape)}" if isinstance(output, torch.Tensor) else type(output).__name__
            raise InputError(f"the network's output is {gives}, and {self.config.task} needs (batch, {self.outputs})")
        return output.reshape(len(output), -1).float()

    def for_handlers(self, outputs: torch.Tensor) -> torch.Tensor:
        """What they find as ``pred``, from a batch's outputs."""
        return outputs

    def values(self, outputs: torch.Tensor) -> dict[str, Any]:
        """What a job records of one scan, from the outputs of its passes."""
        return {name: np.asarray(value).tolist() for name, value in self.result(self.combine(outputs)).items()}

    def cells(self, values: Values) -> list[object]:
        return [values[name] for name in self.columns]

    def scored(self, results: Sequence[Values], targets: Sequence[Any]) -> dict[str, Any]:
        """The `scores` as JSON holds them."""
        found: Any = self.scores(results, targets) if results else dict.fromkeys(self.titles)
        scores = {name: math.nan if value is None else float(value) for name, value in found.items()}
        return {name: value if math.isfinite(value) else None for name, value in scores.items()}

    def scorer(self, results: Sequence[Values], targets: Sequence[Any]) -> Scorer:
        """The scores that get intervals, from how often a resample has each scan. It is called thousands of times."""

        def scores(counts: np.ndarray) -> Mapping[str, Any]:
            pick = np.repeat(range(len(counts)), counts)
            return self.scored([results[n] for n in pick], [targets[n] for n in pick])

        return scores

    def figures(self, samples: Sequence[Sample], results: Sequence[Values], targets: Sequence[Any]) -> dict[str, Any]:
        """The `scores` with their intervals."""
        found, units = self.scored(results, targets), [sample.unit() for sample in samples]
        intervals = {}
        for name, draws in resampled_scores(self.scorer(results, targets), units).items():
            ends = self.interval(name, found[name], draws, len(set(units)))
            # Resamples that all agree, as without any mistake, say nothing of how far off a score may be.
            intervals[name] = ends if ends and ends[0] < ends[1] else None
        return found | {"intervals": intervals}

    def interval(self, score: str, value: float | None, draws: np.ndarray, units: int) -> list[float] | None:
        return interval(value, draws, units)

    def uncorrected(self) -> "ScanTask":
        """The task without what was fitted to its network, for reading a baseline's outputs."""
        return type(self)(self.config.model_copy(update={"balance": None, "calibration": None, "threshold": None}))
