"""Corner cases in which we give MONAI's result, or the one that docs/reference/differences.md states."""

import pickle

import monai.transforms as mt
import numpy as np
import pytest
import torch
from monai.data import MetaTensor

import monai_ext.transforms as ours
from tests.transforms import cases
from tests.transforms.cases import assert_affine_is_true, promised_indices, quiet, ramp, seeded
from tests.versions import unless_older_monai

pytestmark = quiet
UPRIGHT = np.diag([1, 1.5, 2, 1])


@pytest.mark.parametrize("pixdim", [(0.7, 1.1, 1.3), (1.5, 0.75, 3), (0.5, 2.25, 1)])
def test_spline_order_0_breaks_ties_as_monai_does(pixdim):
    source = ramp((9, 8, 7), UPRIGHT)
    assert ours.Spacing(pixdim, mode=0)(source).equal(mt.Spacing(pixdim, mode=0)(source))


@unless_older_monai("runs these calls itself")
def test_a_spline_with_aligned_corners_lies_where_its_affine_says():
    source = ramp((12, 11, 10))
    assert_affine_is_true(ours.Spacing(0.7, mode=1, align_corners=True)(source), source)
    with pytest.raises(AssertionError):
        assert_affine_is_true(mt.Spacing(0.7, mode=1, align_corners=True)(source), source)


def test_a_rotation_of_order_0_blends_nothing():
    sample = {"image": ramp((9, 8, 7), np.eye(4))}
    results = [module.Rotated("image", (0.3, 0.1, 0), mode=0)(sample)["image"] for module in (ours, mt)]
    assert [each.equal(each.round()) for each in results] == [True, False]


@pytest.mark.parametrize("shift", [0.3, 0.7])
def test_an_axis_of_one_voxel_moves_as_far_as_it_is_told(shift):
    ones = torch.ones(1, 4, 4, 1)
    moved = ours.Affine(translate_params=(0, 0, shift), padding_mode="zeros", image_only=True)(ones)
    torch.testing.assert_close(moved.as_tensor(), ones * (1 - shift))


def test_spacing_after_an_elastic_step_knows_of_its_scaling():
    source = ramp((20, 20, 20), UPRIGHT)
    steps = [ours.Rand3DElastic((2, 3), (0, 0), 1, scale_range=[(0.3, 0.4)] * 3), ours.Spacing(1.1)]
    result = seeded(ours.Compose(steps))(source)
    middle = (slice(None), *(slice(size // 2 - 2, size // 2 + 2) for size in result.shape[1:]))
    np.testing.assert_allclose(result[middle], promised_indices(result, source)[middle], atol=1e-3)


@pytest.mark.parametrize(
    "box", [{"roi_start": (20, 0, 0), "roi_end": (30, 4, 4)}, {"roi_center": (20, 0, 9), "roi_size": 4}]
)
def test_a_crop_outside_the_image_is_monais(box):
    result, expected = (m.Compose([m.SpatialCrop(**box), m.SpatialPad(5)])(ramp((9, 8, 7))) for m in (ours, mt))
    assert result.equal(expected)
    np.testing.assert_allclose(result.affine, expected.affine)


@pytest.mark.parametrize("shape", [(3, 4, 2), (5, 1, 3)])
def test_a_reflection_wider_than_the_image_is_numpys(shape):
    source = ramp(shape)
    expected = np.pad(source.numpy(), [(0, 0), *[(11, 11)] * 3], "reflect")
    np.testing.assert_array_equal(ours.BorderPad(11, mode="reflect")(source), expected)


def noted(record, name):
    """The first value of this name, however deep MONAI has nested it."""
    if not isinstance(record, dict):
        return None
    found = (record[name],) if name in record else (noted(value, name) for value in record.values())
    return next((value for value in found if value is not None), None)


@pytest.mark.parametrize(
    ("rank", "name", "arguments"), [call for call in cases.CALLS if "Crop" in call.values[1] or "Pad" in call.values[1]]
)
def test_the_history_says_what_was_cropped_and_padded(rank, name, arguments):
    results = (cases.each(make(name, arguments)(cases.full_sample(rank))) for make in (cases.ours, cases.theirs))
    for mine, theirs in zip(*results, strict=True):
        for key in ("cropped", "padded"):
            if (expected := noted(theirs["image"].applied_operations[-1], key)) is not None:
                np.testing.assert_array_equal(noted(mine["image"].applied_operations[-1], key), expected)


def test_a_cached_grid_is_built_when_it_is_read():
    arguments = {"spatial_size": (40, 40, 40), "cache_grid": True}
    for step in (ours.RandAffine(**arguments), ours.RandAffined("image", **arguments).rand_affine):
        assert len(stored := pickle.dumps(step)) < 40**3
        assert pickle.loads(stored)._cached_grid.equal(mt.RandAffine(**arguments)._cached_grid)
    with pytest.warns(UserWarning, match="cache_grid"):
        assert ours.RandAffine(spatial_size=(4, -1), cache_grid=True)._cached_grid is None


@pytest.mark.parametrize("resolve", [ours.apply_pending, mt.apply_pending])
def test_a_lazy_resampling_of_a_series_waits_and_keeps_its_mode(resolve):
    series = MetaTensor(torch.arange(6 * 7 * 8 * 3.0).reshape(1, 6, 7, 8, 3))
    expected, shape = mt.Spacing(1.3, mode="nearest")(series), (5, 6, 6)
    for waiting in (
        ours.Spacing(1.3, mode="nearest", lazy=True)(series),
        ours.Spacingd("image", 1.3, mode="nearest")({"image": series}, lazy=True)["image"],
    ):
        assert tuple(waiting.peek_pending_shape()) == shape == expected.shape[1:4]
        assert resolve(waiting)[0].equal(expected)


def test_another_lazy_step_on_a_series_runs_at_once():
    series = MetaTensor(torch.rand(1, 6, 7, 8, 3))
    result = ours.Flip(0, lazy=True)(series)
    assert (result.pending_operations, result.equal(series.flip(1))) == ([], True)


def test_an_empty_lazy_crop_is_empty():
    box = {"roi_start": (2, 2), "roi_end": (2, 4)}
    waiting = ours.SpatialCrop(**box, lazy=True)(torch.ones(1, 5, 5))
    assert ours.apply_pending(waiting)[0].shape == mt.SpatialCrop(**box)(torch.ones(1, 5, 5)).shape == (1, 0, 2)


@pytest.mark.parametrize(("name", "arguments"), [("Zoom", {"zoom": 1.3}), ("Affine", {"rotate_params": np.pi / 2})])
def test_overrides_that_repeat_a_lone_steps_settings_change_no_bit(name, arguments):
    step, source = getattr(ours, name)(**arguments, mode="bilinear"), MetaTensor(torch.rand(1, 40, 31))
    eager, waiting = (result[0] if name == "Affine" else result for result in (step(source), step(source, lazy=True)))
    assert ours.apply_pending(waiting, overrides={"mode": "bilinear"})[0].equal(eager)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "nearest-exact"])
@pytest.mark.parametrize(("name", "size"), [("Zoom", 1.3), ("Resize", (391, 23))])
def test_resizing_places_its_samples_in_the_dtype_that_was_given(name, size, mode):
    source = torch.rand(1, 300, 46, generator=torch.Generator().manual_seed(0))
    mine, theirs = (getattr(module, name)(size, mode=mode, dtype=torch.float64)(source) for module in (ours, mt))
    np.testing.assert_allclose(mine, theirs, rtol=0, atol=5e-7)


def test_a_whole_voxel_shift_inverts_exactly_by_nearest():
    label = MetaTensor(torch.randint(0, 4, (1, 12, 12, 12), generator=torch.Generator().manual_seed(0)).float())
    move = ours.Compose([ours.Affined("label", translate_params=(2, 0, 0), mode="nearest")])
    back = ours.Invertd("label", move, nearest_interp=True)(move({"label": label}))["label"]
    assert back[:, 2:].equal(label[:, 2:])
