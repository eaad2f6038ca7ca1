"""The pad modes that work their margins out from the voxels, against ``np.pad`` and MONAI."""

import monai.transforms
import numpy as np
import pytest
import torch
from monai.data import MetaTensor

import monai_ext.transforms as t
from tests.transforms.cases import OBLIQUE

MODES = ["minimum", "maximum", "mean", "median", "symmetric", "wrap", "linear_ramp"]


def noisy(random, rank, dtype):
    values = random.normal(60, 20, (random.integers(1, 3), *random.integers(2, 9, rank))).clip(0).astype(dtype)
    order = [0, *random.permutation(rank) + 1]
    return MetaTensor(torch.from_numpy(values).permute(order), affine=OBLIQUE)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int16", "float64"])
def test_any_width_is_numpys(mode, dtype):
    random = np.random.default_rng(0)
    for rank in (2, 3) * 4:
        image, widths = noisy(random, rank, dtype), random.integers(0, 12, (rank, 2))
        pad = t.BorderPad(widths.ravel().tolist(), mode=mode)
        found = pad(image)
        assert found.dtype == image.dtype
        np.testing.assert_allclose(found, np.pad(image.numpy(), [(0, 0), *widths], mode), rtol=1e-6)
        assert pad.inverse(found).equal(image)


@pytest.mark.parametrize("mode", [*MODES, "circular"])
@pytest.mark.parametrize("lazy", [False, True])
def test_with_a_crop_and_between_other_steps_it_is_monais_eager_result(mode, lazy):
    image = torch.zeros(1, 12, 11, 10)
    image[:, 1:10, 2:, :6] = torch.randint(1, 200, (1, 9, 9, 6), generator=torch.Generator().manual_seed(0))

    def result(library, lazy):
        steps = [
            library.Flipd("image", 0),
            library.CropForegroundd("image", "image", margin=2, mode=mode, allow_smaller=False),
            library.ResizeWithPadOrCropd("image", (8, 16, 13), mode=mode),
            library.Rotate90d("image"),
        ]
        return library.Compose(steps, lazy=lazy)({"image": MetaTensor(image, affine=OBLIQUE)})["image"]

    found, expected = result(t, lazy), result(monai.transforms, False)
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    np.testing.assert_allclose(found.affine, expected.affine, atol=1e-9)


def test_the_mean_of_a_mask_that_is_stored_in_bytes_is_no_whole_number():
    steps = t.Compose([t.CastToType(torch.float32), t.BorderPad(1, mode="mean")])
    assert steps(torch.eye(2, dtype=torch.uint8)[None])[0, 0].tolist() == [0.5] * 4


def test_numpys_own_options_are_obeyed():
    image = torch.arange(12.0).reshape(1, 3, 4)
    expected = np.pad(image, [(0, 0), (2, 2), (2, 2)], "maximum", stat_length=2)
    np.testing.assert_array_equal(t.BorderPad(2, mode="maximum", stat_length=2)(image), expected)
