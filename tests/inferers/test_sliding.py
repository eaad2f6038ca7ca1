import monai.inferers
import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from monai_ext import inferers
from monai_ext.inferers import slabs
from monai_ext.inferers.windows import Windows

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


def placed(x, *args):
    """It depends on the place within the window, so that the weights matter."""
    return torch.cat([x.cumsum(-1), x.cumsum(2).sin(), -x], 1)


FORMS = [
    placed,
    lambda x, *a: [placed(x)],
    lambda x, *a: (placed(x), x + 1),
    lambda x, *a: {"b": x + 1, "a": placed(x)},
]


@pytest.mark.parametrize("seed", range(40))
def test_every_bit_is_monais(seed):
    random = np.random.default_rng(seed)
    rank = 2 + seed % 2
    images = torch.from_numpy(random.normal(size=(1 + seed % 3, 2, *random.integers(1, 20, rank))).astype("f"))
    images = MetaTensor(images, meta={"name": "a"}) if seed % 4 == 0 else images
    arguments = (images, random.choice([-1, 1, 4, 9], rank).tolist(), int(random.integers(1, 4)), FORMS[seed // 2 % 4])
    options = {
        "overlap": random.choice([0, 0.25, 0.5, 0.9], rank).tolist(),
        "mode": str(random.choice(["constant", "gaussian"])),
        "padding_mode": ["constant", "replicate"][seed % 5 == 0],
        "cval": float(seed % 5),
        "with_coord": seed % 7 == 0,
        "progress": seed == 1,
    }
    expected = monai.inferers.sliding_window_inference(*arguments, **options)
    found = inferers.sliding_window_inference(*arguments, **options)
    assert type(found) is type(expected)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    if isinstance(expected, MetaTensor):
        assert found.meta["name"] == "a"


@pytest.mark.parametrize("options", [{}, {"buffer_steps": 1}, {"process_fn": lambda out, _, weights: (out, weights)}])
@pytest.mark.parametrize("padding", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (20, 12, 2), (3, 17, 7)])
def test_a_scan_smaller_than_the_window_keeps_its_voxels(shape, padding, options):
    images = IMAGES.reshape(-1)[: np.prod(shape)].reshape(1, 1, *shape)
    found = inferers.sliding_window_inference(images, 8, 2, lambda x: x + 1, 0.5, "gaussian", 0.125, padding, **options)
    torch.testing.assert_close(found, images + 1)


def test_a_wide_reflection_is_numpys():
    seen = []
    inferers.sliding_window_inference(
        IMAGES[:1, :, :8, :8, :2], 8, 1, lambda x: seen.append(x) or x, padding_mode="reflect"
    )
    assert np.array_equal(seen[0], np.pad(IMAGES[:1, :, :8, :8, :2], [(0, 0)] * 4 + [(3, 3)], "reflect"))


def test_integers_are_blended_as_floats_and_the_input_is_left_alone():
    images = (IMAGES * 100).short()
    torch.testing.assert_close(inferers.SlidingWindowInferer(8, mode="gaussian")(images, lambda x: x / 2), images / 2)
    images = IMAGES.clone()
    inferers.SlidingWindowInferer(8, mode="gaussian")(images, lambda x: x)
    assert torch.equal(images, IMAGES)


def test_gradients_flow_and_no_window_runs_twice():
    network, calls = torch.nn.Conv3d(1, 2, 3, padding=1), []
    network.register_forward_hook(lambda *_: calls.append(1))
    grads = []
    for library in (monai.inferers, inferers):
        network.zero_grad()
        library.SlidingWindowInferer((8, 8, 12), 2)(IMAGES, network).square().sum().backward()
        grads.append((network.weight.grad.clone(), len(calls)))
        calls.clear()
    torch.testing.assert_close(*grads)


@pytest.mark.parametrize("shape", [(8, 8, 8), (1, 1, 8, 8, 8), (8, 1, 1)])
def test_a_weight_map_of_ones_own(shape):
    weights = 1 + torch.rand(shape, generator=torch.Generator().manual_seed(1))
    results = [
        lib.sliding_window_inference(IMAGES, 8, 2, placed, roi_weight_map=weights) for lib in (inferers, monai.inferers)
    ]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("most", [2**30, 4000])
@pytest.mark.parametrize("seed", range(12))
def test_slabs_add_up_to_monais_result(seed, most, monkeypatch):
    monkeypatch.setattr(slabs, "MOST_BYTES", most)
    random = np.random.default_rng(seed)
    image = torch.from_numpy(random.normal(size=(1, 1, *random.integers(3, 30, 3))).astype("f"))
    size, overlap = random.integers(4, 9, 3).tolist(), [0, 0.25, 0.6][seed % 3]
    expected = monai.inferers.sliding_window_inference(image, size, 1, placed, overlap, "gaussian")[0].numpy()
    windows = Windows.over(image.shape[2:], size, overlap)
    found, weights = np.full((3, *windows.shape), np.nan), windows.weights("gaussian", 0.125)
    padded = windows.padded(image, "constant", 0)
    for sums, total, corner in slabs.Sweep(windows, 3).slabs(padded, weights, lambda x, _: placed(x).numpy(), 2):
        start = np.add(corner, [before for before, _ in windows.margins])
        found[(slice(None), *map(slice, start, start + total.shape))] = sums / total
    np.testing.assert_allclose(windows.unpadded(torch.from_numpy(found)[None])[0], expected, atol=1e-5)


def test_a_sweep_holds_no_more_than_its_limit_however_many_classes():
    windows = Windows.over((333, 333, 640), 96, 0.5)
    assert [slabs.Sweep(windows, classes).bytes <= slabs.MOST_BYTES for classes in (2, 100, 140)] == [True] * 3
