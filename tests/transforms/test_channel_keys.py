"""`OnChannelsd` refuses what it could not record. The tests of bundles compare its values with MONAI's."""

import pytest
import torch
from monai.data import MetaTensor

from monai_ext.errors import InputError
from monai_ext.transforms import Flipd, OnChannelsd, RandShiftIntensityd


def test_it_refuses_a_move_a_wrong_count_and_a_draw():
    image = {"image": MetaTensor(torch.zeros(2, 3, 3, 3))}
    with pytest.raises(InputError, match="Flipd moves voxels"):
        OnChannelsd("image", ["a", "b"], Flipd("a", 0))(image)
    with pytest.raises(InputError, match=r"has 2 channels, and needs a, b, c"):
        OnChannelsd("image", ["a", "b", "c"], dict)(image)
    with pytest.raises(InputError, match="no random transform, such as RandShiftIntensityd"):
        OnChannelsd("image", ["a", "b"], RandShiftIntensityd("a", 1))
