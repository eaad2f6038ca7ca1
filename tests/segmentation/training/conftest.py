import pytest

from tests.segmentation.training.phantoms import write_folder


@pytest.fixture(scope="session")
def balls(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("balls"), values=(5, 300))


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes longer than a few steps do."""
    monkeypatch.setattr("monai_ext.training.monitoring.log_to_tensorboard", lambda *_: None)
