from pathlib import Path

import numpy as np
import pytest

from monai_ext import evaluate, train
from tests.classification.studies.cohort import column_of, quick
from tests.viewer.browser import CHROMIUM, chromium


@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
def test_a_regressors_dots_lie_where_the_axes_say_and_the_page_fits_a_phone():
    train("t.csv", "m", label_column="radius", feature_column=["age", "sex"], config=quick(1, 3))
    figures = evaluate("m", "t.csv", "e", by="site").metrics
    true, predicted = column_of("t.csv", "radius", "test"), column_of("e/predictions.csv", "prediction")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto(Path("e/report.html").absolute().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        def read_off(plot, marks, axis):
            middle = f"one => (box => box.{axis} + box.{'width' if axis == 'x' else 'height'} / 2)(one.getBBox())"
            ticks = plot.locator(f"text.{axis}")
            places, values = (
                ticks.evaluate_all(f"all => all.map(one => +{own})")
                for own in (f"one.getAttribute('{axis}')", "one.textContent")
            )
            line = np.polyfit(places, values, 1)
            return np.polyval(line, plot.locator(marks).evaluate_all(f"all => all.map({middle})"))

        against, bland_altman = page.locator("svg").all()
        for plot, marks, axis, expected in (
            (against, "circle", "x", true),
            (against, "circle", "y", predicted),
            (bland_altman, "circle", "x", (true + predicted) / 2),
            (bland_altman, "circle", "y", predicted - true),
            (bland_altman, ".level", "y", [figures["bias"], *figures["limits_of_agreement"]]),
        ):
            np.testing.assert_allclose(read_off(plot, marks, axis), expected, atol=0.01)
