"""The report of ten CTs with 117 classes, of which 40 occur, in Chromium."""

import base64
import re
import shlex
import warnings
from io import BytesIO

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from monai_ext import evaluate
from monai_ext.segmentation.evaluation.findings import ScoredScan, gaps_in, to_draw
from monai_ext.tasks.predictor import Result, Row
from tests.jobs.pages import assert_fits_a_phone, cells, opened, printed
from tests.segmentation.cases import rows_of, save
from tests.viewer.browser import Tab, viewing
from tests.viewer.test_page import slices

AFFINE = nibabel.affines.from_matvec(np.diag([-3.0, 3, 4]), [150, -100, 20])
NAMES = ["background", *(f"vertebrae_and_ribs_{number}" for number in range(1, 118))]
NAMES[7], NAMES[9], NAMES[40] = "pancreas", "-$(rib's) <b>", "liver"
TISSUE, ORGAN = 0, 100  # In Hounsfield units. A window from air to bone would hardly tell them apart.
SCAN = "it's a folder/a_hospitals_own_export_patient_{}_portal_venous.nii.gz"


def box_of(number):
    i, j = 8 + number % 8 * 11, 8 + number // 8 * 11
    return np.s_[i : i + 6, j : j + 6, 2 + number % 3 * 4 : 7 + number % 3 * 4]


def middle_of(number):
    return nibabel.affines.apply_affine(AFFINE, [(span.start + span.stop - 1) / 2 for span in box_of(number)])


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """Scan 8 lacks its pancreas and is otherwise the best but one. Scan 2 has a rib that its label lacks."""
    folder, truth = tmp_path_factory.mktemp("ten"), np.zeros((100, 80, 18), np.uint8)
    for number in range(1, 41):
        truth[box_of(number)] = number
    image = np.where(truth, ORGAN, TISSUE).astype(np.int16)
    image[:5], image[-3:] = -1000, 1500
    lines = ["image,label"]
    for scan in range(10):
        predicted = np.where(np.isin(truth, range(10, 40 - 3 * scan)), 0, truth)
        predicted += np.roll(truth - predicted, 2, 0)
        predicted[box_of(7)] *= scan != 8
        name = SCAN.format(scan)
        save(image + scan, folder / name, AFFINE)
        save(truth * ((truth != 9) | (scan != 2)), folder / f"{scan}.nii.gz", AFFINE)
        save(predicted, folder / "tool" / name.partition("/")[2], AFFINE)
        lines.append(f"{name},{scan}.nii.gz")
    (folder / "t.csv").write_text("\n".join(lines))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return evaluate(folder / "tool", folder / "t.csv", folder / "out", classes=NAMES)


@pytest.fixture(scope="module")
def page(done):
    with opened(done.out / "report.html") as page:
        yield page


def pixels_of(figure):
    content = base64.b64decode(figure.locator("img").get_attribute("src").partition(",")[2])
    return np.asarray(Image.open(BytesIO(content))).astype(int)


def test_the_alerts_name_each_class_and_lead_to_its_picture(page):
    for place, (kind, name, scan) in enumerate([("missed", "pancreas", 8), ("spurious", NAMES[9], 2)]):
        alert = page.locator(f"#{kind}")
        said = " ".join(alert.inner_text().split())
        assert said.startswith("1 class was")
        assert said.endswith(f"{SCAN.format(scan)} (6.5 ml)")  # 6 × 6 × 5 voxels of 36 mm³.
        assert f"{name} in 1 scan:" in said
        alert.get_by_role("link").click()
        assert page.locator(":target").inner_text() == page.locator("figure").nth(place).inner_text()
        assert all(text in page.locator(":target figcaption").inner_text() for text in (SCAN.format(scan), name))
    assert SCAN.format(0) in page.locator("figure").nth(2).inner_text()
    assert "(s)" not in page.locator("body").inner_text()


def test_the_picture_shows_the_named_class_enlarged_marked_and_in_soft_tissue(page):
    figure = page.locator("figure").first
    pixels = pixels_of(figure)
    errors = pixels[-pixels.shape[0] // 3 :]
    assert not (errors[..., 0] > errors[..., 2] + 100).any()  # The other classes' extra voxels are not drawn.
    blots, count = ndimage.label(ndimage.binary_opening(errors[..., 2] > errors[..., 0] + 100, iterations=3))
    whole, *near = sorted(ndimage.find_objects(blots), key=lambda box: box[1].start)
    assert count == 4
    rings = ndimage.binary_fill_holes((errors == 255).all(axis=-1))
    for rows, columns in near:
        assert columns.stop - columns.start > 2.5 * (whole[1].stop - whole[1].start)
        assert rings[(rows.start + rows.stop) // 2, (columns.start + columns.stop) // 2]
    greys = np.bincount(errors[np.ptp(errors, axis=-1) == 0][:, 0], minlength=256)
    commonest = [start + greys[start : start + 127].argmax() for start in (1, 128)]
    np.testing.assert_allclose(commonest, [(value + 8 + 160) / 400 * 255 for value in (TISSUE, ORGAN)], atol=1)
    legend = " ".join(" ".join(figure.locator(".legend").all_inner_texts()).split())
    assert legend.startswith("Filled: pancreas Its errors: missed extra Window: \N{MINUS SIGN}160 to 240 HU Outlined: ")
    assert NAMES[15] in legend


def test_the_worst_classes_come_first_and_absent_ones_are_folded_away(page, done):
    dices = {name: own["dice"] for name, own in done.metrics["per_class"].items() if own["dice"] is not None}
    worst_first = sorted(dices, key=dices.get)
    assert cells(page, "#classes", 0) == worst_first[:12]
    page.get_by_label("Show all 40 classes").check()
    assert cells(page, "#classes", 0) == worst_first
    assert page.locator("#absent").inner_text() == "77 classes are in no label and no prediction"
    page.locator("#absent summary").click()
    assert page.locator("#absent bdi").all_inner_texts() == NAMES[41:]
    assert "undefined" not in page.locator("body").inner_text()
    page.reload()


def test_a_classs_dots_lie_at_its_scores(page, done):
    plot = page.get_by_role("img", name=f"Dice of {NAMES[20]} in each scan", include_hidden=True)
    scores = {round(100 * float(row[f"dice_{NAMES[20]}"])) for row in rows_of(done.out / "cases.csv")}
    assert {int(dot.get_attribute("cx")) for dot in plot.locator("circle").all()} == scores == {67, 100}
    link = page.get_by_role("img", name="Dice of pancreas", include_hidden=True).locator("a:has([cx='0'])")
    assert SCAN.format(8) in page.locator(link.get_attribute("href")).inner_text()


def test_a_header_sorts_its_table_by_mouse_and_by_keyboard(page):
    page.get_by_label("Show all 40 classes").check()
    for _ in range(2):
        page.locator("#classes").get_by_role("button", name="HD95").click()
    distances = [float(text.split()[0]) for text in cells(page, "#classes", 4)]
    assert distances == sorted(distances, reverse=True)
    assert distances[0] > 10 > distances[2] > 0  # As text, they would sort otherwise.
    page.locator("#cases").get_by_role("button", name="Scan").press("Enter")
    assert [name.endswith(SCAN.format(n)) for n, name in enumerate(cells(page, "#cases", 0))] == [True] * 10
    page.reload()


def test_it_fits_a_phone_and_each_printed_sheet_has_the_header(page):
    assert_fits_a_phone(page)
    sheets = [text for text, _ in printed(page) if re.search(r"ribs_ ?\d+ 10 ", text)]
    assert len(sheets) > 1
    assert [text for text in sheets if not ("Class Scans Dice" in text and "Missed Spurious" in text)] == []


def test_a_pictures_command_opens_the_viewer_in_that_error(page, tmp_path):
    program, command, *words = shlex.split(page.locator(".command").nth(1).inner_text())
    assert (program, command) == ("monai-ext", "view")
    with viewing(*words, cwd=tmp_path) as address:
        tab = Tab(page.context.browser, f"{address}#", alone=True)
        np.testing.assert_allclose(slices(tab), middle_of(9), atol=2)
        assert (tab.text(".label .figure"), tab.text(".prediction .figure")) == ("background (0)", f"{NAMES[9]} (9)")
        assert tab.text(".case").endswith(SCAN.format(2))
        tab.page.close()


def test_one_empty_mask_does_not_take_every_picture():
    names = list(map(str, range(30)))

    def scan(number, true, found, error=""):
        values = {"dice": [float(bool(a and b)) for a, b in zip(true, found, strict=True)], "labelled": true}
        return ScoredScan.of(number, Row(None, "", Result(values | {"predicted": found}, (), error)), "", names)

    large, small = list(range(100, 130)), [1] * 30
    scans = [scan(0, large, [0] * 30), scan(1, small, [0, *small[1:]]), scan(2, [0, *small[1:]], small)]
    drawn = to_draw(gaps_in([*scans, scan(3, large, [0] * 30, "unreadable")]), scans)
    expected = [*((0, str(n), "missed") for n in range(29, 19, -1)), (1, "0", "missed"), (2, "0", "spurious")]
    assert [(one.scan.number, one.name, one.kind) for one in drawn] == expected
