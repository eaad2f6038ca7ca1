"""Every public function and class has an example in its docstring, and the example runs."""

import doctest
import inspect
import warnings

import pytest

from tests.manual.workspace import load_sample, make_engines
from tests.public import is_alias, public_objects

DOCUMENTED = {name: value for name, value in public_objects().items() if callable(value) and not is_alias(name)}
TOO_SLOW = {"monai_ext.classification.demo"}  # The release check runs it.


@pytest.mark.parametrize("name", DOCUMENTED)
@pytest.mark.usefixtures("workspace", "scratch_registry")
def test_example_runs(name):
    value, is_handler = DOCUMENTED[name], name.startswith("monai_ext.handlers")
    engines = make_engines() if is_handler else {}
    scope = {"sample": load_sample(), **engines, value.__name__: value}
    own, *methods = doctest.DocTestFinder(exclude_empty=False).find(value, name, globs={})
    assert own.name == name
    assert [one for one in own.examples if doctest.SKIP not in one.options or name in TOO_SLOW], "it has no example"

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for test in (own, *methods):
            test.globs = {"__name__": "example", **scope}
            doctest.DebugRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test)
        if is_handler and not engines["trainer"].state.iteration:
            engines["trainer"].run()

    # A handler turns its own failure into a warning, and a transform warns of a poor choice of arguments.
    package = inspect.getfile(inspect.getmodule(value)).rpartition("monai_ext")[0] + "monai_ext"
    assert not [str(one.message) for one in caught if one.filename.startswith((package, "<doctest"))]
