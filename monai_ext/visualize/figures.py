"""A classifier's charts, from labels of shape (cases,) and probabilities of shape (cases, classes)."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn import metrics

from monai_ext.metrics.classes import auc, calibration, confusion, positive_classes
from monai_ext.visualize.encode.png import png
from monai_ext.visualize.render.charts import Curve, confusion_chart, curve_chart


def charts(labels: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    yield "confusion_matrix", png(confusion_chart(confusion(labels, chances), names))
    rocs, precisions = [], []
    for number in positive_classes(labels, chances):
        pair = (labels == number, chances[:, number])
        false, true, _ = metrics.roc_curve(*pair)
        rocs.append(Curve(number, names[number], f"AUC {auc(*pair):.3f}", false, true))
        precision, recall, _ = metrics.precision_recall_curve(*pair)
        note = f"AP {metrics.average_precision_score(*pair):.3f}"
        # As steps, whose area is the average precision.
        precisions.append(Curve(number, names[number], note, recall.repeat(2)[1:], precision.repeat(2)[:-1]))
    if rocs:
        yield "roc", png(curve_chart("ROC", "False positive rate", "True positive rate", rocs, diagonal=True))
        yield (
            "precision_recall",
            png(curve_chart("Precision and recall", "Recall", "Precision", precisions, diagonal=False)),
        )
    claimed, observed, error = calibration(labels, chances)
    binary = len(names) == 2
    curve = Curve(int(binary), names[1] if binary else "predicted class", f"error {error:.3f}", claimed, observed)
    chart = curve_chart("Calibration", "Predicted probability", "Observed frequency", [curve], diagonal=True, dots=True)
    yield "calibration", png(chart)
