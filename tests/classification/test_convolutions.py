import numpy as np
import pytest
import torch

from monai_ext.classification import convolutions
from monai_ext.classification.convolutions import CheaperConvolutions


@pytest.fixture
def restated(monkeypatch):
    """Compare a layer's restated result with torch's own, and return the ways that were taken."""
    ways = []
    for name in ("_by_slabs", "_by_winograd"):
        way = getattr(convolutions, name)
        monkeypatch.setattr(convolutions, name, lambda *given, way=way, name=name: ways.append(name) or way(*given))

    @torch.no_grad()
    def restated(layer, images, precision="fp32"):
        with CheaperConvolutions(precision):
            result = layer(images)
        torch.testing.assert_close(result, layer(images))
        return ways

    return restated


@pytest.mark.parametrize("seed", range(20))
def test_slabs_equal_torch(seed, restated):
    random = np.random.default_rng(seed)
    size, stride, padding, shape = (random.integers(*ends, 3).tolist() for ends in ((4, 8), (1, 4), (0, 4), (8, 14)))
    torch.manual_seed(seed)
    layer = torch.nn.Conv3d(1, 3, size, stride, padding, bias=seed % 2)
    assert restated(layer, torch.rand(2, 1, *shape)) == ["_by_slabs"]


@pytest.mark.parametrize("seed", range(10))
def test_winograd_equals_torch(seed, restated):
    random = np.random.default_rng(seed)
    inputs, depth, padding = int(random.integers(33, 48)), 4 * int(random.integers(1, 4)), random.integers(0, 3, 2)
    torch.manual_seed(seed)
    layer = torch.nn.Conv3d(inputs, 33, 3, padding=(1, *padding.tolist()), bias=seed % 2)
    assert restated(layer, torch.rand(1 + seed % 2, inputs, depth, 15, 17)) == ["_by_winograd"]


@pytest.mark.parametrize(
    ("changes", "depth", "precision"),
    [
        ({}, 8, "bf16"),
        ({}, 9, "fp32"),
        ({"stride": 2}, 8, "fp32"),
        ({"dilation": 2}, 8, "fp32"),
        ({"groups": 2}, 8, "fp32"),
        ({"padding": "same"}, 8, "fp32"),
        ({"padding": 0}, 8, "fp32"),
        ({"padding_mode": "reflect"}, 8, "fp32"),
        ({"kernel_size": (3, 1, 1)}, 8, "fp32"),
    ],
)
def test_other_convolutions_are_left_alone(changes, depth, precision, restated):
    layer = torch.nn.Conv3d(64, 32, **{"kernel_size": 3, "padding": 1, **changes})
    assert restated(layer, torch.rand(1, 64, depth, 12, 12), precision) == []
