import pytest
import torch

from monai_ext.classification import SmallConvNet


@pytest.mark.parametrize("pool_every_layer", [False, True])
def test_torchscript_gives_the_same_logits(pool_every_layer):
    torch.jit.script(torch.nn.ReLU(inplace=False))  # After this, the network's own ReLU compiles to another type.
    torch.manual_seed(0)
    network, images = SmallConvNet(pool_every_layer=pool_every_layer).eval(), torch.rand(2, 1, 9, 10, 11)
    torch.testing.assert_close(torch.jit.script(network)(images), network(images))
