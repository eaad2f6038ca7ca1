"""What the tab remembers, where that may go, and what it says when it cannot show what was asked for."""

import json
from urllib.parse import quote

import numpy as np
import pytest
from monai.data import MetaTensor
from playwright.sync_api import expect

from monai_ext.handlers._board.event_file import DirectWriter
from monai_ext.visualize import add_volume
from tests.viewer.browser import Tab, tensorboard
from tests.viewer.records import MARKER, ball, ramp
from tests.viewer.test_page import ORANGE, slices, where
from tests.viewer.test_studying import grid, window

POINTS, AFFINE = grid(3)
CT, MR = np.where(ball(POINTS, 38, 0), ramp(POINTS) - 300, -1000), ramp(POINTS)
FAR = np.array([20.0, -19, -13])
LONG = "a_folder_with_a_very_long_name_" * 6 + "/sub-0007_T2w.nii.gz"


@pytest.fixture(scope="module")
def address(browser, tmp_path_factory):
    folder, lesion = tmp_path_factory.mktemp("runs"), ball(POINTS, 11)
    writers = {run: DirectWriter(str(folder / run)) for run in ("a", "b")}

    def log(tag, image, step, name, run="a", label=lesion, **more):
        add_volume(writers[run], tag, image, step, affine=AFFINE, label=label, name=name, **more)

    for run, step in (("a", 2), ("a", 5), ("a", 8), ("b", 2), ("b", 9)):
        log("ct", CT, step, "one.nii", run)
    log("ct 2", CT, 8, "two.nii", label=ball(POINTS, 8))
    log("mr", MR, 8, LONG, label=ball(POINTS, 9))
    log("mixed", CT, 1, "one.nii", label=ball(POINTS, 10))
    log("mixed", MR, 2, "seven.nii", label=ball(POINTS, 12))
    log("scaled", MR / MR.max(), 8, "three.nii")
    for step, name, centre in ((1, "one.nii", MARKER), (2, "two.nii", FAR), (3, "two.nii", FAR)):
        log("worst", MR, step, f"{name}   Dice 0.{step}", label=ball(POINTS, 7 + step, centre))
    organs = ball(POINTS, 14) + 2 * ball(POINTS, 7, FAR) + 3 * ball(POINTS, 5, -FAR * [-1, 1, 1])
    log("organs", MR, 8, "four.nii", label=organs, prediction=3 * (organs == 3))
    coarse, affine = grid(4)
    other = 2 * ball(coarse, 7, np.add(FAR, [0, 30, 0]))
    log("grids", MR, 8, "five.nii", label=lesion, prediction=MetaTensor(other[None], affine=affine))
    log("slice", MR[None, :, :, 9], 8, "six.nii", label=lesion[None, :, :, 16])
    with tensorboard(folder, "--load_fast", "true") as running:
        yield running


@pytest.fixture
def tab(browser, address):
    opened = Tab(browser, address, alone=True)
    yield opened.open("a", "ct")
    assert opened.errors == []
    opened.page.close()


def link(**state):
    return f"#monai_volumes&volumes={quote(json.dumps(state))}"


def notice(tab):
    return tab.settle().frame.locator("main > .notice").text_content()


def written(tab, text):
    tab.page.wait_for_function("text => decodeURIComponent(location.hash).includes(text)", arg=text)


def test_an_empty_tab_writes_no_address_and_one_that_names_no_run_is_passed_over(browser, address):
    tab = Tab(browser, f"{address}data/plugin_entry.html?name=monai_volumes{link(cards=[{}])}", alone=True)
    assert (notice(tab), tab.text(".case")) == ("", "one.nii")
    tab.page.route("**/index", lambda route: route.fulfill(json=[]))
    tab.page.goto(f"{address}data/plugin_entry.html?name=monai_volumes")
    tab.frame.get_by_text("No volumes yet").wait_for()
    tab.page.wait_for_timeout(600)  # Longer than the address waits.
    assert "#" not in tab.page.url
    tab.page.close()


def test_a_link_that_is_pasted_into_the_open_tab_is_followed(browser, address):
    tab = Tab(browser, address).open("a", "mr")
    written(tab, '"mr"')
    card = {"run": "b", "tag": "ct", "point": [2, 5, 8], "centre": [0, 0, 0], "zoom": 2}
    tab.page.goto(address + link(cards=[card], step=2))
    expect(tab.find(".step")).to_have_text("step 2")
    assert (tab.control("Run").input_value(), slices(tab)) == ("b", [2, 5, 8])
    written(tab, '"overlays"')
    assert quote('"run":"b"') in tab.page.url
    tab.page.close()


def test_a_link_to_a_step_that_is_gone_says_so_until_the_user_moves_on(tab):
    card = {"run": "a", "tag": "ct", "step": 6, "point": [2, 5, 8], "centre": [0, 0, 0], "zoom": 1}
    tab.page.goto(tab.page.url.partition("#")[0] + link(cards=[card], step=6))
    expect(tab.find(".step")).to_have_text("step 5")
    assert notice(tab) == "The address names step 6, which TensorBoard does not hold. This is step 5."
    assert slices(tab) != card["point"]
    tab.control("Step").fill("0")
    assert notice(tab) == ""


def test_a_reload_keeps_opacity_crosshair_and_hidden_classes(tab):
    tab.open("a", "organs").control("Label opacity").fill("0.35")
    tab.control("Show class 2").uncheck()
    tab.control("Crosshair").uncheck()
    before = tab.pixels(2)
    written(tab, '"crosshair":false')
    tab.page.reload()
    np.testing.assert_array_equal(tab.pixels(2), before)
    assert (tab.control("Label opacity").input_value(), tab.text(".note")) == ("0.35", "1 class hidden")
    assert (tab.control("Crosshair").is_checked(), tab.find(".line:visible").count()) == (False, 0)


def test_a_window_and_hidden_classes_stay_with_their_kind_of_scan(tab):
    logged = window(tab.open("a", "mr"))
    tab.open("a", "ct").control("Window").select_option("abdomen")
    tab.control("Show class 1").uncheck()

    def state(run, tag):
        return window(tab.open(run, tag)), len(where(tab.pixels(2), ORANGE)) > 0

    assert state("a", "mr") == (logged, True)
    assert state("a", "ct 2") == ([-160, 240], True)
    assert state("b", "ct") == state("a", "ct") == ([-160, 240], False)
    tab.open("a", "mixed").control("Step").fill("0")
    tab.settle().control("Show class 1").uncheck()
    tab.control("Step").fill("1")
    assert state("a", "mixed") == (logged, True)


def test_the_crosshair_stays_with_its_patient(tab):
    np.testing.assert_allclose(slices(tab.open("a", "worst")), FAR, atol=2)
    tab.pane(2).press("ArrowUp")
    moved = slices(tab)
    tab.control("Step").fill("1")
    assert slices(tab) == moved
    tab.control("Step").fill("0")
    np.testing.assert_allclose(slices(tab), MARKER, atol=2)


def test_a_deleted_run_keeps_its_card(tab):
    tab.open("b", "ct")
    tab.page.route("**/index", lambda route: route.fulfill(json=[s for s in route.fetch().json() if s["run"] != "b"]))
    expect(tab.find(".notice")).to_contain_text("TensorBoard no longer has this run", timeout=20_000)
    assert (tab.find(".chosen").all_text_contents(), tab.text(".step")) == (["b", "ct"], "step 9")
    assert len(where(tab.pixels(2), ORANGE)) > 50
    assert tab.open("a", "ct").text(".notice") == ""
    tab.page.unroute_all(behavior="ignoreErrors")


def test_two_different_steps_are_plain_to_see(tab):
    tab.control("Side by side").check()
    tab.settle().control("Step").fill("2")
    assert (tab.text(".notice"), tab.text(".notice", 1)) == ("", "This is step 2. The run has no step 8.")
    assert tab.frame.locator(".steps > span").all_inner_texts() == ["Steps", "8 and 2"]
    tab.control("Step").fill("0")
    assert (tab.text(".notice", 1), tab.frame.locator(".steps > span").all_inner_texts()) == ("", ["Step", "2"])


@pytest.mark.parametrize(("tag", "centre"), [("organs", FAR), ("grids", np.add(FAR, [0, 30, 0]))])
def test_the_largest_error_is_that_of_the_classes_shown(tab, tag, centre):
    button = tab.open("a", tag).frame.get_by_role("button", name="Largest error")
    button.click()
    np.testing.assert_allclose(slices(tab), MARKER, atol=3)
    tab.control("Show class 1").uncheck()
    button.click()
    np.testing.assert_allclose(slices(tab), centre, atol=3)


@pytest.mark.parametrize("field", ["Search classes", "Black"])
def test_the_mouse_leaves_a_text_field_its_focus(tab, field):
    tab.control(field).click()
    tab.hover(2, 90, 90)
    tab.hover(2, 100, 100)
    expect(tab.settle().control(field)).to_be_focused()


def test_a_scaled_scan_is_offered_no_window_for_ct_and_the_tab_says_why(tab):
    hint, preset = tab.frame.locator(".hint"), tab.control("Window").locator("[value=abdomen]")
    assert (hint.is_visible(), preset.is_disabled()) == (False, False)
    tab.open("a", "scaled")
    assert hint.inner_text().startswith("The windows for CT need Hounsfield units. These values run from 0.")
    assert preset.is_disabled()


def test_a_slice_with_a_channel_axis_is_not_called_sagittal(tab):
    assert len(where(tab.open("a", "slice").pixels(2), ORANGE)) > 50
    assert [text[:6] for text in tab.find(".caption").all_text_contents()] == ["Axis 2", "Axis 1", "Axis 0"]
    np.testing.assert_allclose(np.array(tab.text(".position .figure").split(", "), int), [7, 17, 0], atol=1)


def test_a_long_case_name_shows_whole(tab):
    name = tab.open("a", "mr").find(".case")
    assert (name.inner_text(), name.evaluate("one => one.scrollWidth <= one.clientWidth")) == (LONG, True)


def test_the_classes_are_one_stop_before_the_planes(tab):
    tab.open("a", "organs").control("Search classes").press("Tab")
    for key in ("ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        tab.page.keyboard.press(key)
    assert [tab.settle().control(f"Show class {number}").is_checked() for number in (1, 2, 3)] == [False, True, False]
    tab.page.keyboard.press("Tab")
    expect(tab.control("Side by side")).to_be_focused()
