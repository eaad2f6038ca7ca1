import functools
import runpy
import shutil

import pytest

from tests.manual.pages import setup_of

# The set-up files that make objects, which each example needs afresh. The others write files.
OBJECTS = {"sample.py": ["sample"], "boxes.py": ["boxes"], "engines.py": ["network", "trainer", "evaluator"]}


@pytest.fixture(scope="session")
def _files_of(tmp_path_factory):
    """Run a set-up file once, and return the folder that it wrote to."""

    @functools.cache
    def files_of(script):
        folder = tmp_path_factory.mktemp(script.stem)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            runpy.run_path(str(script))
        return folder

    return files_of


@pytest.fixture
def set_up(_files_of, tmp_path, monkeypatch):
    """Do a page's set-up in an empty working folder, and return the objects that it makes."""
    (folder := tmp_path / "workspace").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def set_up(page):
        objects = {}
        for script in setup_of(page):
            if script.name in OBJECTS:
                made = runpy.run_path(str(script), objects)
                objects |= {name: made[name] for name in OBJECTS[script.name]}
            else:
                shutil.copytree(_files_of(script), folder, dirs_exist_ok=True)
        return objects

    return set_up
