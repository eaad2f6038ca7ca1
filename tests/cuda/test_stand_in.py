"""What the other tests rely on. A real card passes these too, so they also show that the stand-in is like one."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from tests.cuda.work import Work


def test_results_stay_on_the_card_and_their_sources_on_the_host():
    host = torch.ones(2, 3)
    card = host.cuda()
    made = [card, card[1], card + 1, copy.deepcopy(card), MetaTensor(card), host.to(card), card.new_ones(1)]
    made += [torch.zeros(2, device="cuda"), torch.as_tensor(host.numpy(), device=card.device), card.max(0).values]
    assert [tensor.device for tensor in made] == [torch.device("cuda:0")] * len(made)
    assert all(tensor.is_cpu for tensor in (host, card.cpu(), card.to(host), host.clone().copy_(card)))
    card.zero_()
    assert host.sum() == 6


def test_numpy_is_refused():
    for convert in (torch.Tensor.numpy, np.asarray):
        with pytest.raises(TypeError, match="can't convert cuda:0"):
            convert(torch.ones(2).cuda())
    assert torch.ones(2).cuda().numpy(force=True).tolist() == [1, 1]


def test_devices_do_not_mix():
    host, card = torch.ones(2), torch.ones(2).cuda()
    for mix in (lambda: host + card, lambda: torch.cat([card, host]), lambda: host[card.long()]):
        with pytest.raises(RuntimeError, match="same device"):
            mix()
    assert (card * host[0])[host.long()].is_cuda


def test_a_network_trains_on_another_thread():
    def gradient():
        network = torch.nn.Linear(2, 1).cuda()
        with torch.autocast("cuda"):
            output = network(torch.ones(2).cuda())
        output.backward()
        return output.dtype, network.weight.grad.is_cuda

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(gradient).result() == (torch.float16, True)


def test_work_counts_large_operations_and_their_bytes():
    host = torch.ones(10, 10)
    with Work(large=100) as work:
        card = host.cuda()
        (card.T + card[0].exp()).cpu()
    assert (work.operations, work.traffic, work.copied) == (3, 3 * 800, 2 * 400)
