"""The report of 50 classes with long and Japanese names, in Chromium."""

import datetime
import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from monai_ext.classification import SmallConvNet, evaluate, pack
from monai_ext.classification.explain import maps
from monai_ext.visualize import Overlay
from tests.classification.scans_for_tests import CONFIG, NETWORK, read_rows, write_scan
from tests.jobs.pages import assert_fits_a_phone, cells, opened, printed

CLASSES = [
    "アルツハイマー病",
    "正常对照",
    *(f"Frontotemporal dementia, behavioural variant, stage {n}" for n in range(48)),
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fifty")
    torch.manual_seed(0)
    torch.save(SmallConvNet(channels=[8, 8], strides=[2, 2], out_channels=50).state_dict(), folder / "a.pt")
    model = pack(
        CONFIG | {"classes": CLASSES, "network": NETWORK | {"out_channels": 50}}, folder / "a.pt", folder / "m"
    )
    for number, name in enumerate(CLASSES):
        write_scan(folder / "data" / name / "scan.nii", np.random.default_rng(number).random((8, 8, 8)))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        return evaluate(model, folder / "data", folder / "out")


@pytest.fixture(scope="module")
def page(report):
    with opened(report.out / "report.html") as page:
        yield page


def test_the_confusion_matrix_is_a_table_of_text(page, report):
    rows = page.locator("#confusion tbody tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.innerText))")
    assert [row[0] for row in rows] == [f"{number} {name}" for number, name in enumerate(CLASSES, 1)]
    assert [[int(cell or 0) for cell in row[1:]] for row in rows] == report.metrics["confusion"]
    assert CLASSES[0] in page.locator(".legend").first.inner_text()


def test_every_case_is_in_the_page_and_the_table(page, report):
    table = read_rows(report.out / "predictions.labelled.csv")
    assert sorted(row["label"] for row in table) == sorted(CLASSES)
    for row, predicted in zip(table, read_rows(report.out / "predictions.csv"), strict=True):
        assert (row["prediction"], row["probability"]) == (predicted["prediction"], predicted[f"p_{row['prediction']}"])
    shown = page.locator("#cases tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.innerText))")[1:]
    expected = [[row["image"], row["label"], row["prediction"], f"{float(row['probability']):.3f}"] for row in table]
    assert sorted(shown) == sorted(expected)


def test_it_says_what_it_scored(page, report):
    facts = page.locator("dl").inner_text()
    written = datetime.date.fromtimestamp((report.out / "report.html").stat().st_mtime)
    assert all(fact in facts for fact in (report.metrics["model"][:16], str(written), "data, every scan"))


def test_it_fits_a_phone_and_a_sheet_of_paper(page):
    assert_fits_a_phone(page)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 800})
    too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).length"
    assert page.locator("html, .wide, td, th").evaluate_all(too_wide) == 0  # Paper does not scroll.


def test_a_legend_shows_every_class_in_its_curves_colour_on_paper_too(page):
    page.emulate_media(media="screen")
    plot = page.locator("figure").first
    assert plot.locator(".legend").evaluate(
        "list => [list.children.length, list.scrollHeight - list.clientHeight]"
    ) == [50, 0]
    colors = [
        plot.locator(shapes).evaluate_all(f"all => all.map(one => getComputedStyle(one).{paint})")
        for shapes, paint in (("polyline", "stroke"), (".legend rect", "fill"))
    ]
    assert colors[0] == colors[1]
    page.locator("figure > svg, img").evaluate_all("all => all.forEach(one => (one.style.visibility = 'hidden'))")
    sheets = printed(page)
    inks = {tuple(ink) for text, pixels in sheets if "(AUC" in text for ink in pixels[::3, ::3].reshape(-1, 3).tolist()}
    assert {tuple(map(int, re.findall(r"\d+", color))) for color in colors[0]} <= inks
    listing = [text for text, _ in sheets if len(re.findall(r"nii (Fronto|アルツ|正常)", text)) > 1]
    assert len(listing) > 1
    assert all("Scan Label Prediction Probability" in text for text in listing)
    page.reload()


def test_a_threshold_explains_a_low_probability_and_orders_the_mistakes(page, model, sides, tmp_path):
    evaluate(model, sides, tmp_path / "plain", positive_class="right")
    rows = read_rows(tmp_path / "plain" / "predictions.csv")
    chances = sorted(float(row["p_right"]) for row in rows if "left" in Path(row["image"]).parent.name)
    threshold = (chances[-4] + chances[-3]) / 2
    evaluate(model, sides, tmp_path / "low", positive_class="right", threshold=threshold)
    other = page.context.browser.new_page()
    other.goto((tmp_path / "low" / "report.html").as_uri())
    assert cells(other, "#cases", 3)[:3] == [f"{chance:.3f}" for chance in chances[:-4:-1]]
    said = " ".join(other.locator(".drawn figcaption").first.inner_text().split())
    assert said.endswith(f"{chances[-1]:.3f}. The threshold gives that class from {threshold:.4g} on.")
    assert shlex.split(other.locator(".command").first.inner_text()) == [
        "monai-ext",
        "view",
        cells(other, "#cases", 0)[0].partition(" (")[0],
    ]
    other.close()


@pytest.mark.parametrize("heat", [None, "on air", "on both"])
def test_a_picture_cuts_through_the_anatomy(heat, monkeypatch):
    voxels, points = np.zeros((1, 40, 40, 40), np.float32), []
    voxels[0, 2:10, 28:38, 3:12] = 1
    values = np.zeros(voxels.shape[1:], np.float32)
    values[20, 20, 20], values[3, 29, 4] = 1, 0.5 * (heat == "on both")
    planes = Overlay.planes
    monkeypatch.setattr(
        Overlay, "planes", lambda self, **given: points.append(given["through"]) or planes(self, **given)
    )
    maps.picture_of(MetaTensor(voxels, affine=np.diag([2.0, 2, 2, 1])), heat and values, size=40)
    voxel = tuple(round(at / 2) for at in points[0])
    assert voxels[0][voxel] == 1
    assert (voxel == (3, 29, 4)) == (heat == "on both")
