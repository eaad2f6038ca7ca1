import monai.inferers
import pytest
import torch

from monai_ext import inferers

IMAGES = torch.rand(2, 1, 20, 12, 8, generator=torch.Generator().manual_seed(0))
NETWORKS = {
    "one": lambda x: x + 1,
    "pair": lambda x: (x, torch.cat([x, -x], 1)),
    "dict": lambda x: {"b": x, "a": -x},
    "coarse": lambda x: x[..., ::2, ::2],
}


@pytest.mark.parametrize("steps", [None, 1, 2])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_buffer_changes_no_output(name, steps):
    network = NETWORKS[name]
    expected = monai.inferers.sliding_window_inference(IMAGES, 8, 3, network, 0.5)
    results = [
        inferers.sliding_window_inference(IMAGES, 8, 3, network, 0.5, buffer_steps=steps),
        inferers.SlidingWindowInferer(8, 3, 0.5, buffer_steps=steps)(IMAGES, network),
        inferers.SlidingWindowInferer(8, 3, 0.5)(IMAGES, network, buffer_steps=steps),
        inferers.SlidingWindowInfererAdapt(8, 3, 0.5, buffer_steps=steps)(IMAGES, network),
        inferers.SliceInferer(0, (8, 8), 3, 0.5, buffer_steps=steps)(IMAGES, network),
    ]
    for result in results:
        torch.testing.assert_close(result, expected)


def test_further_arguments_reach_the_network():
    result = inferers.sliding_window_inference(IMAGES, 8, 1, lambda x, shift: x + shift, buffer_steps=1, shift=2)
    torch.testing.assert_close(result, IMAGES + 2)
