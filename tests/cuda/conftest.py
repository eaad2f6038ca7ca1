"""Every test here runs on a real card if there is one, and otherwise on the stand-in."""

import contextlib

import pytest
import torch
from monai.data import set_track_meta

from tests.cuda.stand_in import stand_in

HAS_CARD = torch.cuda.is_available()


@pytest.fixture(autouse=True)
def card():
    with contextlib.nullcontext() if HAS_CARD else stand_in():
        yield
    set_track_meta(True)
