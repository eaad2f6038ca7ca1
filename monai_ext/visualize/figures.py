"""A classifier's charts, from labels of shape (cases,) and probabilities of shape (cases, classes)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from monai_ext.metrics.classes import auc, calibration, confusion, positive_classes
from monai_ext.visualize.encode.png import png
from monai_ext.visualize.render.charts import Curve, confusion_chart, curve_chart


class Plot(NamedTuple):
    """Curves in the unit square."""

    title: str
    x_name: str
    y_name: str
    curves: list[Curve]
    diagonal: bool
    dots: bool = False


def charts(labels: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    yield "confusion_matrix", png(confusion_chart(confusion(labels, chances), names))
    for tag, (title, x_name, y_name, curves, diagonal, dots) in plots(labels, chances, names).items():
        yield tag, png(curve_chart(title, x_name, y_name, curves, diagonal=diagonal, dots=dots))


def plots(labels: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> dict[str, Plot]:
    """Of two classes, the second is the positive one."""
    rocs, precisions, found = [], [], {}
    for number in positive_classes(labels, chances):
        pair = (labels == number, chances[:, number])
        false, true, _ = metrics.roc_curve(*pair)
        rocs.append(Curve(number, names[number], f"AUC {auc(*pair):.3f}", false, true))
        precision, recall, _ = metrics.precision_recall_curve(*pair)
        note = f"AP {metrics.average_precision_score(*pair):.3f}"
        # As steps, whose area is the average precision.
        precisions.append(Curve(number, names[number], note, recall.repeat(2)[1:], precision.repeat(2)[:-1]))
    if rocs:
        found["roc"] = Plot("ROC", "False positive rate", "True positive rate", rocs, True)
        found["precision_recall"] = Plot("Precision and recall", "Recall", "Precision", precisions, False)
    curves = [calibration_curve(labels, chances, names)]
    return found | {
        "calibration": Plot("Calibration", "Predicted probability", "Observed frequency", curves, True, True)
    }


def calibration_curve(labels: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> Curve:
    claimed, observed, error = calibration(labels, chances)
    binary = len(names) == 2
    return Curve(int(binary), names[1] if binary else "predicted class", f"error {error:.3f}", claimed, observed)
