"""A regressor's errors and plots."""

from typing import Any

import numpy as np

from monai_ext.errors import InputError
from monai_ext.handlers._board.handler import Folder
from monai_ext.handlers._board.reports import Report, ReportHandler
from monai_ext.handlers._state.batches import unchanged
from monai_ext.handlers._state.keys import Picker
from monai_ext.metrics.measurements import errors_of
from monai_ext.registry import register


@register
class RegressionReportHandler(ReportHandler):
    """After each validation epoch, write the MAE, RMSE and R², predicted against true, and a Bland–Altman plot.

    A label and a prediction are one number each, in the same units. If a prediction is not finite, the scores are NaN.

    Args:
        log_dir: the folder of the event files.
        summary_writer: a ``SummaryWriter`` to use instead of ``log_dir``.
        interval: draw after every so many of the engine's epochs. The scalars are written after each.
        tag: what all tags start with.
        batch_transform: a function or keys that give ``(images, labels)``.
        output_transform: a function or keys that give the predictions, or ``(predictions, labels)``.

    Attributes:
        metrics: the last epoch's ``mae``, ``rmse`` and ``r2`` over all ranks.

    Example:
        >>> import torch
        >>> from ignite.engine import Engine
        >>> regressor = Engine(lambda engine, batch: batch)  # A real step computes its (predictions, labels).
        >>> report = RegressionReportHandler(log_dir="runs/first")
        >>> report.attach(regressor)
        >>> state = regressor.run([(torch.tensor([[61.0], [47.0]]), torch.tensor([60.0, 50.0]))])
        >>> report.metrics["mae"]
        2.0
    """

    def __init__(
        self,
        *,
        log_dir: Folder = "./runs",
        summary_writer: Any = None,
        interval: int = 1,
        tag: str = "report",
        batch_transform: Picker = unchanged,
        output_transform: Picker = unchanged,
    ) -> None:
        super().__init__(summary_writer, log_dir, interval, tag, batch_transform, output_transform)

    def _report(self, rows: np.ndarray) -> Report:
        from monai_ext.visualize import figures

        if rows.shape[1] != 2:
            raise InputError(f"a case has {rows.shape[1] // 2} numbers, and a regressor gives one")
        true, predicted = rows.T
        if not np.isfinite(rows).all():
            return dict.fromkeys(("mae", "rmse", "r2"), np.nan), ()
        scores = {name: value for name, value in errors_of(predicted, true).items() if not np.isnan(value)}
        return scores, figures.regression_charts(predicted, true)
