"""The report of 50 classes with long and Japanese names, in Chromium."""

import datetime
import warnings

import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from monai_ext.classification import SmallConvNet, evaluate, pack
from monai_ext.classification.explain import maps
from monai_ext.visualize import Overlay
from tests.classification.scans_for_tests import CONFIG, NETWORK, read_rows, write_scan
from tests.viewer.browser import CHROMIUM, chromium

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
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    with chromium() as browser:
        page = browser.new_page()
        page.goto((report.out / "report.html").as_uri())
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


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("print", 700)])
def test_it_fits_a_phone_and_a_sheet_of_paper(page, media, width):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    if media == "print":  # Paper does not scroll.
        too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).length"
        assert page.locator(".wide, td, th").evaluate_all(too_wide) == 0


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
