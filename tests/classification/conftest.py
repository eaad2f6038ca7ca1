from unittest import mock

import pytest

from monai_ext.classification import train, watching
from tests.classification.scans_for_tests import CONFIG, write_sides


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def sides(tmp_path_factory):
    return write_sides(tmp_path_factory.mktemp("sides"), 10)


@pytest.fixture(scope="session")
def model(tmp_path_factory, sides):
    config = {**CONFIG, "augmentation": [], "training": {"epochs": 20, "learning_rate": 0.02}}
    with mock.patch.object(watching, "_PICTURES_PER_RUN", 1):  # Drawing takes longer than training.
        return train(sides, tmp_path_factory.mktemp("model"), config=config).out
