"""An NnUNet on our own loops, against torch."""

import gc

import numpy as np
import pytest
import torch

from monai_ext.errors import InputError
from monai_ext.jobs.threads import torch_threads
from monai_ext.kernels import buffers
from monai_ext.models.backends.winograd import WinogradNetwork
from monai_ext.segmentation import NnUNet


def random_network(seed):
    random, rank = np.random.default_rng(seed), 2 if seed % 4 == 3 else 3
    torch.manual_seed(seed)
    network = NnUNet(
        spatial_dims=rank,
        in_channels=int(random.choice([1, 2, 16])),
        out_channels=int(random.choice([1, 3, 32, 35])),
        channels=random.choice([5, 32, 40], 3).tolist(),
        strides=[1, random.integers(1, 3, rank).tolist(), 2],
        kernel_sizes=[[1, 3, 3][-rank:] if seed % 2 else 3, 3, random.choice([1, 3], rank).tolist()],
        residual=seed % 3 == 1,
        bias=seed != 2,
        norm="batch" if seed % 5 == 4 else "instance",
        negative_slope=0.01 * (seed != 5),
    )
    for values in network.state_dict().values():
        if values.ndim == 1:
            values += 0.3 * torch.rand(len(values))
    shape = 4 * random.integers([2, 3, 3] if rank == 3 else [8, 8], [5, 6, 6] if rank == 3 else [12, 12])
    return network.eval(), torch.randn(1, network.state_dict()[next(iter(network.state_dict()))].shape[1], *shape)


@pytest.mark.parametrize("seed", range(10))
@torch.no_grad()
def test_the_logits_are_torchs_on_any_number_of_threads(seed):
    network, images = random_network(seed)
    assert WinogradNetwork.takes(network, images.shape)
    expected, ours = network.double()(images.double()), WinogradNetwork(network.float(), images.shape)
    with torch_threads(1):
        alone = ours(images)
    with torch_threads(2):
        assert torch.equal(ours(images), alone)
    assert (alone - expected).abs().max() < 2e-5 * expected.abs().max()


def test_what_the_loops_cannot_run_is_left_to_torch():
    network = NnUNet(channels=(2, 2), strides=(1, 2))
    assert not WinogradNetwork.takes(network, (1, 1, 8, 8, 7))
    assert not WinogradNetwork.takes(network, (1, 2, 8, 8, 8))
    assert not WinogradNetwork.takes(NnUNet(channels=(2, 2), strides=(1, 2), kernel_sizes=2), (1, 1, 8, 8, 8))
    assert not WinogradNetwork.takes(torch.nn.Conv3d(1, 2, 3), (1, 1, 8, 8, 8))
    with pytest.raises(InputError, match=r"multiples of \[2, 2, 2\]"):
        network(torch.zeros(1, 1, 8, 8, 7))
    with pytest.raises(InputError, match="needs 2 entries in strides"):
        NnUNet(channels=(2, 2))


def test_large_arrays_are_reused_only_while_their_owner_lives():
    size, owner = buffers.MOST_IDLE_BYTES + 1, torch.nn.Identity()
    buffers.keep_more(owner, size)
    buffers.empty([size], np.uint8)[0] = 7
    assert buffers.empty([size], np.uint8)[0] == 7
    del owner
    gc.collect()
    assert buffers.empty([size], np.uint8).base is None
