import pytest
from monai.data import set_track_meta


@pytest.fixture
def untracked():
    set_track_meta(False)
    yield
    set_track_meta(True)
