"""Nested regions, as in BraTS, in the tab and in the pictures."""

import numpy as np
import pytest
from ignite.engine import Engine
from monai.data import MetaTensor
from playwright.sync_api import expect
from scipy import ndimage

from monai_ext.handlers import WorstCasesHandler
from monai_ext.handlers._board.event_file import DirectWriter
from monai_ext.visualize import Overlay, add_volume
from monai_ext.visualize.render.layout import Legend
from monai_ext.visualize.render.paint import ERROR_COLORS
from monai_ext.visualize.render.palette import PALETTE
from tests.viewer.browser import Tab, tensorboard
from tests.viewer.records import MARKER, ball, ramp, world
from tests.viewer.test_page import slices, where

AFFINE = np.array([[2.0, 0, 0, -50], [0, 2, 0, -20], [0, 0, 2, -24], [0, 0, 0, 1]])
POINTS = world((33, 33, 33), AFFINE)
NAMES = ["core", "whole", "enhancing"]
TRUTH = np.stack([ball(POINTS, radius) for radius in (15, 25, 7)])
# The whole tumour lacks the right half of the core, where a label map would show the core in any case.
PREDICTED = TRUTH.copy()
PREDICTED[1, (TRUTH[0] == 1) & (POINTS[..., 0] > MARKER[0])] = 0


@pytest.fixture(scope="module")
def address(browser, tmp_path_factory):
    folder, image = tmp_path_factory.mktemp("runs"), ramp(POINTS)
    writer = DirectWriter(str(folder / "run"))
    add_volume(writer, "case", image, 0, affine=AFFINE, label=TRUTH, prediction=PREDICTED, class_names=NAMES)
    batch = {"image": MetaTensor(image[None, None], affine=AFFINE), "label": TRUTH[None]}
    engine = Engine(lambda *_: PREDICTED[None] * 8.0 - 4)
    WorstCasesHandler(log_dir=str(folder / "run"), class_names=NAMES, volumes=True).attach(engine)
    engine.run([batch])
    with tensorboard(folder, "--load_fast", "true") as running:
        yield running


@pytest.fixture(params=["case", "worst/1/volume"])
def tab(browser, address, request):
    opened = Tab(browser, address, alone=True)
    yield opened.open("run", request.param)
    assert opened.errors == []
    opened.page.close()


def test_the_missing_half_is_an_error_of_its_own_class_alone(tab):
    assert tab.frame.locator(".entry").all_text_contents() == ["core (1)", "whole (2)", "enhancing (3)"]
    tab.frame.get_by_role("button", name="Largest error").click()
    assert slices(tab)[0] > MARKER[0]
    assert [tab.text(f"{role} .figure").endswith("whole (2)") for role in (".label", ".prediction")] == [True, False]
    tab.control("Errors").check()
    tab.control("Errors opacity").fill("1")
    pixels = tab.pixels(2)
    assert [len(where(pixels, color)) > 0 for color in ERROR_COLORS.values()] == [True, False, False]
    assert where(pixels, ERROR_COLORS["missed"])[:, 1].max() < pixels.shape[1] / 2
    tab.control("Show whole (2)").uncheck()
    assert len(where(tab.pixels(2), ERROR_COLORS["missed"])) == 0
    tab.frame.get_by_role("button", name="Largest error").click()
    expect(tab.frame.get_by_role("button", name="None in these")).to_be_disabled()


def test_each_region_is_whole_when_it_is_shown_alone(tab):
    tab.control("Prediction").uncheck()
    tab.frame.get_by_title("Go to enhancing").click()
    np.testing.assert_allclose(slices(tab), MARKER, atol=1)
    outlines = [(tab.pixels(2) == PALETTE[number]).all(axis=-1) for number in (1, 2, 3)]
    assert [ndimage.label(outline, np.ones((3, 3)))[1] for outline in outlines] == [1, 1, 1]  # A ring would have two.
    tab.frame.get_by_title("Label as fill").click()
    tab.control("Label opacity").fill("1")
    tab.control("Show only whole (2)").click()
    np.testing.assert_array_equal((tab.pixels(2) == PALETTE[2]).all(axis=-1), ndimage.binary_fill_holes(outlines[1]))


def test_the_pictures_draw_and_compare_each_region():
    overlay, legend = Overlay(np.zeros(TRUTH.shape[1:]), TRUTH, PREDICTED, affine=AFFINE, class_names=NAMES), Legend()
    point = overlay._scene.focus("error").point
    rows = overlay._scene.rows(overlay._space(33).plane(2, point[2]), legend, fill=False, width=1)
    assert [name for name, _ in legend.classes.values()] == NAMES
    true, found = (
        masks[..., round((point[2] + 24) / 2)].transpose(0, 2, 1)[:, ::-1, ::-1] for masks in (TRUTH, PREDICTED)
    )
    np.testing.assert_array_equal(rows["Error"].any(axis=-1), true[1] > found[1])
    for number, mask in enumerate(true == 1, 1):
        np.testing.assert_array_equal(
            (rows["Truth"] == PALETTE[number]).all(axis=-1), mask > ndimage.binary_erosion(mask)
        )
