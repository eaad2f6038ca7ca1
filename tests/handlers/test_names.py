import inspect

import monai.handlers
import pytest
from monai.bundle import ComponentLocator

import monai_ext.handlers
from monai_ext import registry

DROP_INS = ["ClassificationSaver", "StatsHandler", "TensorBoardImageHandler", "TensorBoardStatsHandler"]
DROP_INS += ["HausdorffDistance", "MeanDice", "MeanIoUHandler", "SurfaceDistance"]
MONAI_NAMES = [name for name, value in vars(monai.handlers).items() if name[0] != "_" and callable(value)]


@pytest.mark.parametrize("name", DROP_INS)
def test_a_drop_in_is_a_registered_subclass_with_monais_arguments(name):
    ours, theirs = getattr(monai_ext.handlers, name), getattr(monai.handlers, name)
    assert ours is not theirs
    assert issubclass(ours, theirs)
    assert registry.get(name) is ours
    assert registry.kind_of(name) == "handler"

    def described(cls):
        parameters = inspect.signature(cls).parameters.values()
        return [
            (p.name, "function" if callable(p.default) else p.default) for p in parameters if p.kind != p.KEYWORD_ONLY
        ]

    assert described(ours) == described(theirs)


def test_every_other_name_is_monais_own_object():
    starred = {}
    exec("from monai_ext.handlers import *", starred)
    assert {"MeanDice", "from_engine"} <= set(MONAI_NAMES) <= set(dir(monai_ext.handlers))
    for name in MONAI_NAMES:
        assert starred[name] is getattr(monai_ext.handlers, name)
        assert (starred[name] is getattr(monai.handlers, name)) == (name not in DROP_INS)


def test_an_unknown_name_gets_the_close_ones():
    with pytest.raises(AttributeError, match=r"monai_ext.handlers .* 'MeanDyce'; did you mean MeanDice"):
        _ = monai_ext.handlers.MeanDyce


def test_a_bundle_finds_each_of_monais_names_only_in_monai():
    locator = ComponentLocator()
    assert locator.get_component_module_name("StatsHandler") == "monai.handlers.stats_handler"
    for name, modules in locator._components_table.items():
        if any(module.startswith(("monai_ext.handlers", "monai_ext.visualize")) for module in modules):
            assert not any(module.startswith("monai.") for module in modules), name
