import numpy as np
import pytest
import torch
from ignite.engine import Engine
from scipy.integrate import trapezoid
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

from monai_ext.handlers import ClassificationReportHandler, from_engine
from monai_ext.visualize import figures
from tests.handlers.support import count_of, curves, evaluator, pictures, steps

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CHARTS = [f"report/{name}" for name in ("confusion_matrix", "roc", "precision_recall", "calibration")]


def report(folder, scores, labels, **options):
    engine, handler = Engine(lambda engine, batch: batch), ClassificationReportHandler(log_dir=folder, **options)
    handler.attach(engine)
    engine.run(list(zip(torch.tensor(scores).split(7), torch.tensor(labels).split(7), strict=True)))
    return handler.metrics


def made_up(seed, classes):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(60) % classes)
    return labels, random.normal(size=(60, classes)) + 1.5 * np.eye(classes)[labels]


@pytest.mark.parametrize("seed", range(12))
def test_scalars_are_scikit_learns(tmp_path, seed):
    classes = [2, 2, 4][seed % 3]
    labels, logits = made_up(seed, classes)
    chances = softmax(logits, axis=1)
    scores = logits if seed % 2 else chances
    if seed % 3 == 1:
        scores = logits[:, 1] - logits[:, 0] if seed % 2 else expit(logits[:, 1:] - logits[:, :1])
    found = report(
        tmp_path, scores, labels if seed < 6 else np.eye(classes)[labels], class_names=list("abcd"), interval=2
    )

    chosen, hot = chances.argmax(axis=1), np.eye(classes)[labels]
    claimed, happened = (chances[:, 1], labels) if classes == 2 else (chances.max(axis=1), chosen == labels)
    observed, mean = calibration_curve(happened, claimed, n_bins=10)
    counts = np.histogram(claimed, 10, (0, 1))[0]
    expected = {
        "count": 60,
        "accuracy": metrics.accuracy_score(labels, chosen),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, chosen),
        "auc": metrics.roc_auc_score(labels, chances[:, 1] if classes == 2 else chances, multi_class="ovr"),
        "calibration_error": np.average(np.abs(observed - mean), weights=counts[counts > 0]),
    }
    per_class = dict(
        zip(["precision", "recall", "f1"], metrics.precision_recall_fscore_support(labels, chosen), strict=False)
    )
    per_class["auc"] = metrics.roc_auc_score(hot, chances, average=None)
    per_class["average_precision"] = metrics.average_precision_score(hot, chances, average=None)
    expected |= {f"{kind}/{'abcd'[n]}": values[n] for kind, values in per_class.items() for n in range(classes)}
    assert found == pytest.approx(expected)
    assert curves(tmp_path) == {f"report/{name}": [(1, pytest.approx(value))] for name, value in expected.items()}


def test_the_charts_show_scikit_learns_matrix_and_curves(monkeypatch):
    calls = []
    monkeypatch.setattr(figures, "png", lambda chart: chart)
    for name in ("confusion_chart", "curve_chart"):
        monkeypatch.setattr(figures, name, lambda *args, **kwargs: calls.append(args))
    labels, logits = made_up(0, 2)
    chances = softmax(logits, axis=1)
    list(figures.charts(labels, chances, ["a", "b"]))
    np.testing.assert_array_equal(calls[0][0], metrics.confusion_matrix(labels, chances.argmax(axis=1)))
    (roc,), (precision,), (calibration,) = (call[3] for call in calls[1:])
    assert trapezoid(roc.y, roc.x) == pytest.approx(metrics.roc_auc_score(labels, chances[:, 1]))
    assert -trapezoid(precision.y, precision.x) == pytest.approx(metrics.average_precision_score(labels, chances[:, 1]))
    np.testing.assert_allclose([calibration.y, calibration.x], calibration_curve(labels, chances[:, 1], n_bins=10))


def test_the_true_class_is_the_row_and_any_name_can_be_drawn(tmp_path):
    names = ["$\\nonsense$", "_hidden", "a\nb" * 30]
    report(tmp_path, np.eye(3)[[2, 2, 2]] * 5, [0, 1, 2], class_names=names)
    drawn = pictures(tmp_path)
    assert list(drawn) == CHARTS
    rows, columns = np.nonzero((drawn[CHARTS[0]][0] == (8, 48, 107)).all(axis=-1))  # The darkest blue.
    assert np.ptp(rows) > 2 * np.ptp(columns)
    assert columns.min() > 400
    assert count_of(drawn[CHARTS[1]], (86, 180, 233)) > 200


@pytest.mark.parametrize("decollate", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"output_transform": from_engine(["pred", "label"])}, {"output_transform": "pred"}]
)
def test_monais_evaluator_is_understood_and_steps_rise(tmp_path, decollate, options):
    handler = ClassificationReportHandler(log_dir=tmp_path, interval=3, **options)
    engine = evaluator("classification", [handler], decollate=decollate)
    engine.run()
    engine.run()
    logits = torch.cat([engine.network(batch["image"]) for batch in engine.data_loader]).detach()
    assert handler.metrics["auc"] == metrics.roc_auc_score([0, 1, 0], logits.softmax(1)[:, 1].numpy())
    assert curves(tmp_path)["report/count"] == [(1, 3), (2, 3)]


def test_what_one_class_cannot_define_is_left_out(tmp_path):
    found = report(tmp_path, [[0.9, 0.1], [0.8, 0.2]], [0, 0])
    assert not any("auc" in name or "class 1" in name for name in found)
    assert found["recall/class 0"] == 1
    assert [tag for tag in steps(tmp_path) if tag in CHARTS] == [CHARTS[0], CHARTS[3]]


def test_logits_can_be_declared(tmp_path):
    assert report(tmp_path, [0.2, 0.3], [1, 1], logits=True, interval=2)["accuracy"] == 1
    assert report(tmp_path, [0.2, 0.3], [1, 1], interval=2)["accuracy"] == 0


@pytest.mark.parametrize(
    ("scores", "labels", "message", "count"),
    [
        ([[np.nan, 0], [1, 0], [0, 1], [0, 1]], [0, 0, 1, 1], "1 of 4 cases have scores that are not finite", 4),
        ([[1, 0], [0, 1], [0, 1]], [0, 1, -100], "leaves out 1 of 3 cases.* outside 0 to 1", 2),
        ([0, 1, 2], [0, 1, 2], "one score cannot tell 3 classes apart", None),
        ([[0.3, 0.9]], [[1, 1]], r"label \[1, 1\] is neither one class nor a one-hot vector", None),
        (np.zeros((1, 2, 4, 4)), [0], r"shape \(2, 4, 4\) is no row of class scores", None),
    ],
)
def test_unusable_cases_cost_one_warning(tmp_path, scores, labels, message, count):
    with pytest.warns(UserWarning, match=message) as caught:
        found = report(tmp_path, scores, labels, interval=2)
    assert (len(caught), found.get("count")) == (1, count)
