import io

import numpy as np
import pytest
from PIL import Image, ImageSequence

from monai_ext.visualize.encode.gif import animation
from monai_ext.visualize.inputs.classes import has_background, is_label_map
from monai_ext.visualize.inputs.window import contrast_range, grey_levels, rgb_levels, robust_range
from monai_ext.visualize.render.palette import PALETTE, palette_indices


@pytest.mark.parametrize("seed", range(10))
def test_outliers_leave_the_range_alone_however_sparse_the_image(seed):
    random = np.random.default_rng(seed)
    values = np.zeros(100_000, [np.float32, np.int32][seed % 2])
    count = [100_000, 2000, 50, 30_000, 500][seed % 5]
    values[:count] = random.uniform(100, 900, count)
    expected = (values.min(), values.max())
    assert robust_range(values) == expected
    assert robust_range(random.permutation(np.append(values, [10**8, -(10**8)]))) == expected


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.float16, np.float32])
def test_the_whole_range_of_a_type_does_not_overflow(dtype):
    info = np.finfo(dtype) if np.issubdtype(dtype, np.floating) else np.iinfo(dtype)
    assert grey_levels(np.array([info.min, info.max] * 4, dtype)).tolist() == [0, 255] * 4


def test_images_with_next_to_nothing_in_them():
    assert grey_levels(np.full(2, np.nan)).tolist() == [0, 0]
    assert grey_levels(np.array([-3, -3, np.nan])).tolist() == [255, 255, 0]
    assert grey_levels(np.array([0, 0, 0, 7])).tolist() == [0, 0, 0, 255]


def test_colours_are_kept_where_they_can_be_shown():
    assert rgb_levels(np.array([10, 20], np.uint8)).tolist() == [10, 20]
    assert rgb_levels(np.array([0.2, 0.4])).tolist() == [51, 102]
    assert rgb_levels(np.array([0, 1], np.uint8)).tolist() == [0, 255]
    assert rgb_levels(np.array([-2.0, 2.0])).tolist() == [0, 255]


def test_only_the_background_is_black_and_no_colour_repeats():
    assert len(np.unique(PALETTE, axis=0)) == 256
    assert PALETTE[1:].max(axis=1).min() > 150
    assert palette_indices(np.array([0, np.nan, 1, 255, 256, 510, -1])).tolist() == [0, 0, 1, 255, 1, 255, 254]


def test_many_classes_are_told_from_whole_numbered_intensities():
    noise = np.random.default_rng(0).integers(0, 200, (16, 16))
    assert not is_label_map(noise)
    assert is_label_map(np.kron(noise, np.ones((4, 4))))
    assert not is_label_map(np.full((4, 4), 0.5))


def test_a_padded_one_hot_mask_still_has_its_background():
    classes = np.pad(np.ones((2, 2), int), 3)
    one_hot = np.pad(np.stack([classes == 0, classes == 1]), ((0, 0), (2, 2), (2, 2))).astype(float)
    assert has_background(one_hot)
    assert not has_background(one_hot[[1, 1]])


@pytest.mark.parametrize("palette", [None, PALETTE])
def test_an_animation_loops_and_keeps_every_frame_exactly(palette):
    frames = np.random.default_rng(0).integers(0, 256, (4, 20, 30), dtype=np.uint8)
    frames[:2] = 0
    gif = Image.open(io.BytesIO(animation(frames, palette)))
    assert gif.info["loop"] == 0
    decoded = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    np.testing.assert_array_equal(decoded, np.stack([frames] * 3, -1) if palette is None else palette[frames])


def test_a_ct_scanners_padding_and_ringing_around_a_mask_stay_out_of_the_window():
    tissue = np.random.default_rng(0).uniform(0, 500, 3000)
    assert contrast_range(np.concatenate([tissue, [-1000] * 2000, [-3024] * 2000]))[0] == -1024
    assert contrast_range(np.concatenate([tissue, [0] * 3000, [-40] * 200]))[0] == 0
