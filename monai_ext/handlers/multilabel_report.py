"""The AUC and the curves of each of several labels."""

from typing import Any

import numpy as np

from monai_ext.handlers._board.handler import Folder
from monai_ext.handlers._board.reports import Report, ReportHandler, distinct_names
from monai_ext.handlers._cases.case import checked_drawing
from monai_ext.handlers._state.batches import unchanged
from monai_ext.handlers._state.keys import Picker
from monai_ext.metrics.labels import answers_in, areas_of, mean_area
from monai_ext.registry import register
from monai_ext.visualize.inputs.classes import ClassNames


@register
class MultiLabelReportHandler(ReportHandler):
    """After each validation epoch, write each label's AUC, their mean, and ROC and precision-recall plots.

    A case has a logit or a probability for each label, and an answer to each: 1, 0, or -1 or NaN if it is not known.
    If a score is not finite, the mean is NaN.

    Args:
        class_names: the labels' names.
        log_dir: the folder of the event files.
        summary_writer: a ``SummaryWriter`` to use instead of ``log_dir``.
        interval: draw after every so many of the engine's epochs. The scalars are written after each.
        tag: what all tags start with.
        batch_transform: a function or keys that give ``(images, labels)``.
        output_transform: a function or keys that give the scores, or ``(scores, labels)``.

    Attributes:
        metrics: the last epoch's ``auc`` and ``auc/<label>`` over all ranks.

    Example:
        >>> import torch
        >>> from ignite.engine import Engine
        >>> scores, labels = torch.tensor([[0.9, 0.4], [0.2, 0.8], [0.6, 0.1]]), torch.tensor([[1, 1], [0, -1], [1, 0]])
        >>> classifier = Engine(lambda engine, batch: batch)  # A real step computes its (scores, labels).
        >>> report = MultiLabelReportHandler(["bleed", "fracture"], log_dir="runs/first")
        >>> report.attach(classifier)
        >>> state = classifier.run([(scores, labels)])
        >>> report.metrics["auc/fracture"]
        1.0
    """

    def __init__(
        self,
        class_names: ClassNames = None,
        *,
        log_dir: Folder = "./runs",
        summary_writer: Any = None,
        interval: int = 1,
        tag: str = "report",
        batch_transform: Picker = unchanged,
        output_transform: Picker = unchanged,
    ) -> None:
        self._class_names = checked_drawing(None, class_names)["class_names"]
        super().__init__(summary_writer, log_dir, interval, tag, batch_transform, output_transform)

    def _report(self, rows: np.ndarray) -> Report:
        from monai_ext.visualize import figures

        labels, scores = np.hsplit(rows, 2)
        if not np.isfinite(scores).all():
            return {"auc": np.nan}, ()
        answers, names = answers_in(labels), distinct_names(self._class_names, labels.shape[1])
        areas = areas_of(answers, scores)(np.ones(len(rows)))  # Only the order of the scores counts.
        found = {"auc": mean_area(areas)} | {f"auc/{name}": area for name, area in zip(names, areas, strict=True)}
        metrics = {name: float(value) for name, value in found.items() if value is not None and not np.isnan(value)}
        return metrics, figures.label_charts(answers, scores, names)
