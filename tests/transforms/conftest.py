import pytest
from monai.data import set_track_meta


@pytest.fixture
def untracked():
    set_track_meta(False)
    yield
    set_track_meta(True)


@pytest.fixture(autouse=True)
def tracked_again():
    """Before 1.6, MONAI's RandSimulateLowResolution leaves tracking off if it fails."""
    yield
    set_track_meta(True)
