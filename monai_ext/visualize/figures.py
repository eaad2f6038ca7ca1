"""The plots of a classifier and of a regressor, for reports and for TensorBoard."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from monai_ext.metrics.classes import auc, calibration, confusion, positive_classes
from monai_ext.metrics.measurements import agreement_of
from monai_ext.visualize.encode.png import png
from monai_ext.visualize.render.charts import Curve, Scatter, confusion_chart, curve_chart, scatter_chart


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
    yield from _drawn(plots(labels, chances, names))


def label_charts(answers: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    yield from _drawn(label_plots(answers, chances, names))


def regression_charts(predicted: np.ndarray, true: np.ndarray) -> Iterator[tuple[str, bytes]]:
    for tag, plot in scatters(predicted, true, "value").items():
        yield tag, png(scatter_chart(plot))


def _drawn(found: Mapping[str, Plot]) -> Iterator[tuple[str, bytes]]:
    for tag, (title, x_name, y_name, curves, diagonal, dots) in found.items():
        yield tag, png(curve_chart(title, x_name, y_name, curves, diagonal=diagonal, dots=dots))


def plots(labels: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> dict[str, Plot]:
    """From labels of shape (cases,) and probabilities of shape (cases, classes). Of two, the second is positive."""
    found = _rankings((n, names[n], labels == n, chances[:, n]) for n in positive_classes(labels, chances))
    curves = [calibration_curve(labels, chances, names)]
    return found | {
        "calibration": Plot("Calibration", "Predicted probability", "Observed frequency", curves, True, True)
    }


def label_plots(answers: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> dict[str, Plot]:
    """A curve for each label that has both answers. The arrays are of shape (cases, labels), and unknown is below 0."""
    columns = enumerate(zip(names, answers.T, chances.T, strict=True), start=1)
    return _rankings((n, name, own[own >= 0] == 1, p[own >= 0]) for n, (name, own, p) in columns if {0, 1} <= set(own))


def scatters(predicted: np.ndarray, true: np.ndarray, name: str) -> dict[str, Scatter]:
    bias, limits = agreement_of(predicted, true) or (None, ())
    levels = [] if bias is None else [bias, *limits]
    axes = "Mean of predicted and true", "Predicted minus true"
    return {
        "predicted": Scatter("Predicted against true", f"True {name}", f"Predicted {name}", true, predicted, None),
        "bland_altman": Scatter("Bland–Altman", *axes, (predicted + true) / 2, predicted - true, levels),
    }


def _rankings(classes: Iterable[tuple[int, str, np.ndarray, np.ndarray]]) -> dict[str, Plot]:
    """From each class's number, name, truth and probabilities."""
    rocs, precisions = [], []
    for number, name, *pair in classes:
        false, true, _ = metrics.roc_curve(*pair)
        rocs.append(Curve(number, name, f"AUC {auc(*pair):.3f}", false, true))
        precision, recall, _ = metrics.precision_recall_curve(*pair)
        note = f"AP {metrics.average_precision_score(*pair):.3f}"
        # As steps, whose area is the average precision.
        precisions.append(Curve(number, name, note, recall.repeat(2)[1:], precision.repeat(2)[:-1]))
    roc = Plot("ROC", "False positive rate", "True positive rate", rocs, True)
    return (
        {"roc": roc, "precision_recall": Plot("Precision and recall", "Recall", "Precision", precisions, False)}
        if rocs
        else {}
    )


def calibration_curve(labels: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> Curve:
    claimed, observed, error = calibration(labels, chances)
    binary = len(names) == 2
    return Curve(int(binary), names[1] if binary else "predicted class", f"error {error:.3f}", claimed, observed)
