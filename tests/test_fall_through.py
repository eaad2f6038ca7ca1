"""Replacing ``monai.`` by ``monai_ext.`` in an import works however deep the import goes."""

import importlib
import pkgutil
import subprocess
import sys
from types import FunctionType

import pytest

from tests.public import public_objects


@pytest.mark.parametrize("package", ["transforms", "handlers", "visualize"])
def test_every_name_of_every_submodule_resolves(package):
    ours = {name.rpartition(".")[2]: value for name, value in public_objects().items() if f".{package}." in name}
    top, replaced = importlib.import_module(f"monai.{package}"), set()
    for found in pkgutil.walk_packages(top.__path__, f"monai.{package}."):
        theirs = importlib.import_module(found.name)
        mine = importlib.import_module(found.name.replace("monai", "monai_ext", 1))
        for name, value in vars(theirs).items():
            is_shadowed = name in vars(mine) and name not in ours  # By an import in our own compose.py.
            if name[0] == "_" or is_shadowed or not isinstance(value, type | FunctionType):
                continue
            wanted = ours.get(value.__name__, value)
            assert getattr(mine, name) is wanted, f"{found.name}.{name}"
            replaced |= {wanted.__name__} if wanted is not value else set()
    assert replaced >= {name for name in ours if name in dir(top)}


def test_deep_imports_in_a_new_process():
    program = """
from monai_ext.handlers.utils import from_engine
from monai_ext.handlers.stats_handler import StatsHandler
from monai_ext.transforms.compose import Compose, Randomizable
from monai_ext.transforms.spatial.dictionary import *
print(*(value.__module__ for value in (from_engine, StatsHandler, Compose, Randomizable, RandAffineD, GridPatchd)))
"""
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert [name.partition(".")[0] for name in modules] == [
        "monai",
        "monai_ext",
        "monai_ext",
        "monai",
        "monai_ext",
        "monai",
    ]


def test_what_neither_has_is_an_import_error():
    with pytest.raises(ModuleNotFoundError, match=r"monai_ext\.transforms\.spatial\.nothing"):
        importlib.import_module("monai_ext.transforms.spatial.nothing")
    with pytest.raises(AttributeError, match="'RandAfined'; did you mean RandAffined"):
        _ = importlib.import_module("monai_ext.transforms").RandAfined
