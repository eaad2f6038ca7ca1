import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from monai_ext.data._cache import libraries
from monai_ext.data.fingerprint import fingerprint

ROOT = Path(__file__).parents[2]
UTILS = """
import functools, numba, torch
def deep(x): return x * FACTOR
def f(x): return deep(x)
cached = functools.lru_cache(f)
no_grad = torch.no_grad()(f)
disguised = functools.wraps(torch.abs)(lambda x: f(x))
partial = functools.partial(f)
dispatched = functools.singledispatch(f)
@numba.njit
def compiled(x): return x * FACTOR
class Table(dict):
    def look(self, x): return f(x)
table = Table()
def unrelated(): return UNRELATED
"""
NETWORK = """
import dataclasses, enum, importlib, pydantic, torch
import proj.utils
from proj import utils
class Kind(enum.Enum): A = 1
@dataclasses.dataclass
class Options: names: frozenset = frozenset("abcdef")
class Settings(pydantic.BaseModel): width: int = 3
class Net(torch.nn.Module):
    held = Kind.A, Options(), Settings(), {{utils.f, utils.deep, "a", "b"}} if {holds} else None
    def forward(self, x):
        {body}
"""
BODIES = [
    "return proj.utils.f(x)",
    "return [utils.f(x) for _ in 'a'][0]",
    *(f"return utils.{name}(x)" for name in ("cached", "no_grad", "disguised", "partial", "dispatched", "compiled")),
    "return utils.table.look(x)",
    "from proj.late import g; return g(x)",
    "from .late import g as h; return h(x)",
    "from . import late; return (lambda: late.g(x))()",
    "import proj.late; return proj.late.g(x)",
    "import proj.late as late; return late.g(x)",
]
BY_NAME = [
    "return getattr(utils, 'f')(x)",
    "return importlib.import_module('proj.late').g(x)",
    "return globals()['utils'].f(x)",
]


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "proj"]:
        del sys.modules[name]
    libraries._library.cache_clear()
    importlib.invalidate_caches()


@pytest.fixture
def project(monkeypatch):
    """Write a user's package into a folder, and import its network as a new run would."""

    def write(folder, body, factor=2, unrelated=0, holds=False):
        (folder / "proj").mkdir(parents=True, exist_ok=True)
        files = {"__init__": "", "late": "from proj.utils import f\ndef g(x): return f(x)"}
        files["utils"] = UTILS.replace("FACTOR", str(factor)).replace("UNRELATED", str(unrelated))
        files["net"] = NETWORK.format(body=body, holds=holds)
        for name, text in files.items():
            (folder / "proj" / f"{name}.py").write_text(text)
        monkeypatch.syspath_prepend(folder)
        forget()
        return importlib.import_module("proj.net").Net

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write
    forget()


@pytest.mark.parametrize("body", BODIES + BY_NAME)
def test_an_edited_helper_counts_however_it_is_reached(project, tmp_path, body):
    first = fingerprint([project(tmp_path, body)])
    assert fingerprint([project(tmp_path, body, factor=3)]) != first
    assert fingerprint([project(tmp_path, body)]) == first
    if body in BODIES:
        assert fingerprint([project(tmp_path, body, unrelated=1)]) == first


@pytest.mark.parametrize("is_from_folder", [False, True])
def test_a_package_that_is_installed_again_under_its_version_counts(project, tmp_path, is_from_folder):
    site = tmp_path / "site-packages"
    (about := site / "proj-1.dist-info").mkdir(parents=True)
    (about / "RECORD").write_text("proj/net.py,,\n")
    if is_from_folder:
        (about / "direct_url.json").write_text("{}")
    found = [fingerprint(project(site, BODIES[0], factor)) for factor in (2, 3, 2)]
    assert found[0] == found[2] != found[1]
    assert (libraries.library("proj.net") is None) == is_from_folder


def test_a_named_file_and_an_environment_variable_count(project, tmp_path, monkeypatch):
    (atlas := tmp_path / "atlas.txt").write_text("1")
    network = project(tmp_path, f"import os; return open({str(atlas)!r}), os.environ.get('WINDOW')")
    first = fingerprint(network)
    atlas.write_text("2")
    second = fingerprint(network)
    monkeypatch.setenv("WINDOW", "3")
    assert len({first, second, fingerprint(network)}) == 3


def test_our_own_source_counts(monkeypatch):
    first, read = fingerprint([]), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * (path.name == "on_disk.py"))
    monkeypatch.setattr("monai_ext.data.fingerprint.environment", libraries.environment.__wrapped__)
    assert fingerprint([]) != first


def test_another_process_agrees_with_one_that_has_run_the_code(project, tmp_path):
    network = project(tmp_path, "from .late import g; return g(utils.cached(x))", holds=True)
    assert network()(1) == 4
    program = "from monai_ext.data.fingerprint import *; from proj.net import Net; print(fingerprint([Net, Net()]))"
    paths = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(tmp_path)])}
    found = subprocess.check_output([sys.executable, "-c", program], env=os.environ | paths, text=True)
    assert found.strip() == fingerprint([network, network()])
