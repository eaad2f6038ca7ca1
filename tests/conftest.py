import gc
import importlib
import sys
from unittest import mock

import pytest


def pytest_collection_finish():
    """Otherwise every full collection walks torch's and MONAI's million objects."""
    gc.freeze()


@pytest.fixture
def scratch_registry(monkeypatch):
    """Forget what this test registers. Call the result to read the entry points again."""
    from monai_ext.registry import components

    components.names()
    monkeypatch.setattr(components, "_registered", dict(components._registered))
    yield components._load_components.cache_clear
    components._load_components.cache_clear()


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


@pytest.fixture(scope="session")
def sides(tmp_path_factory):
    from tests.classification.scans_for_tests import write_sides

    return write_sides(tmp_path_factory.mktemp("sides"), 10)


@pytest.fixture(scope="session")
def model(tmp_path_factory, sides):
    """A folder that tells the two sides apart."""
    from monai_ext import train
    from monai_ext.training import monitoring
    from tests.classification.scans_for_tests import CONFIG

    config = {**CONFIG, "augmentation": [], "training": {"epochs": 20, "learning_rate": 0.02}}
    with mock.patch.object(monitoring, "_PICTURES_PER_RUN", 1):  # Drawing takes longer than training.
        return train(sides, tmp_path_factory.mktemp("model"), config=config).out
