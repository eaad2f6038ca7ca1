"""A researcher's session in the tab: many classes, two runs, the keyboard, the address, and a server that fails."""

import shutil
import socket
import subprocess
import time
from urllib.parse import quote, urlsplit

import nibabel
import numpy as np
import pytest
from ignite.engine import Engine
from monai.data import MetaTensor
from playwright.sync_api import expect

from monai_ext.handlers import TensorBoardImageHandler, WorstCasesHandler
from monai_ext.handlers._board.event_file import DirectWriter
from monai_ext.handlers._cases.case import LEGIBLE_PLANES, LEGIBLE_SERIES
from monai_ext.visualize import add_volume
from monai_ext.visualize.render.palette import PALETTE
from monai_ext.visualize.render.text import stencil
from tests.viewer.browser import Tab, tensorboard
from tests.viewer.records import MARKER, ball, ramp, world
from tests.viewer.test_page import ORANGE, position, slices, where

FINE, COARSE = "unet_dice_ce_lr1e-3_seed0", "unet_dice_ce_lr1e-4_seed0"


def grid(spacing, shift=0):
    affine = np.diag([spacing] * 3 + [1.0])
    affine[:3, 3] = shift - 40
    return world((int(84 / spacing),) * 3, affine), affine


@pytest.fixture(scope="module")
def address(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for run, spacing, steps, scale in ((FINE, 3, (1, 2, 8, 9), 1), (COARSE, 4, (5, 9), 1e-3)):
        points, affine = grid(spacing)
        masks = {"label": ball(points, 11), "prediction": ball(points, 11 if run == FINE else 7)}
        writer = DirectWriter(str(folder / run))
        for step in steps:
            add_volume(writer, "case", ramp(points) * scale, step, affine=affine, name=f"{spacing} mm", **masks)

    writer, (points, affine) = DirectWriter(str(folder / "other")), grid(3)
    organs = np.zeros(points.shape[:3], np.uint8)
    for number in range(1, 42):
        organs[number % 7 * 4 : number % 7 * 4 + 3, number // 7 * 4 : number // 7 * 4 + 3, number % 5 * 5 :][
            ..., :3
        ] = number
    names = {5: "liver", 6: "stomach", 35: "vena_cava"}
    add_volume(writer, "organs", ramp(points), 0, label=organs, affine=affine, class_names=names)
    add_volume(writer, "far", ramp(points), 0, affine=grid(3, 500)[1])
    add_volume(writer, "channels", np.random.default_rng(0).random((20, 30, 30, 30)), 0)
    turned = {"affine": np.diag([-1, -1, 1, 1]) @ affine, "meta": {"space": "LPS"}}
    add_volume(writer, "lps", MetaTensor(ramp(points)[None], **turned), 0, label=ball(points, 11))
    nibabel.Nifti1Image(ramp(points), None).to_filename(folder / "bare.nii")
    add_volume(writer, "no codes", nibabel.load(folder / "bare.nii"), 0)

    image, label = (MetaTensor(values[None, None], affine=affine) for values in (ramp(points), ball(points, 11)))
    engine, views = Engine(lambda *_: label), ["overlay", "montage", "animation"]
    TensorBoardImageHandler(log_dir=str(folder / "other"), views=views).attach(engine)
    WorstCasesHandler(log_dir=str(folder / "other")).attach(engine)
    engine.run([{"image": image, "label": label}])
    with tensorboard(folder, "--load_fast", "true") as running:
        yield running


@pytest.fixture
def tab(browser, address):
    opened = Tab(browser, address, alone=True, viewport={"width": 1280, "height": 656})
    yield opened.open(FINE, "case")
    assert opened.errors == []
    opened.page.close()


@pytest.fixture
def pair(tab):
    tab.control("Side by side").check()
    return tab.open(COARSE, "case", card=1)


def window(tab):
    return [float(tab.settle().control(end).input_value()) for end in ("Black", "White")]


def test_letters_are_true_or_absent(tab):
    pixels = tab.open("other", "lps").pixels(2)
    assert where(pixels, ORANGE)[:, 1].min() > pixels.shape[1] / 2
    assert tab.pane(2).locator(".letter.right").text_content() == "L"
    np.testing.assert_allclose(slices(tab), MARKER, atol=3)
    tab.open("other", "no codes")
    assert ("".join(tab.find(".letter").all_text_contents()), tab.text(".note")) == ("", "Orientation unknown")


def test_a_class_can_be_found_reached_hidden_and_shown_alone(tab):
    def drawn():
        pixels = tab.pixels(2)
        return {number for number in range(1, 42) if len(where(pixels, PALETTE[number]))}

    entries = tab.open("other", "organs").frame.locator(".entry")
    assert entries.count() == 41
    assert tab.frame.locator(".legend").evaluate("list => list.scrollHeight <= list.clientHeight")
    tab.frame.get_by_title("Go to liver").click()
    assert tab.text(".label .figure") == "liver (5)"
    assert drawn() == set(range(5, 42, 5))
    tab.control("Show liver (5)").uncheck()
    assert drawn() == set(range(10, 42, 5))
    tab.control("Search classes").fill("Vena cava")
    assert entries.all_text_contents() == ["vena_cava (35)"]
    tab.control("Show only vena_cava (35)").click()
    assert drawn() == {35}
    tab.frame.get_by_text("Show all").click()
    assert drawn() == set(range(5, 42, 5))


@pytest.mark.parametrize("control", ["Run", "Tag", "Window"])
def test_keys_go_to_the_plane_under_the_pointer(tab, control):
    tab.hover(2, 90, 90)
    tab.control(control).focus()
    before, value = slices(tab), tab.control(control).input_value()
    tab.hover(2, 100, 100)
    tab.page.keyboard.press("ArrowDown")
    assert (slices(tab)[2], tab.control(control).input_value()) == (before[2] - 3, value)


def test_a_window_is_typed_one_end_after_the_other(tab):
    tab.control("Window").select_option("abdomen")
    tab.settle().control("Black").fill("300")
    tab.page.keyboard.press("Tab")
    tab.settle().page.keyboard.type("1500")
    tab.page.keyboard.press("Enter")
    tab.hover(2, 100, 100)
    assert window(tab) == [300, 1500]


def test_the_address_holds_the_view(browser, address):
    tab = Tab(browser, address, viewport={"width": 1280, "height": 720}).open(FINE, "case")
    tab.control("Side by side").check()
    tab.open(COARSE, "case", card=1).control("Step").fill("3")
    tab.control("Window").select_option("bone")
    tab.pane(2).press("PageDown")
    tab.pane(2).press("+")
    before = [tab.pixels(2, card) for card in (0, 1)]
    tab.page.wait_for_function("decodeURIComponent(location.hash).includes('\"zoom\":1.25')")
    shared = Tab(browser, tab.page.url)
    shared.page.set_viewport_size({"width": 1280, "height": 720})
    expect(shared.find(".step", 1)).to_have_text("step 5")
    assert (shared.text(".step"), window(shared)) == ("step 8", [-500, 1300])
    np.testing.assert_array_equal(shared.pixels(2), before[0])
    np.testing.assert_array_equal(shared.pixels(2, 1), before[1])
    tab.page.close()
    shared.page.close()


@pytest.mark.parametrize("state", ["%7B", quote('{"cards":[{"run":"gone","tag":"x"}]}'), quote('{"cards":[1,null]}')])
def test_an_address_that_is_damaged_or_out_of_date_still_opens(browser, address, state):
    tab = Tab(browser, f"{address}data/plugin_entry.html?name=monai_volumes#monai_volumes&volumes={state}", alone=True)
    assert tab.pixels(2).any()
    assert ("the run “gone”" in tab.frame.locator("main > .notice").text_content()) == ("gone" in state)
    assert tab.errors == []
    tab.page.close()


def test_two_spacings_move_together_or_say_that_they_do_not(pair):
    pair.pane(2).press("PageDown")
    assert position(pair, 0).tolist() == position(pair, 1).tolist()
    values = [float(pair.text(".value .figure", card).removeprefix("≈ ")) for card in (0, 1)]
    assert values[1] * 1e3 == pytest.approx(values[0], abs=12)  # The ramp's rise over half a voxel.
    assert "not linked" not in pair.text(".note", 1)
    assert "not linked" in pair.open("other", "far", card=1).text(".note", 1)


@pytest.mark.parametrize("last", [0, 1])
def test_a_window_goes_only_to_the_card_that_it_suits(pair, last):
    pair.pane(2, last).hover()
    before = [pair.pixels(2, card) for card in (0, 1)]
    pair.control("Window").select_option("abdomen")
    assert [np.array_equal(pair.pixels(2, card), before[card]) for card in (0, 1)] == [False, True]
    assert pair.text(".note") == "window \N{MINUS SIGN}160 to 240"
    pair.pane(2, 1).hover(position={"x": 60, "y": 60})
    pair.settle().control("White").fill("0.9")
    pair.control("White").press("Enter")
    assert (pair.text(".note", 1)[-6:], pair.text(".note")[-6:]) == ("to 0.9", "to 240")


def test_long_names_show_whole(pair):
    for card, name in enumerate((FINE, COARSE)):
        shown = pair.find(".chosen", card).first
        inner, outer = shown.bounding_box(), pair.frame.locator(".card").nth(card).bounding_box()
        assert shown.inner_text() == name
        assert inner["x"] + inner["width"] < outer["x"] + outer["width"]


def test_a_run_that_has_not_begun_says_so(pair):
    pair.control("Step").fill("0")
    assert (pair.text(".step"), pair.text(".step", 1)) == ("step 1", "")
    assert pair.find(".message", 1).inner_text() == "No step yet: this run starts at step 5."
    pair.control("Step").fill("2")
    assert pair.text(".step", 1) == "step 5"


def test_a_step_that_tensorboard_drops_stays_on_screen(tab):
    def thinned(route):
        series = route.fetch().json()
        route.fulfill(json=[each | {"steps": [p for p in each["steps"] if p["step"] != 8]} for each in series])

    tab.control("Step").fill("2")
    before = tab.pixels(2)
    tab.page.route("**/index", thinned)
    expect(tab.find(".note")).to_have_text("TensorBoard has dropped this step", timeout=20_000)
    assert tab.text(".step") == "step 8"
    np.testing.assert_array_equal(tab.pixels(2), before)


def test_a_failure_passes(tab):
    tab.page.route("**/record?*", lambda route: route.fulfill(status=502, body="Bad Gateway"), times=1)
    tab.control("Run").select_option(COARSE)
    expect(tab.find(".message")).to_contain_text("status 502")
    expect(tab.find(".case")).to_have_text("4 mm", timeout=20_000)


def test_no_case_stands_under_anothers_name(tab):
    tab.page.route(f"**/record?run={COARSE}*", lambda route: None)
    tab.control("Run").select_option(COARSE)
    expect(tab.find(".message")).to_have_text("Loading…")
    assert (tab.find(".case").text_content(), tab.pane(2).is_visible()) == ("", False)
    assert tab.open(FINE, "case").text(".case") == "3 mm"  # It does not wait for the request that hangs.


def test_the_keyboard_reaches_everything(tab):
    tab.pane(1).get_by_role("button", name="Enlarge this plane").press("Enter")
    coronal = tab.settle().frame.get_by_role("group", name="Coronal plane")
    expect(coronal).to_be_focused()
    assert coronal.evaluate("pane => [getComputedStyle(pane, '::after')].map(s => s.borderTopWidth + s.opacity)") == [
        "2px1"
    ]
    tab.page.keyboard.type("+++")
    before, place = where(tab.pixels(1), ORANGE).mean(axis=0), slices(tab)
    tab.page.keyboard.press("Shift+ArrowLeft")
    np.testing.assert_allclose(where(tab.pixels(1), ORANGE).mean(axis=0) - before, [0, 40], atol=1)
    assert slices(tab) == place


def test_the_tab_says_what_it_does_not_show(tab):
    expect(tab.frame.get_by_role("button", name="No error")).to_be_disabled()
    expect(tab.open(COARSE, "case").frame.get_by_role("button", name="Largest error")).to_be_enabled()
    assert tab.open("other", "channels").text(".note") == "4 of 20 channels shown"
    assert [tab.pane(2).locator(part).text_content() for part in (".caption", ".counter")] == [
        "Axis 2, slice 15",
        "15 / 0–29",
    ]


def test_the_pictures_text_can_be_read_in_the_images_tab(browser, address):
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.goto(f"{address}#images")
    page.locator("tf-image-dashboard tf-tag-filterer input").fill(".")
    for tag in ("overlay", "worst/1", "montage", "animation"):
        picture = page.locator("tf-image-loader", has_text=tag).locator("img").first
        expect(picture).not_to_have_js_property("naturalWidth", 0, timeout=30_000)
        size = (LEGIBLE_PLANES if tag in ("overlay", "worst/1") else LEGIBLE_SERIES)["text_size"]
        assert size * picture.evaluate("img => img.clientWidth / img.naturalWidth") >= 9.5
    page.close()


@pytest.mark.parametrize("first", range(4))
@pytest.mark.parametrize("size", [LEGIBLE_PLANES["text_size"], LEGIBLE_SERIES["text_size"]])
def test_an_l_keeps_its_foot_when_the_images_tab_drops_rows(first, size):
    shown = np.asarray(stencil("L", size))[first::4] > 127
    assert shown.sum(axis=1).max() > size / 3


@pytest.mark.skipif(not shutil.which("nginx"), reason="there is no nginx on PATH")
def test_behind_a_reverse_proxy_with_a_prefix(browser, address, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    scratch = "".join(f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    server = f"server {{ listen 127.0.0.1:{port}; location /lab/board/ {{ proxy_pass {address}; }} }}"
    settings = f"daemon off; master_process off; pid {tmp_path}/pid; error_log stderr; events {{}}"
    (tmp_path / "nginx.conf").write_text(f"{settings} http {{ access_log off; {scratch} {server} }}")
    with subprocess.Popen(["nginx", "-c", tmp_path / "nginx.conf"]) as proxy:
        try:
            while not (tmp_path / "pid").exists():
                assert proxy.poll() is None
                time.sleep(0.05)
            tab = Tab(browser, f"http://127.0.0.1:{port}/lab/board/").open(COARSE, "case")
            assert len(where(tab.pixels(2), ORANGE)) > 50
            tab.page.wait_for_function(f"location.hash.includes('{COARSE}')")
            assert urlsplit(tab.page.url).path == "/lab/board/"
            assert all("/lab/board/" in url for url in tab.requests if "monai_volumes/" in url)
            tab.page.close()
        finally:
            proxy.terminate()
