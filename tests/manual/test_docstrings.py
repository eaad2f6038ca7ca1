"""Every public function and class has an example in its docstring, and it runs after the set-up on its page."""

import doctest
import inspect
import re
import warnings

import pytest

from tests.manual.pages import PAGES, read_page
from tests.public import is_alias, public_objects

DOCUMENTED = {name: value for name, value in public_objects().items() if callable(value) and not is_alias(name)}
PAGE_OF = {module: page for page in PAGES for module in re.findall(r"public-api:: (\S+)", read_page(page))}
TOO_SLOW = {"monai_ext.classification.demo", "monai_ext.segmentation.demo"}  # Each has tests of its own.


@pytest.mark.parametrize("name", DOCUMENTED)
@pytest.mark.usefixtures("scratch_registry")
def test_example_runs(name, set_up):
    value, is_handler = DOCUMENTED[name], name.startswith("monai_ext.handlers")
    scope = {**set_up(PAGE_OF[name.rpartition(".")[0]]), value.__name__: value}  # The page adds that import.
    own, *methods = doctest.DocTestFinder(exclude_empty=False).find(value, name, globs={})
    assert own.name == name
    assert [one for one in own.examples if doctest.SKIP not in one.options or name in TOO_SLOW], "it has no example"

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for test in (own, *methods):
            test.globs = {"__name__": "example", **scope}
            doctest.DebugRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test)
        if is_handler and not scope["trainer"].state.iteration:
            scope["trainer"].run()

    # A handler turns its own failure into a warning, and a transform warns of a poor choice of arguments.
    package = inspect.getfile(inspect.getmodule(value)).rpartition("monai_ext")[0] + "monai_ext"
    assert not [str(one.message) for one in caught if one.filename.startswith((package, "<doctest"))]
