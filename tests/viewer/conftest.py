import pytest

from tests.viewer.browser import CHROMIUM, chromium


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("the Volumes tab is tested in a real browser, and there is no chromium on PATH")
    with chromium() as running:
        yield running
