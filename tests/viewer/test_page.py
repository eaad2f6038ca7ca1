"""The page's pixels and text, against world coordinates and the static pictures."""

import re
import zlib

import numpy as np
import pytest
from PIL import Image

from monai_ext.handlers._board.event_file import DirectWriter
from monai_ext.visualize import Overlay, add_volume
from monai_ext.visualize.inputs.window import CT_WINDOWS
from monai_ext.visualize.record.format import as_summary
from monai_ext.visualize.render.layout import Legend
from monai_ext.visualize.render.paint import ERROR_COLORS
from tests.viewer.browser import Tab, tensorboard
from tests.viewer.records import MARKER, ball, first_format, ramp, random_grid, world

ORANGE = (230, 159, 0)
MARKUP = "<img src=x onerror='document.title=1'>&amp; #?+%2F é"
DAMAGED = {
    "noise": (b"something else entirely", "damaged: it does not start like a volume"),
    "cut in the header": (first_format()[:40], "damaged: its header cannot be read"),
    "cut in the voxels": (first_format()[:-3], "bytes where its header promises"),
    "not zlib": (first_format(stream=b"nonsense"), "damaged: its image cannot be unpacked"),
    "too few voxels": (first_format(shape=[3, 1, 1]), "damaged: its image cannot be unpacked"),
    "too many voxels": (first_format(stream=zlib.compress(bytes(10**7))), "damaged: its image cannot be unpacked"),
    "flat": (first_format(affine=[[0] * 4] * 3), "damaged: the affine of its image is flat"),
    "wrong field": (first_format(window="lung"), "damaged: its field “window” is wrong"),
    "vast": (first_format(shape=[4000] * 3), "too large: it unpacks to 64,000,000,002 bytes"),
    'a "quote"': (first_format(), "Start TensorBoard with --load_fast=false"),
    "future": (first_format(version=3), "has format 3. Upgrade monai-ext"),
}


def phantom(seed):
    """Seed 4 is neurological, and 5 has no affine."""
    shape, affine = random_grid(seed)
    points = world(shape, affine)
    heat = np.exp(-np.square((points - MARKER - 4) / 15).sum(axis=-1)) - 0.4 * (seed == 2)
    label = ball(points, 10) + 2 * ball(points, 4)
    case = {"image": ramp(points), "label": label, "prediction": ball(points, 9, MARKER + 3), "heatmap": heat}
    convention = "neurological" if seed == 4 else "radiological"
    return case | {"affine": None if seed == 5 else affine, "convention": convention}


@pytest.fixture(scope="module")
def address(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    writers = {run: DirectWriter(str(folder / run)) for run in ("a", "b", "bad", "phantoms", MARKUP)}
    for seed in range(6):
        add_volume(writers["phantoms"], str(seed), step=0, **phantom(seed))
    affine = np.diag([-2.0, 2, 2, 1])
    affine[:3, 3] = 40, -40, -30
    points = world((41, 41, 31), affine)
    case = {"affine": affine, "label": ball(points, 11), "class_names": ["air", "marker"]}
    for run, step, radius in (("a", 1, 3), ("a", 5, 7), ("a", 9, 11), ("b", 1, 3), ("b", 7, 5)):
        add_volume(writers[run], "case", ramp(points), step, prediction=ball(points, radius), **case)
    two = np.stack([np.zeros((4, 4, 4)), np.full((4, 4, 4), 7)])
    add_volume(writers[MARKUP], MARKUP, two, 0, label=np.ones((4, 4, 4)), name=MARKUP, class_names=["", MARKUP])
    records = {tag: record for tag, (record, _) in DAMAGED.items()} | {"old": first_format(), "big": bytes(64_000_001)}
    for tag, record in records.items():
        writers["bad"]._get_file_writer().add_summary(as_summary(tag, record), 0)
    with tensorboard(folder, "--load_fast", "true") as running:
        yield running


@pytest.fixture
def tab(browser, address):
    opened = Tab(browser, address, alone=True, viewport={"width": 1100, "height": 700})
    yield opened.open("a", "case")
    assert opened.errors == []
    opened.page.close()


def numbers(text):
    return np.array([float(number) for number in re.findall(r"-?[\d.]+", text.replace("\N{MINUS SIGN}", "-"))])


def position(tab, card=0):
    return numbers(tab.text(".position .figure", card))


def slices(tab, card=0):
    return [numbers(tab.text(f".pane[data-axis='{axis}'] .caption", card))[0] for axis in range(3)]


def where(pixels, color):
    return np.argwhere((pixels == color).all(axis=-1))


def colored(pixels):
    return np.argwhere(np.ptp(pixels, axis=-1) > 20)


def show_only(tab, name):
    for each in ("Label", "Prediction", "Errors", "Heat map"):
        tab.control(each).set_checked(each == name)


@pytest.mark.parametrize("seed", range(6))
def test_each_plane_is_the_static_pictures(tab, seed):
    overlay = Overlay(**phantom(seed))
    point = overlay._scene.focus("label").point
    tab.open("phantoms", str(seed)).frame.get_by_title("Label as fill").click()
    for row, toggle in (("Truth", "Label"), ("Error", "Errors"), ("Heat map", "Heat map")):
        show_only(tab, toggle)
        for axis in range(3):
            plane = overlay._space(400).plane(axis, point[axis])
            static = overlay._scene.rows(plane, Legend(), fill=True, width=0)[row]
            pixels = tab.pixels(axis)
            size = np.array(static.shape[:2]) * 0.92 * min(np.divide(pixels.shape[:2], static.shape[:2]))
            (top, left), (bottom, right) = (pixels.shape[:2] - size) / 2, (pixels.shape[:2] + size) / 2
            shown = Image.fromarray(pixels.astype(np.uint8)).resize(static.shape[1::-1], 0, (left, top, right, bottom))
            difference = np.abs(np.asarray(shown, int) - static).max(axis=-1)
            marked = np.ptp(static, axis=-1) > 20
            # Two rasters of different sizes disagree along borders, and nowhere else.
            assert np.median(difference) <= 1
            assert np.median(difference[marked]) <= 2
            assert np.mean(difference > 8) < 0.03
            if row == "Truth":
                assert "".join(tab.pane(axis).locator(".letter").all_text_contents()) == overlay._letters(plane)
                assert tab.pane(axis).locator(".caption").text_content().split() == overlay._caption(plane).split()


@pytest.mark.parametrize("seed", [0, 1, 3, 4])
def test_the_marker_lies_at_its_millimetres_and_has_its_size(tab, seed):
    show_only(tab.open("phantoms", str(seed)), "Label")
    for axis in range(3):
        outline = where(tab.pixels(axis), ORANGE)
        tab.hover(axis, *(outline.min(axis=0) + outline.max(axis=0)) / 2)
        found = position(tab)
        assert np.abs(np.delete(found - MARKER, axis)).max() < 1.5
        assert abs(numbers(tab.text(".value .figure"))[0] - ramp(found)) < 8  # The ramp's rise over half a voxel.
        assert tab.text(".label .figure") == "class 3"
        ruler = tab.pane(axis).locator(".ruler")
        per_mm = ruler.bounding_box()["width"] / numbers(ruler.text_content())[0]
        np.testing.assert_allclose(np.ptp(outline, axis=0) / per_mm, 20, atol=3.5)


def test_wheel_keys_and_a_click_move_the_linked_planes(tab):
    x, y, z = slices(tab)
    before = tab.pixels(2)
    tab.hover(2, 100, 100)
    tab.page.mouse.wheel(0, -100)
    tab.pane(2).get_by_text(f"z = {z + 2:g} mm").wait_for()
    assert not np.array_equal(tab.pixels(2), before)
    for key in ("ArrowDown", "ArrowDown", "ArrowLeft"):
        tab.page.keyboard.press(key)
    assert slices(tab) == [x, y, z - 4]
    for _ in range(4):
        tab.page.keyboard.press("PageUp")
    assert slices(tab) == [x, y, 30]

    tab.hover(2, 200, 150)
    pointed = position(tab)
    tab.page.mouse.down()
    tab.page.mouse.up()
    assert np.abs(slices(tab) - pointed).max() <= 1
    assert numbers(tab.text(".value .figure")) == ramp(np.array(slices(tab)))
    corner = tab.pane(2).bounding_box()
    upright, level = (tab.pane(2).locator(f".{line}").bounding_box() for line in ("upright", "level"))
    np.testing.assert_allclose([level["y"] - corner["y"], upright["x"] - corner["x"]], [200, 150], atol=7)


def test_dragging_and_presets_set_the_window(tab):
    def window():
        return tuple(float(tab.settle().control(end).input_value()) for end in ("Black", "White"))

    (low, high), place, before = window(), slices(tab), tab.pixels(1)
    tab.hover(2, 200, 200)
    tab.page.mouse.down()
    tab.hover(2, 260, 150)
    tab.page.mouse.up()
    black, white = window()
    assert (white - black < high - low, white + black > high + low, slices(tab)) == (True, True, place)
    assert tab.pixels(1).mean() < before.mean() - 10
    for name, ends in CT_WINDOWS.items():
        tab.control("Window").select_option(name)
        assert window() == ends
    tab.control("Window").select_option("bone")
    pixels = tab.pixels(2)
    middle = pixels[pixels.shape[0] // 2, pixels.shape[1] // 2]
    np.testing.assert_allclose(middle, (ramp(np.array([0, 0, place[2]])) + 500) / 1800 * 255, atol=1)
    tab.frame.get_by_text("Reset view").click()
    np.testing.assert_array_equal(tab.pixels(1), before)


def test_zoom_keeps_the_point_under_the_cursor_and_a_right_drag_pans(tab):
    before = where(tab.pixels(2), ORANGE)
    middle = before.mean(axis=0).round()
    tab.hover(2, *middle)
    pointed = position(tab)
    tab.page.keyboard.down("Control")
    for _ in range(2):
        tab.page.mouse.wheel(0, -100)
    tab.page.keyboard.up("Control")
    tab.frame.get_by_text("1.6×").wait_for()
    zoomed = where(tab.pixels(2), ORANGE)
    np.testing.assert_allclose(np.ptp(zoomed, axis=0) / np.ptp(before, axis=0), 1.65, atol=0.05)
    np.testing.assert_allclose(position(tab), pointed, atol=0.2)
    tab.page.mouse.down(button="right")
    tab.hover(2, *middle + np.array([20, -30]))
    tab.page.mouse.up(button="right")
    np.testing.assert_allclose(where(tab.pixels(2), ORANGE).mean(axis=0) - zoomed.mean(axis=0), [20, -30], atol=1)


def test_overlays_have_toggles_styles_and_opacity(tab):
    tab.control("Prediction").uncheck()
    outlined = len(colored(tab.pixels(2)))
    tab.frame.get_by_title("Label as fill").click()
    tab.control("Label opacity").fill("1")
    assert len(where(tab.pixels(2), ORANGE)) > 5 * outlined > 0
    tab.control("Label").uncheck()
    assert len(colored(tab.pixels(2))) == 0


def test_the_step_slider_keeps_the_view_while_the_error_shrinks(tab):
    tab.control("Errors").check()
    tab.control("Errors opacity").fill("1")
    tab.control("Zoom").fill("1")
    tab.pane(2).press("ArrowUp")
    place, last, missed = slices(tab), tab.pixels(2), []
    for index, step in enumerate((1, 5, 9)):
        tab.control("Step").fill(str(index))
        assert (tab.text(".step"), slices(tab)) == (f"step {step}", place)
        pixels = tab.pixels(2)
        is_missed = (pixels == ERROR_COLORS["missed"]).all(axis=-1)
        np.testing.assert_array_equal(pixels[~is_missed], last[~is_missed])
        missed.append(is_missed.sum())
    assert missed[0] > missed[1] > missed[2] == 0
    tab.page.keyboard.press("[")
    assert tab.text(".step") == "step 5"


def test_two_runs_stand_side_by_side_and_move_together(tab):
    tab.control("Side by side").check()
    assert [tab.text(".step", card) for card in (0, 1)] == ["step 9", "step 7"]
    before = slices(tab)
    tab.pane(0, card=1).press("ArrowUp")
    assert slices(tab, 0) == slices(tab, 1) == [before[0] + 2, *before[1:]]
    assert len(colored(tab.pixels(2, 0))) > 2 * len(colored(tab.pixels(2, 1))) > 0


def test_names_stay_text_and_a_channel_can_be_chosen(tab):
    tab.open(MARKUP, MARKUP)
    assert (tab.text(".case"), tab.text(".label .figure")) == (MARKUP, f"{MARKUP} (1)")
    assert tab.frame.locator(".legend").text_content() == f"{MARKUP} (1)"
    assert tab.frame.locator("img").count() == 0
    tab.control("Channel").select_option("Channel 1")
    assert (tab.text(".value .figure"), tab.text(".position")) == ("7", "Voxel1, 1, 1")


def test_a_bad_record_gets_a_message_in_its_own_card(tab):
    tab.control("Side by side").check()
    messages = {tag: message for tag, (_, message) in DAMAGED.items()} | {"big": "too large: it has 64,000,001 bytes"}
    for tag, message in messages.items():
        assert message in tab.open("bad", tag).find(".message").inner_text()
    before = slices(tab, 1)
    tab.pane(2, card=1).press("ArrowUp")
    assert slices(tab, 1)[2] == before[2] + 2
    assert len(where(tab.pixels(2, 1), ORANGE)) > 50
    assert not tab.open("a", "case").find(".message").is_visible()


def test_a_record_of_the_first_format_opens(tab):
    pixels = tab.open("bad", "old").pixels(2)
    assert tab.text(".readout") == "RAS5, 0, 0 mmImage40Labelx (7)"
    rows, columns = np.array(pixels.shape[:2])
    assert where(pixels, (0, 255, 0))[:, 1].max() <= columns / 2
    assert (pixels[rows // 2, columns // 8, 0], pixels[rows // 2, 7 * columns // 8, 0]) == (255, 63)
