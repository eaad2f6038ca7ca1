import importlib
import sys

import pytest


@pytest.fixture
def scratch_registry(monkeypatch):
    """Forget what this test registers. Call the result to read the entry points again."""
    from monai_ext.registry import _names

    _names.names()
    monkeypatch.setattr(_names, "_registered", dict(_names._registered))
    yield _names._load_components.cache_clear
    _names._load_components.cache_clear()


@pytest.fixture
def as_pip_would(monkeypatch, scratch_registry):
    """Make the package in a folder visible with its entry points, for this test alone."""
    modules = []

    def install(folder, name, version, group, points):
        (record := folder / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        (record / "entry_points.txt").write_text("\n".join([f"[{group}]", *map(" = ".join, points.items())]))
        modules.extend(points.values())
        monkeypatch.syspath_prepend(folder.resolve())
        importlib.invalidate_caches()
        scratch_registry()

    yield install
    for module in modules:
        sys.modules.pop(module, None)
