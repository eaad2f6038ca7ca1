import shutil

import pytest

from tests.manual.workspace import write_files


@pytest.fixture(scope="session")
def _sample_files(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("sample_files"))


@pytest.fixture
def workspace(_sample_files, tmp_path, monkeypatch):
    """A fresh copy of the sample files, as the working folder."""
    folder = shutil.copytree(_sample_files, tmp_path / "workspace")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder
