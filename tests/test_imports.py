"""The rules of docs/concepts/architecture.md: what may import what, and what a leading underscore means."""

import ast
import functools
import graphlib
import importlib
import inspect
import re
import sys
from importlib import metadata
from pathlib import Path

import monai
import pytest

ROOT = Path(__file__).parents[1]
# Each part may import those in later groups.
LAYERS = [
    "__init__ __main__",
    "cli",
    "preview viewing",
    "classification segmentation",
    "importers training",
    "jobs",
    "tasks",
    "models",
    "cohort",
    "handlers",
    "viewer",
    "visualize",
    "apps bundle",
    "data inferers metrics",
    "transforms",
    "io",
    "kernels",
    "registry",
    "distributed resources",
    "checks",
    "errors wording",
    "_monai",
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts.split()}
LIGHT = {"kernels", "viewer"}  # These import neither torch nor MONAI.
EXTRAS = {"IPython", "nilearn", "openvino", "pandas"}
NAMED_TUPLES = {"_replace", "_asdict", "_fields"}
# Other libraries' private names that we use for want of a public way.
BORROWED = {
    "_allowed_events": "ignite",
    "_event_handlers": "ignite",
    "_fire_event": "ignite",
    "_get_file_writer": "torch",
    "_impl": "numba",
    "_new_shared": "torch",
    "_new_shared_fd_cpu": "torch",
}

SOURCES = {
    path.relative_to(ROOT).with_suffix("").parts: ast.parse(path.read_text(encoding="utf-8"))
    for path in sorted((ROOT / "monai_ext").rglob("*.py"))
}


@functools.cache
def nodes(kind):
    """Each file's dotted name as a tuple, with each of its nodes of this kind."""
    return [(file, node) for file, tree in SOURCES.items() for node in ast.walk(tree) if isinstance(node, kind)]


@functools.cache
def imports():
    """Each file with the dotted name of each thing that it imports, at its top or inside a function."""
    assert not [file for file, node in nodes(ast.ImportFrom) if node.level], "a relative import"
    plain = [(file, alias.name) for file, node in nodes(ast.Import) for alias in node.names]
    named = [(file, f"{node.module}.{alias.name}") for file, node in nodes(ast.ImportFrom) for alias in node.names]
    return [(file, tuple(name.split("."))) for file, name in plain + named]


def own_imports():
    return [(file, name) for file, name in imports() if name[0] == "monai_ext" and len(name) > 1]


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name != "_"


@functools.cache
def members_of(part):
    """The attributes that the part's classes define or its code sets."""
    in_classes = [(file, item) for file, node in nodes(ast.ClassDef) for item in node.body]
    found = {node.attr for file, node in nodes(ast.Attribute) if file[1] == part and isinstance(node.ctx, ast.Store)}
    for item in (item for file, item in in_classes if file[1] == part):
        targets = getattr(item, "targets", [getattr(item, "target", item)])
        found |= {getattr(target, "id", getattr(target, "name", "")) for target in targets}
    return found


def test_imports_run_down_the_layers():
    assert {file[1] for file in SOURCES} == set(DEPTH)
    assert len(own_imports()) > 500
    wrong = [(file, name) for file, name in own_imports() if file[1] != name[1] and DEPTH[name[1]] <= DEPTH[file[1]]]
    assert wrong == []


def test_no_files_import_each_other_in_a_circle():
    """A package's ``__init__.py`` may be imported by name, and only such an import counts for it."""
    files = {file[:-1] if file[-1] == "__init__" else file: file for file in SOURCES}
    needs = {file: set() for file in SOURCES}
    for file, name in own_imports():
        needs[file].add(next(files[name[:end]] for end in range(len(name), 0, -1) if name[:end] in files))
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(SOURCES)


@pytest.mark.parametrize("low", ["registry", "_monai"])
def test_the_lowest_parts_name_nothing_above_them_even_in_a_string(low):
    above = "|".join(part for part in DEPTH if DEPTH[part] < DEPTH[low])
    texts = [str(node.value) for file, node in nodes(ast.Constant) if file[1] == low]
    assert any("monai_ext" in text for text in texts)
    assert [text for text in texts if re.search(rf"^monai_ext\.({above})\b", text)] == []


def test_no_file_has_a_leading_underscore():
    assert [file for file in SOURCES if is_private(file[-1])] == []


def test_an_underscored_folder_is_for_its_parent_and_an_underscored_name_for_its_file():
    def is_allowed(file, name, place):
        return ROOT.joinpath(*name[: place + 1]).is_dir() and file[:place] == name[:place]

    private = [(file, name, n) for file, name in own_imports() for n, word in enumerate(name) if is_private(word)]
    assert len(private) > 100
    assert [(file, name) for file, name, place in private if not is_allowed(file, name, place)] == []


def test_an_underscored_attribute_is_for_its_package_and_subclasses():
    def is_allowed(file, node):
        is_own = ast.unparse(node.value) in ("self", "cls", "super()")
        inherited = members_of("_monai") | (members_of("transforms") if file[1] == "apps" else set())
        return node.attr in members_of(file[1]) or (is_own and node.attr in inherited)

    used = [(file, node) for file, node in nodes(ast.Attribute) if is_private(node.attr) and file[1] != "_monai"]
    assert {node.attr for file, node in used if not is_allowed(file, node)} == {*NAMED_TUPLES, *BORROWED}


def test_only_one_package_names_what_is_private_to_monai():
    """A subclass can do so by a method or attribute of the same name, and any code by an import or a string."""

    @functools.cache
    def private_to(cls):
        return set(filter(is_private, re.findall(r"(?:self\.|def )(\w+)", inspect.getsource(cls))))

    wrong, theirs = [], set()
    for file, node in nodes(ast.ClassDef):
        cls = getattr(importlib.import_module(".".join(file)), node.name)
        hidden = set().union(*(private_to(base) for base in cls.__mro__ if base.__module__.startswith("monai.")))
        written = {n.attr if isinstance(n, ast.Attribute) else getattr(n, "name", "") for n in ast.walk(node)}
        wrong += [(cls, name) for name in hidden & {*written, *vars(cls)} if file[1] != "_monai"]
        theirs |= hidden
    theirs |= private_to(monai.data.MetaObj) | private_to(monai.data.MetaTensor)
    assert {"_do_transform", "_fill_cache", "_meta"} <= theirs
    wrong += [(file, node.value) for file, node in nodes(ast.Constant) if file[1] != "_monai" and node.value in theirs]
    wrong += [(file, name) for file, name in imports() if name[0] == "monai" and any(map(is_private, name))]
    assert wrong == []


def test_the_light_parts_stay_light():
    assert [(file, name) for file, name in imports() if file[1] in LIGHT and name[0] in ("torch", "monai")] == []


def test_every_library_is_declared():
    declared = {name.lower() for name in re.findall(r'^ {8}"([\w-]+)[<>=]', (ROOT / "setup.py").read_text(), re.M)}
    owners = metadata.packages_distributions()
    tops = {name[0] for _, name in imports()} - {"monai_ext", *sys.stdlib_module_names, *EXTRAS}
    assert {owners[top][0].lower().replace("_", "-") for top in tops} == declared
