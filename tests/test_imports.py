"""Imports run one way, and use only what setup.py declares."""

import ast
import graphlib
import re
import sys
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BASE = {"errors", "_limits", "_monai"}
# What each part may import, besides the base and all that those parts may.
BELOW = {
    "__main__": {"cli"},
    "cli": {"preview"},
    "preview": {"classification"},
    "classification": {"handlers", "transforms"},
    "handlers": {"visualize", "io"},
    "apps": {"data"},
    "data": {"transforms"},
    "transforms": {"io"},
    "visualize": {"viewer"},
    "io": {"kernels", "registry"},
}
LIGHT = {"kernels", "viewer"}  # These import neither torch nor MONAI.
EXTRAS = {"nilearn", "openvino"}


def imports():
    """Yield each file, its part, and a module that it imports, at its top or inside a function."""
    for path in sorted((ROOT / "monai_ext").rglob("*.py")):
        part = path.relative_to(ROOT / "monai_ext").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((path, part, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.fixture(scope="module")
def found():
    return list(imports())


def reachable(part):
    return {part}.union(*map(reachable, BELOW.get(part, ())))


def test_imports_run_one_way(found):
    graphlib.TopologicalSorter(BELOW).prepare()  # Raises on a cycle.
    ours = [(path, part, module) for path, part, module in found if module.startswith("monai_ext.")]
    assert len(ours) > 100
    assert [(path, module) for path, part, module in ours if module.split(".")[1] not in reachable(part) | BASE] == []


def test_the_light_parts_stay_light(found):
    heavy = [(path, module) for path, part, module in found if part in LIGHT and re.match(r"(torch|monai)\b", module)]
    assert heavy == []


def test_every_library_is_declared(found):
    declared = {name.lower() for name in re.findall(r'^ {8}"([\w-]+)[<>=]', (ROOT / "setup.py").read_text(), re.M)}
    owners = metadata.packages_distributions()
    tops = {module.partition(".")[0] for _, _, module in found} - {"monai_ext", *sys.stdlib_module_names, *EXTRAS}
    assert {owners[top][0].lower().replace("_", "-") for top in tops} == declared
