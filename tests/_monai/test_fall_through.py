"""Replacing ``monai`` by ``monai_ext`` in an import works for every module, however deep the import goes."""

import functools
import importlib
import inspect
import pickle
import pkgutil
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import monai
import pytest
from monai.utils import optional_import

import monai_ext
from tests.versions import unless_older_monai


def python(*arguments, cwd=None):
    done = subprocess.run(
        [sys.executable, *map(textwrap.dedent, arguments)], capture_output=True, encoding="utf-8", cwd=cwd
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def public_modules(package):
    below = pkgutil.walk_packages(importlib.import_module(f"monai.{package}").__path__, f"monai.{package}.")
    return [f"monai.{package}", *(found.name for found in below if "._" not in found.name)]


def counterpart(module):
    return importlib.import_module(module.replace("monai", "monai_ext", 1))


def starred(module):
    scope = {}
    exec(f"from {module.__name__} import *", scope)
    return scope


@pytest.fixture(scope="module")
def replacements():
    """Map the id of each object of MONAI's that one of our packages replaces to the replacement."""
    found = {}
    for package in monai.__all__:
        ours, theirs = counterpart(f"monai.{package}"), vars(importlib.import_module(f"monai.{package}"))
        found |= {id(theirs[name]): vars(ours)[name] for name in vars(ours).keys() & theirs.keys() & set(ours.__all__)}
    for module in ("deepedit.transforms", "detection.transforms.dictionary"):
        theirs = vars(importlib.import_module(f"monai.apps.{module}"))
        found |= {
            id(theirs[name]): step for name, step in vars(monai_ext.apps).items() if name in theirs and callable(step)
        }
    for module in (monai.transforms.compose, monai.transforms.lazy.functional):  # The package exports only some.
        names = vars(module).keys() & vars(monai_ext.transforms) & set(monai_ext.transforms.__all__)
        found |= {id(getattr(module, name)): getattr(monai_ext.transforms, name) for name in names}
    assert found[id(monai.transforms.Spacingd)].__module__.startswith("monai_ext.")
    return {key: value for key, value in found.items() if not isinstance(value, ModuleType)}


@pytest.mark.parametrize("package", monai.__all__)
def test_every_name_of_every_module_resolves(package, replacements):
    wrong = []
    for module in public_modules(package):
        theirs, mine = importlib.import_module(module), counterpart(module)
        assert functools.reduce(getattr, module.split(".")[1:], monai_ext) is mine
        assert starred(mine).keys() >= starred(theirs).keys(), module
        for name, value in vars(theirs).items():
            is_of_monai = isinstance(value, ModuleType) and value.__name__.partition(".")[0] == "monai"
            wanted = counterpart(value.__name__) if is_of_monai else replacements.get(id(value), value)
            # A file of ours with the name of MONAI's has imports of its own, which may differ from that one's.
            is_mere_import = name in vars(mine) and name not in getattr(theirs, "__all__", [name])
            if not name.startswith("_") and not is_mere_import and getattr(mine, name, wrong) is not wanted:
                wrong.append(f"{module}.{name}")
    assert wrong == []


def test_a_name_that_monai_gains_later_is_starred_too(monkeypatch):
    starred(monai_ext.data)
    monkeypatch.setattr(monai.data, "imported_later", object(), raising=False)
    assert starred(monai_ext.data)["imported_later"] is monai.data.imported_later


def test_no_public_package_of_monais_is_left_out():
    assert {found.name for found in pkgutil.iter_modules(monai.__path__) if found.name[0] != "_"} == set(monai.__all__)
    assert starred(monai_ext).keys() == starred(monai).keys()
    assert monai_ext.__version__ == monai.__version__


def test_a_name_with_two_meanings_is_replaced_only_in_the_one_we_have():
    class Compose:
        __module__ = "monai.transforms.utils"

    assert monai_ext._monai.fall_through.ours_for(Compose) is Compose


def test_importing_the_package_loads_neither_torch_nor_monai():
    program = """
        import inspect, sys
        import monai_ext
        from monai_ext import errors
        inspect.getmembers(monai_ext)
        print(hasattr(monai_ext, "nothing"), monai_ext.kernels.__name__, {"torch", "monai"} & set(sys.modules))
    """
    assert python("-c", program).split() == ["False", "monai_ext.kernels", "set()"]


def test_each_form_of_import_in_a_new_process():
    program = """
        import monai_ext
        values = [monai_ext.networks.nets.UNet, monai_ext.transforms.spatial.dictionary.Spacingd]
        import monai_ext.data.utils
        from monai_ext import losses
        from monai_ext.config import print_config
        from monai_ext.handlers.stats_handler import StatsHandler
        from monai_ext.handlers.utils import from_engine
        from monai_ext.metrics import *
        from monai_ext.transforms.compose import Compose, Randomizable
        from monai_ext.transforms.spatial.dictionary import *
        values += [monai_ext.data.utils.partition_dataset, losses.DiceLoss, print_config, StatsHandler, from_engine]
        values += [ROCAUCMetric, Compose, Randomizable, RandAffineD, GridPatchd]
        print(*(value.__name__ for value in values if value.__module__.startswith("monai_ext.")))
    """
    assert python("-c", program).split() == ["Spacingd", "StatsHandler", "Compose", "RandAffined", "GridPatchd"]


def test_a_replacement_is_found_before_its_package_is_imported():
    program = "from monai_ext.apps.datasets import LoadImaged; print(LoadImaged.__module__)"
    assert python("-c", program).startswith("monai_ext.transforms.")


def test_a_new_package_of_ours_needs_no_entry_in_a_list(tmp_path):
    ours = Path(monai_ext.__file__).parent
    shutil.copytree(ours, tmp_path / "monai_ext", ignore=shutil.ignore_patterns("__pycache__"))
    files = {
        "losses/__init__.py": """
            from monai_ext._monai.fall_through import fall_through
            from monai_ext.losses.dice import DiceLoss
            __all__ = ["DiceLoss"]
            __getattr__ = fall_through(__name__)
        """,
        "losses/dice.py": """
            import monai
            from monai_ext._monai.fall_through import monais_names
            __getattr__ = monais_names(__name__)
            class DiceLoss(monai.losses.DiceLoss): pass
        """,
    }
    (tmp_path / "monai_ext/losses").mkdir()
    for name, text in files.items():
        (tmp_path / "monai_ext" / name).write_text(textwrap.dedent(text))
    program = """
        from monai.bundle import ComponentLocator
        from monai_ext.losses.dice import *
        import monai_ext
        print(DiceLoss.__module__, monai_ext.losses.Dice.__module__, DiceCELoss.__module__)
        print(ComponentLocator().get_component_module_name("DiceLoss"))
    """
    assert python("-c", program, cwd=tmp_path).split() == 2 * ["monai_ext.losses.dice"] + 2 * ["monai.losses.dice"]


def test_monai_is_unchanged_by_all_our_imports():
    program = """
        import importlib, pkgutil, sys
        import monai
        from monai.bundle import ComponentLocator
        names = [one.name for one in pkgutil.walk_packages(monai.__path__, "monai.") if "._" not in one.name]
        modules = [importlib.import_module(name) for name in names]

        def state():
            members = [{key: id(value) for key, value in vars(module).items() if key[0] != "_"} for module in modules]
            locator = ComponentLocator()
            return members, locator._find_classes_or_functions(locator._find_module_names())

        members, table = state()
        for name in names:
            importlib.import_module(name.replace("monai", "monai_ext", 1))
        members_now, table_now = state()
        print(members_now == members, [name for name in table if table_now[name] != table[name]])
    """
    assert python("-c", program).split() == ["True", "[]"]


def test_a_spawned_worker_resolves_names_and_pickles(tmp_path):
    script = """
        import multiprocessing
        from monai_ext.transforms.spatial.dictionary import Flipd
        from monai_ext.networks.layers import GaussianFilter

        def is_known(values):
            return [type(value) for value in values] == [Flipd, GaussianFilter]

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply_async(is_known, [[Flipd("image"), GaussianFilter(2, 1.0)]]).get(120))
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    assert python(str(tmp_path / "script.py")).split() == ["True"]


def test_a_pickle_of_monais_object_does_not_need_us():
    assert b"monai_ext" not in pickle.dumps(monai_ext.losses.TverskyLoss())


def test_tools_can_look_into_a_module():
    assert optional_import("monai_ext.networks.nets", name="UNet") == (monai.networks.nets.UNet, True)
    assert ("UNet", monai.networks.nets.UNet) in inspect.getmembers(monai_ext.networks.nets)


@unless_older_monai("has no such program")
def test_a_program_of_monais_runs_under_our_name():
    assert f"MONAI version: {monai.__version__}" in python("-m", "monai_ext.config")


@pytest.mark.parametrize("name", ["nothing", "transforms.spatial.nothing", "networks.nothing", "kernels.nothing"])
def test_what_neither_has_is_an_import_error(name):
    with pytest.raises(ModuleNotFoundError, match=f"monai_ext.{name}"):
        importlib.import_module(f"monai_ext.{name}")


def test_an_unknown_name_gets_the_close_ones():
    with pytest.raises(AttributeError, match="'RandAfined'; did you mean RandAffined"):
        _ = monai_ext.transforms.RandAfined
    with pytest.raises(AttributeError, match="'SegResnet'; did you mean SegResNet"):
        _ = monai_ext.networks.nets.SegResnet
    with pytest.raises(AttributeError, match="subpackage 'network'"):
        _ = monai_ext.network
