"""A report in a real Chromium: on a screen, on a phone and on paper."""

from contextlib import contextmanager

import numpy as np
import pypdfium2
import pytest

from tests.viewer.browser import CHROMIUM, chromium

_BROKEN_WORDS = """() => {
  const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[A-Za-z0-9]+/g)) {
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


@contextmanager
def opened(report):
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    with chromium() as browser:
        page, complaints = browser.new_page(viewport={"width": 1280, "height": 800}), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.goto(report.absolute().as_uri())
        yield page
        assert complaints == []


def cells(page, table, column):
    """Of the rows that can be seen."""
    return page.locator(f"{table} tbody tr:visible td:nth-child({column + 1})").all_inner_texts()


def assert_fits_a_phone(page):
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 390, "height": 800})
    assert (page.evaluate("document.documentElement.scrollWidth"), page.evaluate(_BROKEN_WORDS)) == (390, [])
    page.set_viewport_size({"width": 1280, "height": 800})


def printed(page):
    """Each sheet's text and pixels, with the settings that a print dialog starts with."""
    page.emulate_media(media="print")
    with pypdfium2.PdfDocument(page.pdf(format="A4")) as document:
        sheets = [
            (" ".join(sheet.get_textpage().get_text_range().split()), np.array(sheet.render(2).to_pil().convert("RGB")))
            for sheet in document
        ]
    page.emulate_media(media="screen")
    return sheets
