import inspect

import monai.visualize
import numpy as np
import pytest
from torch.utils.tensorboard import SummaryWriter

import monai_ext.visualize
from tests.handlers.support import pictures, written


def plot(module, folder, data, **options):
    with SummaryWriter(folder) as writer:
        module.plot_2d_or_3d_image(data, 7, writer, **options)
    return pictures(folder)


@pytest.mark.parametrize("seed", range(10))
def test_random_settings_give_monais_tags_and_pixels(tmp_path, seed):
    random = np.random.default_rng(seed)
    data = random.random((2, *[(9, 8), (3, 9, 8), (1, 7, 8, 9), (3, 7, 8, 9), (2, 2, 7, 8, 9)][seed % 5]), np.float32)
    options = {
        "index": seed % 2,
        "max_channels": 3 - seed // 5,
        "frame_dim": int(random.choice([-3, -2, -1, 2, 4])),
        "tag": "a",
    }
    expected = plot(monai.visualize, tmp_path / "monai", data, **options)
    ours = plot(monai_ext.visualize, tmp_path / "ours", data, **options)
    assert written(tmp_path / "ours") == written(tmp_path / "monai") != []
    for tag, pixels in expected.items():
        assert np.abs(ours[tag].astype(int) - pixels).max() <= 1


def test_a_nan_and_a_one_hot_mask_are_readable(tmp_path):
    image = np.array([[[np.nan, 0.5], [1.5, 2.5]]])
    assert plot(monai_ext.visualize, tmp_path / "a", image)["output_HW"][0, ..., 0].tolist() == [[0, 0], [127, 255]]
    one_hot = np.array([[[[1, 0]], [[0, 1]]]])
    assert plot(monai_ext.visualize, tmp_path / "b", one_hot)["output_HW_0"][0, 0].tolist() == [
        [0, 0, 0],
        [230, 159, 0],
    ]


def test_the_arguments_and_every_other_name_are_monais():
    ours, theirs = (
        inspect.signature(module.plot_2d_or_3d_image).parameters for module in (monai_ext.visualize, monai.visualize)
    )
    assert [(p.name, p.default) for p in ours.values()] == [(p.name, p.default) for p in theirs.values()]
    assert monai_ext.visualize.GradCAM is monai.visualize.GradCAM
    with pytest.raises(AttributeError, match="has the name 'Overlays'"):
        _ = monai_ext.visualize.Overlays
