"""The tab in TensorBoard as users start it."""

import json
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest

from monai_ext.handlers._board.event_file import DirectWriter
from monai_ext.visualize import add_volume
from monai_ext.visualize.record.format import as_summary
from tests.viewer.browser import Tab, tensorboard
from tests.viewer.records import ball, logged, random_grid, world

ORANGE = (230, 159, 0)


def get(address, route):
    """Sends the route as it is, dots and all."""
    parts = urlsplit(address)
    connection = HTTPConnection(parts.hostname, parts.port)
    connection.request("GET", f"{parts.path}data/plugin/monai_volumes/{route}")
    with connection.getresponse() as response:
        return response.status, response.read()


@pytest.mark.parametrize("fast", ["true", "false"])
def test_a_marker_on_the_patients_left_is_under_the_letter_l(browser, tmp_path, fast):
    shape, affine = random_grid(2)
    writer = DirectWriter(str(tmp_path / "run"))
    writer.add_image("picture", np.zeros((3, 4, 4)))
    for step in range(12):
        add_volume(writer, "case", np.zeros(shape), step, affine=affine, label=ball(world(shape, affine), 7))
    numbers = as_summary("numbers", b"")
    numbers["value"][0]["tensor"] = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 1}]}, "float_val": [1]}
    writer._get_file_writer().add_summary(numbers, 0)
    options = "--load_fast", fast, "--path_prefix", "/a/b", "--samples_per_plugin", "monai_volumes=11"
    with tensorboard(tmp_path, *options) as address:
        tab = Tab(browser, address)
        tab.frame.get_by_text("step 11").wait_for()
        for axis in (2, 1):
            pixels = tab.pixels(axis)
            columns = np.nonzero((pixels == ORANGE).all(axis=-1))[1]
            assert columns.size > 50
            assert columns.min() > pixels.shape[1] / 2
            assert tab.pane(axis).locator(".letter.right").text_content() == "L"
        assert tab.errors == []
        assert {urlsplit(url).netloc for url in tab.requests} - {""} == {urlsplit(address).netloc}
        tab.page.close()

        counts = {each["tag"]: len(each["steps"]) for each in json.loads(get(address, "index")[1])}
        if fast == "true":  # This loader drops a blob that is no string.
            assert counts == {"case": 11}
        else:
            assert counts == {"case": 11, "numbers": 1}
            assert b"it holds numbers, not a volume" in get(address, "record?run=run&tag=numbers&step=0")[1]
        assert get(address, "record?run=run&tag=case&step=11") == (200, logged(tmp_path / "run")["case", 11])
        status, message = get(address, "record?run=run&tag=picture&step=0")
        assert (status, b"no volume at step '0' of the tag 'picture' in the run 'run'" in message) == (404, True)
        for route in ("record", "record?run=run&tag=case&step=x", "static/../_plugin.py", "static/%2e%2e/_plugin.py"):
            assert get(address, route)[0] == 404


def test_an_empty_tab_says_how_to_log_follows_the_theme_and_shows_the_first_volume(browser, tmp_path):
    with tensorboard(tmp_path, "--reload_interval", "1") as address:
        tab = Tab(browser, address)
        tab.frame.get_by_text("add_volume(writer").wait_for()
        for mode, background in (("Dark", "rgb(36, 36, 36)"), ("Light", "rgb(245, 245, 245)")):
            tab.page.locator("app-header-dark-mode-toggle button").click()
            tab.page.get_by_role("menuitem", name=mode).click()
            tab.page.locator("body.dark-mode" if mode == "Dark" else "body:not(.dark-mode)").wait_for()
            assert tab.frame.evaluate("getComputedStyle(document.body).backgroundColor") == background
        add_volume(DirectWriter(str(tmp_path)), "case", np.ones((4, 4, 4)), 0, name="the first")
        assert tab.text(".case") == "the first"
        assert not tab.frame.get_by_text("No volumes yet").is_visible()
        tab.page.close()


def test_the_plugin_loads_no_heavy_package():
    code = "import sys, monai_ext.viewer.plugin; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").split())
    assert "monai_ext.viewer.plugin" in loaded
    assert not loaded & {"torch", "monai", "tensorflow", "scipy", "numba"}
