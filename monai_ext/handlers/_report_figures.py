"""A classifier's scalars and charts, from labels of shape (cases,) and probabilities of shape (cases, classes)."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn import metrics

from monai_ext.visualize._charts import Curve, confusion_chart, curve_chart
from monai_ext.visualize._png import png

_BINS = 10


def scalars(labels: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> dict[str, float]:
    """Leave out what these cases do not define, such as the recall of a class that has none."""
    matrix = _confusion(labels, chances)
    right, true, chosen = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    found = {
        "count": len(labels),
        "accuracy": right.sum() / len(labels),
        "balanced_accuracy": np.mean(right[true > 0] / true[true > 0]),
        "calibration_error": _calibration(labels, chances)[2],
    }
    for number, name in enumerate(names):
        shares = {"precision": chosen[number], "recall": true[number], "f1": (chosen[number] + true[number]) / 2}
        found |= {f"{kind}/{name}": right[number] / total for kind, total in shares.items() if total}
    ranked = _rankable(labels)
    for number in ranked:
        found[f"auc/{names[number]}"] = metrics.roc_auc_score(labels == number, chances[:, number])
        found[f"average_precision/{names[number]}"] = metrics.average_precision_score(
            labels == number, chances[:, number]
        )
    if ranked:
        found["auc"] = np.mean([found[f"auc/{names[number]}"] for number in _shown(labels, chances)])
    return {name: float(value) for name, value in found.items()}


def charts(labels: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    yield "confusion_matrix", png(confusion_chart(_confusion(labels, chances), names))
    rocs, precisions = [], []
    for number in _shown(labels, chances):
        pair = (labels == number, chances[:, number])
        false, true, _ = metrics.roc_curve(*pair)
        rocs.append(Curve(number, names[number], f"AUC {metrics.auc(false, true):.3f}", false, true))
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
    claimed, observed, error = _calibration(labels, chances)
    binary = len(names) == 2
    curve = Curve(int(binary), names[1] if binary else "predicted class", f"error {error:.3f}", claimed, observed)
    chart = curve_chart("Calibration", "Predicted probability", "Observed frequency", [curve], diagonal=True, dots=True)
    yield "calibration", png(chart)


def _confusion(labels: np.ndarray, chances: np.ndarray) -> np.ndarray:
    classes = chances.shape[1]
    return np.bincount(labels * classes + chances.argmax(axis=1), minlength=classes**2).reshape(classes, classes)


def _rankable(labels: np.ndarray) -> list[int]:
    present = np.unique(labels).tolist()
    return present if len(present) > 1 else []


def _shown(labels: np.ndarray, chances: np.ndarray) -> list[int]:
    """Of two classes the second is the positive one."""
    return _rankable(labels)[chances.shape[1] == 2 :]


def _calibration(labels: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each filled bin's mean probability and frequency, and their gap averaged over the cases."""
    if chances.shape[1] == 2:
        claimed, happened = chances[:, 1], labels == 1
    else:
        claimed, happened = chances.max(axis=1), chances.argmax(axis=1) == labels
    bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], claimed)
    counts = np.bincount(bins)
    claims, hits = (np.bincount(bins, values)[counts > 0] for values in (claimed, happened))
    counts = counts[counts > 0]
    return claims / counts, hits / counts, float(np.abs(claims - hits).sum() / len(labels))
