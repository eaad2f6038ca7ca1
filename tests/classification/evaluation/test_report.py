import base64
import json
import shutil
from html.parser import HTMLParser
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from sklearn import metrics

from monai_ext.classification import evaluate
from monai_ext.classification.evaluation.intervals import with_intervals
from monai_ext.errors import InputError
from monai_ext.metrics import bootstrap
from tests.classification.scans_for_tests import edited, read_rows


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


def test_report_is_whole_in_itself_and_names_stay_text(tmp_path, model, sides):
    classes, name = ["<i>left $x_$", "{{ 7*7 }} & right"], '<video src=x>"é.nii.gz'
    shutil.copy(sides / "left" / "0.nii.gz", tmp_path / name)
    rows = [(f"{sides}/{side}/{n}.nii.gz", label) for label, side in enumerate(("left", "right")) for n in (1, 2, 3)]
    lines = [f"{file}\t{classes[label]}" for file, label in (*rows, (name, 1), ("<u>gone.nii", 0))]
    (tmp_path / "t.tsv").write_text("\n".join(["File\tDx", *lines]), encoding="utf-8")
    folder = edited(model, tmp_path, classes=classes)

    done = evaluate(folder, tmp_path / "t.tsv", tmp_path / "e", image_column="File", label_column="Dx", tta=2)

    page = Page(tmp_path / "e" / "report.html")
    assert not {tag for tag, _ in page.tags} & {"i", "u", "video", "link"}
    assert [tag for tag, _ in page.tags].count("script") == 1
    assert all(text in page.text for text in (*classes, name, "<u>gone.nii", "1 of 1.", "0.750"))
    sources = [attributes["src"].split(",") for _, attributes in page.tags if "src" in attributes]
    assert [kind for kind, _ in sources] == ["data:image/png;base64"]
    assert all(np.asarray(Image.open(BytesIO(base64.b64decode(content)))).std() > 10 for _, content in sources)
    assert (done.metrics["sensitivity"], done.metrics["specificity"]) == (0.75, 1)
    spreads = [float(row[f"sd_{classes[0]}"]) for row in read_rows(tmp_path / "e" / "predictions.details.csv")[:7]]
    assert done.metrics["spread"] == pytest.approx(np.mean(spreads))


def test_with_no_scan_scored_nothing_is_defined(tmp_path, model):
    (tmp_path / "t.csv").write_text("image,label\ngone.nii,left")
    evaluate(model, tmp_path / "t.csv", tmp_path / "e")
    stored = json.loads((tmp_path / "e" / "metrics.json").read_text())
    assert (stored["count"], stored["auc"], stored["sensitivity"], stored["intervals"]["auc"]) == (0, None, None, None)
    assert "gone.nii" in Page(tmp_path / "e" / "report.html").text


def test_another_report_is_spared(tmp_path, model, sides):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html exists and is not from this job"):
        evaluate(model, sides, tmp_path)


@pytest.mark.parametrize("classes", [2, 4])
def test_measures_match_scikit_learn(classes):
    random = np.random.default_rng(classes)
    labels, scores = random.integers(classes, size=50), random.dirichlet(np.ones(classes), 50).round(1)
    found = with_intervals(labels, scores, range(50), "abcd"[:classes])
    for k, own in enumerate(found["per_class"].values()):
        assert own["auc"] == pytest.approx(metrics.roc_auc_score(labels == k, scores[:, k]))
        assert own["sensitivity"] == pytest.approx(metrics.recall_score(labels == k, scores.argmax(1) == k))
        assert own["specificity"] == pytest.approx(metrics.recall_score(labels != k, scores.argmax(1) != k))
    average = "binary" if classes == 2 else "macro"
    assert found["sensitivity"] == pytest.approx(metrics.recall_score(labels, scores.argmax(1), average=average))


def test_intervals_match_scipys_and_repeats_of_a_patient_do_not_narrow_them():
    random = np.random.default_rng(0)
    labels = np.arange(120) % 2
    score = 1 / (1 + np.exp(-random.normal(labels - 0.5)))
    scores = np.stack([1 - score, score], 1)

    def auc(labels, score, axis):
        positives = labels.sum(axis)
        ranks = (stats.rankdata(score, axis=axis) * labels).sum(axis)
        return (ranks - positives * (positives + 1) / 2) / (positives * (120 - positives))

    expected = stats.bootstrap(
        (labels, score), auc, paired=True, method="percentile", random_state=random
    ).confidence_interval
    found = with_intervals(labels, scores, range(120), "ab")["intervals"]["auc"]
    assert found == pytest.approx(expected, abs=0.01)
    repeated = with_intervals(np.tile(labels, 5), np.tile(scores, (5, 1)), [*range(120)] * 5, "ab")
    assert repeated["intervals"]["auc"] == pytest.approx(found)


@pytest.mark.parametrize(("hits", "count"), [(2, 2), (0, 21), (7, 10), (1, 1)])
def test_a_shares_interval_is_scipys_exact_one_and_a_patient_counts_once(hits, count):
    labels, scores = np.ones(count, int), np.eye(2)[(np.arange(count) < hits).astype(int)]
    expected = stats.binomtest(hits, count).proportion_ci()
    for times in (1, 3):
        found = with_intervals(np.tile(labels, times), np.tile(scores, (times, 1)), [*range(count)] * times, "ab")
        assert found["intervals"]["sensitivity"] == found["intervals"]["accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize(("count", "apart"), [(2, 1), (5, 2.3), (12, 3)])
def test_an_aucs_interval_holds_for_few_scans(count, apart, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 1)  # More could only widen it.
    random, labels, true = np.random.default_rng(0), np.arange(2 * count) % 2, stats.norm.cdf(apart / 2**0.5)
    held = []
    for _ in range(200):
        score = random.normal(apart * labels)
        low, high = with_intervals(labels, np.stack([-score, score], 1), range(2 * count), "ab")["intervals"]["auc"]
        held.append(low <= true <= high)
    assert np.mean(held) >= 0.93
