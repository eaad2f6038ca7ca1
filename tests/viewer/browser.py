"""A real TensorBoard on loopback, and its Volumes tab in a real Chromium."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_PIXELS = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return [canvas.height, canvas.width, new TextDecoder("latin1").decode(data.map((byte) => byte >> 4 | 64))
    + new TextDecoder("latin1").decode(data.map((byte) => byte & 15 | 64))];
}"""


@contextmanager
def tensorboard(folder, *options):
    """Yield the address. It starts in the log folder, so it finds the plugin only as it is installed."""
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", ".", "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen([*command, *options], cwd=folder, stderr=subprocess.PIPE, encoding="utf-8") as server:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\d+\S*", said)):
                line = server.stderr.readline()
                assert line, f"TensorBoard ended: {said}"
                said += line
            yield address[0]
        finally:
            server.kill()  # It now and then misses a SIGTERM.


@contextmanager
def viewing(*words, cwd=None):
    """Yield the address that ``monai-ext view`` prints."""
    command = [sys.executable, "-m", "monai_ext", "view", *map(str, words), "--no-browser"]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.kill()


@contextmanager
def chromium():
    """Or the system's Firefox, with TEST_BROWSER=firefox."""
    with sync_playwright() as playwright:
        if os.environ.get("TEST_BROWSER") == "firefox":
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=shutil.which("firefox"))
        else:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        with browser:
            yield browser


class Tab:
    """The tab inside TensorBoard's page or, which opens much faster, its frame alone."""

    def __init__(self, browser, address, *, alone=False, **options):
        self.page = browser.new_page(**{"viewport": {"width": 1280, "height": 800}} | options)
        self.page.set_default_timeout(30_000)
        self.requests, self.errors = [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", self._note)
        ending = "data/plugin_entry.html?name=monai_volumes" if alone else "#monai_volumes"
        self.page.goto(address if "#" in address else address + ending)
        inner = self.page.locator("iframe[src*=monai_volumes]")
        self.frame = self.page.main_frame if alone else inner.element_handle().content_frame()

    def _note(self, error):
        if "font-roboto" not in str(error):  # Firefox's remark on TensorBoard's own page.
            self.errors.append(str(error))

    def find(self, selector, card=0):
        return self.frame.locator(".card").nth(card).locator(selector)

    def control(self, name):
        return self.frame.get_by_label(name, exact=True)

    def settle(self):
        frames = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        self.frame.locator(".card[aria-busy=false]").first.wait_for()
        self.frame.evaluate(frames)
        self.frame.locator(".card[aria-busy=true]").first.wait_for(state="detached")
        self.frame.evaluate(frames)
        return self

    def open(self, run, tag, card=0):
        self.control("Run").nth(card).select_option(run)
        self.control("Tag").nth(card).select_option(tag)
        return self.settle()

    def pane(self, axis, card=0):
        return self.find(f".pane[data-axis='{axis}']", card)

    def pixels(self, axis, card=0):
        """A plane's canvas, of shape (row, column, 3)."""
        self.settle()
        rows, columns, text = self.pane(axis, card).locator("canvas").evaluate(_PIXELS)
        high, low = np.frombuffer(text.encode(), np.uint8).reshape(2, rows, columns, 4)[..., :3] & 15
        return (high << 4 | low).astype(int)

    def text(self, selector, card=0):
        return self.settle().find(selector, card).text_content()

    def hover(self, axis, row, column):
        corner = self.pane(axis).bounding_box()
        self.page.mouse.move(corner["x"] + column + 0.5, corner["y"] + row + 0.5)
