"""Which of MONAI's transforms have changed in a version that is newer than any we have tested.

Ours imitate MONAI's code, so each class is compared by a digest of that code and of all that it names. Comments,
docstrings, annotations and error messages do not count. ``python -m tests.versions`` records the installed version's
digests.
"""

import ast
import functools
import hashlib
import json
from collections.abc import Container
from pathlib import Path

import monai
from packaging.version import Version

TESTED = Path(__file__).with_name("tested.json")
_IMITATED = (
    *("transforms/spatial/*.py", "transforms/croppad/*.py", "transforms/intensity/*.py", "transforms/utility/*.py"),
    *("transforms/io/*.py", "transforms/post/*.py", "transforms/compose.py", "transforms/utils.py", "data/utils.py"),
    *("networks/layers/spatial_transforms.py", "networks/layers/simplelayers.py", "networks/layers/convutils.py"),
    *("transforms/smooth_field/*.py", "apps/deepedit/transforms.py", "apps/detection/transforms/*.py"),
)


def has_changed(name: str) -> bool:
    """Of MONAI's class with this name. On a tested version, no source is read."""
    tested = _tested()
    is_newer = Version(monai.__version__).release > Version(tested["version"]).release
    return is_newer and name in tested["digests"] and digest_of(name) != tested["digests"][name]


def digest_of(name: str) -> str:
    definitions, reached, waiting = _definitions(), set[str](), {name}
    while waiting := (waiting & definitions.keys()) - reached:
        reached |= waiting
        waiting = {word for each in waiting for word in definitions[each][1]}
    return hashlib.sha256("".join(definitions[each][0] for each in sorted(reached)).encode()).hexdigest()[:12]


def record_of(names: Container[str]) -> dict:
    """What `TESTED` would hold of these classes for the installed version."""
    return {
        "version": monai.__version__,
        "digests": {name: digest_of(name) for name in _definitions() if name in names},
    }


@functools.cache
def _tested() -> dict:
    return json.loads(TESTED.read_bytes())


@functools.cache
def _definitions() -> dict[str, tuple[str, set[str]]]:
    """Each class and function with its bare code, and the names in that."""
    found = {}
    for path in sorted(path for pattern in _IMITATED for path in Path(monai.__file__).parent.glob(pattern)):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                _strip(node)
                parts = list(ast.walk(node))
                # Not ``ast.dump`` or ``ast.unparse``, whose text differs between versions of Python.
                code = ascii([(type(part).__name__, *_own_values(part)) for part in parts])
                found[node.name] = code, {part.id for part in parts if isinstance(part, ast.Name)}
    return found


def _own_values(node: ast.AST) -> list:
    """Its names and constants, and the lengths of its lists, which fix the shape of the tree."""
    fields = [(name, len(value) if isinstance(value, list) else value) for name, value in ast.iter_fields(node)]
    return [(name, value) for name, value in fields if not isinstance(value, ast.AST) and name != "type_params"]


def _strip(definition: ast.AST) -> None:
    for node in ast.walk(definition):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.Raise):
            node.exc = node.cause = None
