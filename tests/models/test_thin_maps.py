import numpy as np
import pytest
import torch
from torch import nn

from monai_ext.models.hardware import Hardware

BF16 = Hardware(torch.device("cpu"), "bf16")


@pytest.mark.parametrize(
    ("kind", "dims"), [(nn.Conv2d, 2), (nn.Conv3d, 3), (nn.ConvTranspose2d, 2), (nn.ConvTranspose3d, 3)]
)
def test_the_gradient_in_bf16_is_close_to_that_in_fp32(kind, dims):
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    for _ in range(25):
        width, stride, dilation = (int(random.choice(values)) for values in ((3, 3, 5), (1, 2), (1, 1, 2)))
        layer = kind(16, 32, width, stride, padding=dilation * (width // 2), dilation=dilation)
        features = torch.randn(4, 16, *random.integers(1, 9, dims))
        exact = layer(features)
        with BF16.autocast():
            rough = layer(features)
        slope = torch.randn_like(exact)
        expected, found = (torch.autograd.grad((y * slope).sum(), layer.weight)[0] for y in (exact, rough))
        assert (found - expected).abs().max() < 0.03 * expected.abs().max(), (layer, features.shape)


@pytest.mark.parametrize(
    ("shape", "dilation", "dtype"),
    [((8, 8, 4), 1, torch.bfloat16), ((8, 2, 8), 1, torch.float32), ((8, 8, 4), 2, torch.float32)],
)
def test_only_thin_maps_leave_bf16(shape, dilation, dtype):
    features, weight = torch.ones(1, 2, *shape, dtype=torch.bfloat16), torch.ones(2, 2, 3, 3, 3)
    with BF16.autocast():
        result = nn.functional.conv3d(features, weight=weight, padding="same", dilation=dilation)
    assert result.dtype == dtype
    torch.testing.assert_close(result.float(), torch.conv3d(features.float(), weight, None, 1, "same", dilation))
