"""A classifier's confusion matrix, curves and per-class scalars."""

from typing import Any

import numpy as np
from ignite.engine import Engine

from monai_ext.errors import InputError
from monai_ext.handlers._board.handler import Folder
from monai_ext.handlers._board.reports import Report, ReportHandler, distinct_names
from monai_ext.handlers._board.results import Result
from monai_ext.handlers._cases.case import checked_drawing
from monai_ext.handlers._state.batches import unchanged
from monai_ext.handlers._state.keys import Picker
from monai_ext.handlers._state.samples import as_picture
from monai_ext.metrics.classes import named_measures
from monai_ext.metrics.probabilities import class_of, class_probabilities, look_like_logits
from monai_ext.registry import register
from monai_ext.visualize.inputs.arrays import as_array
from monai_ext.visualize.inputs.classes import ClassNames


@register
class ClassificationReportHandler(ReportHandler):
    """After each validation epoch, write a confusion matrix, ROC, precision-recall and calibration plots, and scalars.

    Labels are class numbers or one-hot vectors. A prediction has a score for each class, or one for the second of two.
    A case with a score that is not finite counts as wrong. One with a label out of range is left out, with a warning.

    Args:
        class_names: by class number.
        logits: whether the scores still need a softmax. By default they do unless all look like probabilities.
        log_dir: the folder of the event files.
        summary_writer: a ``SummaryWriter`` to use instead of ``log_dir``.
        interval: draw after every so many of the engine's epochs. The scalars are written after each.
        tag: what all tags start with.
        batch_transform: a function or keys that give ``(images, labels)``.
        output_transform: a function or keys that give the scores, or ``(scores, labels)``.

    Attributes:
        metrics: the last epoch's scalars over all ranks, such as ``auc`` and ``recall/<class>``.

    Example:
        >>> import torch
        >>> from ignite.engine import Engine
        >>> scores, labels = torch.tensor([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]]), torch.tensor([0, 1, 1])
        >>> classifier = Engine(lambda engine, batch: batch)  # A real step computes its (scores, labels).
        >>> report = ClassificationReportHandler(["control", "patient"], log_dir="runs/first")
        >>> report.attach(classifier)
        >>> state = classifier.run([(scores, labels)])
        >>> report.metrics["auc"], report.metrics["recall/patient"]
        (1.0, 0.5)
    """

    def __init__(
        self,
        class_names: ClassNames = None,
        *,
        logits: bool | None = None,
        log_dir: Folder = "./runs",
        summary_writer: Any = None,
        interval: int = 1,
        tag: str = "report",
        batch_transform: Picker = unchanged,
        output_transform: Picker = unchanged,
    ) -> None:
        self._class_names = checked_drawing(None, class_names)["class_names"]
        self._logits = logits
        self._expects_classes = True
        super().__init__(summary_writer, log_dir, interval, tag, batch_transform, output_transform)

    def _add_results(self, engine: Engine, results: list[Result]) -> None:
        if results and as_picture(results[0].prediction):
            if self._expects_classes:
                raise InputError(
                    f"a prediction of shape {tuple(results[0].prediction.shape)} is no row of class scores"
                )
        elif results:
            rows = [[class_of(as_array(result.label)), *as_array(result.prediction).flat] for result in results]
            self._batches.append(np.array(rows, dtype=np.float64))

    def _report(self, rows: np.ndarray) -> Report:
        from monai_ext.visualize import figures

        labels, chances = self._usable(rows)
        names = distinct_names(self._class_names, chances.shape[1])
        return named_measures(labels, chances, names), figures.charts(labels, chances, names)

    def _usable(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels, scores = rows[:, 0].astype(np.int64), rows[:, 1:]
        classes = max(2, scores.shape[1])
        if scores.shape[1] == 1 and labels.max() > 1:
            raise InputError(
                f"one score cannot tell {labels.max() + 1} classes apart; pass the scores, not their argmax"
            )
        known = (labels >= 0) & (labels < classes)
        if not known.all():
            left_out, cause = f"{np.count_nonzero(~known)} of {len(rows)} cases", f"a label outside 0 to {classes - 1}"
            if not known.any():
                raise InputError(f"{left_out} have {cause}")
            self._guard.warn("labels", f"ClassificationReportHandler leaves out {left_out}, which have {cause}")
        labels, scores = labels[known], scores[known]
        finite = np.isfinite(scores).all(axis=1)
        if not finite.all():
            failed = f"{np.count_nonzero(~finite)} of {len(rows)} cases"
            self._guard.warn("scores", f"{failed} have scores that are not finite, and count as wrong in the report")
        # A non-finite case ranks first for other classes and last for its own, with no ties: they raise precision.
        chances = np.where(np.eye(classes)[labels], -1e-12 * np.arange(1, len(labels) + 1)[:, None], 1.0)
        logits = look_like_logits(scores[finite]) if self._logits is None else self._logits
        chances[finite] = class_probabilities(scores[finite], logits)
        return labels, chances
