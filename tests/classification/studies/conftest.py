import pytest

from monai_ext.training import monitoring
from tests.classification.studies.cohort import write_study


@pytest.fixture(autouse=True)
def _in_a_study(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path)
    if "with_logs" not in request.fixturenames:  # Drawing takes longer than training.
        monkeypatch.setattr(monitoring, "log_to_tensorboard", lambda *_: None)


@pytest.fixture
def with_logs(monkeypatch):
    monkeypatch.setattr(monitoring, "_PICTURES_PER_RUN", 1)
