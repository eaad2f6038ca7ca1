"""Runs of pending operations."""

import collections
import contextlib

import monai.transforms
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai_ext.transforms.lazy import functional
from scipy import ndimage

import monai_ext.transforms as t
from monai_ext.transforms._resampling import resolve
from monai_ext.transforms.compose import execute_compose
from tests.transforms.cases import (
    KEYS,
    MODES,
    assert_affine_is_true,
    assert_same_voxels,
    noisy_sample,
    promised_indices,
    quiet,
    ramp,
)
from tests.versions import unless_older_monai

pytestmark = quiet


def chain(library, **settings):
    steps = [
        library.Orientationd(KEYS, "RAS"),
        library.Spacingd(KEYS, (0.83, 0.91, 1.19), mode=MODES),
        library.RandFlipd(KEYS, prob=0.5, spatial_axis=0),
        library.RandRotated(KEYS, 0.3, 0.3, 0.3, prob=1, mode=MODES),
        library.RandZoomd(KEYS, prob=0.7, mode=("trilinear", "nearest")),
        library.RandSpatialCropd(KEYS, (12, 11, 10)),
    ]
    return steps if not settings else library.Compose(steps, **settings).set_random_state(4)


OVERRIDES = {key: {"mode": mode, "padding_mode": "zeros"} for key, mode in zip(KEYS, MODES, strict=True)}


@pytest.mark.parametrize("gradients", [False, True])
def test_a_chain_is_resampled_once(monkeypatch, gradients):
    calls, sample_route = [], resolve.sample_route
    monkeypatch.setattr(
        resolve, "sample_route", lambda *args, **more: calls.append(args) or sample_route(*args, **more)
    )
    sample, pipeline = noisy_sample(3), chain(t, lazy=True)
    source = sample["image"].numpy().copy()
    sample["image"].requires_grad_(gradients)
    for count in range(1, 6):
        result = pipeline(sample)["image"]
        assert len(calls) == 2 * count
        assert result.requires_grad == gradients
        points = promised_indices(result, sample["image"])
        expected = [ndimage.map_coordinates(channel, points, order=1, mode="nearest") for channel in source]
        np.testing.assert_allclose(result.detach(), expected, atol=1e-5)


def test_a_spline_chain_is_resampled_once():
    sample = noisy_sample(3)
    steps = [
        t.Spacingd("image", 0.9, mode=3, padding_mode="mirror"),
        t.Affined("image", 0.3, mode=3, padding_mode="mirror"),
    ]
    result = t.Compose(steps, lazy=True)(sample)["image"]
    expected = ndimage.map_coordinates(sample["image"][0], promised_indices(result, sample["image"]), mode="mirror")
    np.testing.assert_allclose(result[0], expected, atol=1e-5)


def test_overrides_give_monais_lazy_result():
    mine, reference = (chain(library, lazy=True, overrides=OVERRIDES) for library in (t, monai.transforms))
    for _ in range(4):
        assert_same_voxels(mine(noisy_sample(3)), reference(noisy_sample(3)))
    with pytest.raises(ValueError, match="unknown override 'mod'"):
        chain(t, lazy=True, overrides={"image": {"mod": "nearest"}})(noisy_sample(3))


@pytest.mark.parametrize(("steps", "compose"), [(t, monai.transforms), (monai.transforms, t)])
def test_our_classes_and_monais_mix(steps, compose):
    mixed, pure = compose.Compose(chain(steps), lazy=True).set_random_state(4), chain(t, lazy=True)
    for _ in range(4):
        result, expected = mixed(noisy_sample(3)), pure(noisy_sample(3))
        assert_same_voxels(result, expected)
        assert set(np.unique(result["label"])) == {0, 3, 7}
    with pytest.warns(UserWarning, match="lazy") if compose is monai.transforms else contextlib.nullcontext():
        restored = mixed.inverse(result)["label"]
    assert restored.shape == noisy_sample(3)["label"].shape
    assert np.allclose(restored.affine, noisy_sample(3)["label"].affine, atol=1e-4)


def test_a_lazy_skip_does_not_move():
    source = ramp((16, 16, 16))
    transform = t.RandAffined("image", (8, 8, 8), prob=0.2, translate_range=((2, 3),))
    pipeline = t.Compose([transform], lazy=True).set_random_state(0)
    moved = sum(not torch.equal(pipeline({"image": source})["image"], source[:, 4:12, 4:12, 4:12]) for _ in range(100))
    assert 10 <= moved <= 30


def whole_voxel_step(rng):
    size = tuple(rng.integers(5, 22, 3).tolist())
    padding = [{}, {"mode": "edge"}, {"value": 5}, {"mode": "constant", "constant_values": 9}][rng.integers(4)]
    return [
        t.Flipd(KEYS, int(rng.integers(3))),
        t.Rotate90d(KEYS, int(rng.integers(4)), tuple(rng.permutation(3)[:2].tolist())),
        t.CenterSpatialCropd(KEYS, size),
        t.RandSpatialCropd(KEYS, size),
        t.SpatialPadd(KEYS, size, **padding),
        t.ResizeWithPadOrCropd(KEYS, size, **padding),
        t.BorderPadd(KEYS, 2, mode="reflect"),
    ][rng.integers(7)]


def test_any_chain_of_whole_voxel_steps_equals_eager_and_keeps_its_dtype():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        steps = [whole_voxel_step(rng) for _ in range(rng.integers(2, 6))]
        lazy, eager = (t.Compose(steps, lazy=lazy).set_random_state(seed)(noisy_sample(3)) for lazy in (True, False))
        assert_same_voxels(lazy, eager)
        assert lazy["label"].dtype == torch.uint8


@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        [t.Rotated(KEYS, 0.5, mode=MODES), t.BorderPadd(KEYS, 3, value=2)],
        [t.Rotated(KEYS, 0.5, mode=MODES, padding_mode="zeros"), t.BorderPadd(KEYS, 3, mode="edge")],
        [t.BorderPadd(KEYS, 3, value=2), t.Affined(KEYS, (0.5, 0.2), mode=MODES, padding_mode="reflection")],
        [t.CenterSpatialCropd(KEYS, 9), t.BorderPadd(KEYS, 3), t.Rotated(KEYS, 0.5, mode=MODES)],
        [t.Flipd(KEYS, 0), t.Resized(KEYS, (7, 9, 8), mode=("area", "nearest")), t.BorderPadd(KEYS, 1)],
    ],
)
def test_each_step_keeps_its_own_padding(steps, gradients):
    sample = noisy_sample(3)
    expected = t.Compose(steps)(sample)
    sample["image"].requires_grad_(gradients)
    assert_same_voxels(t.Compose(steps, lazy=True)(sample), expected)


def test_a_crop_hides_nothing_from_a_later_rotation():
    source = ramp((30, 30, 30))
    result = t.Compose([t.CenterSpatialCropd("image", 10), t.Rotated("image", 0.7)], lazy=True)({"image": source})
    np.testing.assert_allclose(result["image"], promised_indices(result["image"], source), atol=1e-4)


def test_steps_that_need_voxels_get_them():
    steps = [
        t.Spacingd(KEYS, 0.9, mode=MODES),
        t.ScaleIntensityd("image"),
        t.Flipd(KEYS, 0),
        t.RandCropByPosNegLabeld(KEYS, "label", (6, 6, 6), num_samples=3),
        t.RandRotate90d(KEYS, prob=1),
        t.ApplyPendingd("image"),
    ]
    lazy, eager = (t.Compose(steps, lazy=lazy).set_random_state(1)(noisy_sample(3)) for lazy in (True, False))
    assert len(lazy) == 3
    assert_same_voxels(lazy, eager)


def test_apply_pending():
    source = ramp((12, 12, 12))
    waiting = t.Flipd("image", 0, lazy=True)(t.Rotated("image", 0.3, lazy=True)({"image": source}))["image"]
    result, operations = t.apply_pending(waiting)
    assert_affine_is_true(result, source)
    assert [len(operations), len(waiting.pending_operations), len(result.applied_operations)] == [2, 2, 2]
    np.testing.assert_allclose(monai.transforms.apply_pending(waiting.clone())[0], result, atol=1e-4)
    assert t.apply_pending(source) == (source, [])
    shifted, _ = t.apply_pending(MetaTensor(torch.arange(4.0).reshape(1, 2, 2)), [torch.eye(3)])
    assert shifted.flatten().tolist() == [0, 1, 2, 3]


FINISHERS = {
    "ApplyPending": lambda waiting: {key: t.ApplyPending()(waiting[key]) for key in KEYS},
    "ApplyPendingd": t.ApplyPendingd(KEYS),
    "all": lambda waiting: functional.apply_pending_transforms([collections.OrderedDict(waiting)], None)[0],
    "logged": lambda waiting: functional.apply_pending_transforms(waiting, KEYS, logger_name="lazy steps"),
    "in order": lambda waiting: functional.apply_pending_transforms_in_order(t.Identityd(KEYS), waiting),
    "apply_transform": lambda waiting: t.apply_transform(t.Identityd(KEYS), waiting),
    "execute_compose": lambda waiting: execute_compose(waiting, [t.Identityd(KEYS)], threading=True),
}


@pytest.mark.parametrize("finisher", FINISHERS)
def test_monais_helpers_finish_a_lazy_step_with_its_own_settings(finisher):
    arguments = KEYS, (7, 9, 5)
    modes = {"mode": ("area", "nearest")}
    result = FINISHERS[finisher](t.Resized(*arguments, **modes, lazy=True)(noisy_sample(3)))
    assert not result["label"].pending_operations
    assert_same_voxels(result, monai.transforms.Resized(*arguments, **modes)(noisy_sample(3)))


def test_monais_helpers_leave_pending_what_can_wait():
    flip = t.Flipd(KEYS, 0, lazy=True)
    waiting = t.apply_transform(flip, functional.apply_pending_transforms_in_order(flip, flip(noisy_sample(3))))
    result = t.ApplyPendingd("image")(waiting)
    assert [len(result[key].pending_operations) for key in KEYS] == [0, 2]
    assert result["image"].equal(noisy_sample(3)["image"])


def test_execute_compose_keeps_the_seeds():
    results = []
    for run in (execute_compose, monai.transforms.compose.execute_compose):
        steps = [t.RandSpatialCropd(KEYS, 3).set_random_state(4), t.Flipd(KEYS, 0)]
        results.append(run(noisy_sample(3), steps, lazy=True, end=1))
    assert_same_voxels(*results)


def test_an_eager_step_finishes_what_is_pending():
    source = ramp((12, 12, 12))
    result = t.Rotated("image", 0.3)(t.Flipd("image", 0, lazy=True)({"image": source}))["image"]
    assert not result.pending_operations
    assert_affine_is_true(result, source)


@pytest.mark.parametrize("lazy", [False, True])
@unless_older_monai("reads that variable on import")
def test_with_tracing_off_there_is_a_true_affine_and_no_history(monkeypatch, lazy):
    monkeypatch.setenv("MONAI_TRACE_TRANSFORM", "0")
    source = ramp((12, 12, 12))
    steps = [t.Rotated("image", 0.3), monai.transforms.Flipd("image", 0), t.Spacingd("image", 0.9)]
    result = t.Compose(steps, lazy=lazy)({"image": source})["image"]
    assert result.applied_operations == []
    matrix = np.linalg.solve(source.affine.numpy(), result.affine.numpy())
    np.testing.assert_allclose(result[:, 6, 6, 9], (matrix @ [6, 6, 9, 1])[:3], atol=1e-3)


def test_without_tracking_monais_compose_still_gets_images(untracked):
    result = monai.transforms.Compose([t.Flipd("image", 0)], lazy=True)({"image": torch.arange(2.0).reshape(1, 2, 1)})
    assert result["image"].flatten().tolist() == [1, 0]
