"""With MONAI's datasets, loaders, threads and inversion."""

import logging
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import monai.data
import monai.transforms
import numpy as np
import pytest
import torch
from monai.data import MetaTensor

import monai_ext.transforms as t
from tests.transforms.cases import KEYS, MODES, assert_same_voxels, noisy_sample, quiet, ramp, scan
from tests.versions import unless_older_monai

pytestmark = quiet


def augmentation(library):
    steps = [
        library.RandAffined(KEYS, prob=1, rotate_range=1, mode=MODES),
        library.RandShiftIntensityd("image", 1, prob=1),
    ]
    return library.Compose(steps).set_random_state(0)


def epochs(loader_class, transform, count=2):
    torch.manual_seed(0)
    loader = loader_class(monai.data.Dataset([noisy_sample(2)] * 6, transform), num_workers=2)
    return [round(float(batch["image"].sum()), 2) for _ in range(count) for batch in loader]


@pytest.mark.parametrize(
    "build",
    [
        lambda: augmentation(t),
        lambda: t.Compose([t.RandShiftIntensityd("image", 1, prob=1)]).set_random_state(0),
        lambda: monai.transforms.Compose([t.RandRotated(KEYS, 1, prob=1)]).set_random_state(0),
    ],
)
def test_torchs_loader_gives_distinct_repeatable_draws(build):
    draws = epochs(torch.utils.data.DataLoader, build())
    assert len(set(draws)) == 12
    assert draws == epochs(torch.utils.data.DataLoader, build())


def test_monais_loader_keeps_monais_draws():
    expected = epochs(monai.data.DataLoader, augmentation(monai.transforms))
    assert epochs(monai.data.DataLoader, augmentation(t)) == pytest.approx(expected, abs=0.02)


def test_threading_gives_distinct_repeatable_draws():
    def draws():
        pipeline = t.Compose([augmentation(t), t.RandScaleIntensityd("label", 1, prob=1)]).set_random_state(0)
        results = [pipeline(noisy_sample(2), threading=True) for _ in range(12)]
        return [float(result["image"].sum()) for result in results] + [float(r["label"].max()) for r in results]

    assert len(set(draws())) == 24
    assert draws() == draws()


@pytest.mark.parametrize(
    "transform",
    [
        t.RandRotated(KEYS, 1, 1, 1, prob=0.8),
        t.RandAffined(KEYS, prob=0.8, rotate_range=1),
        t.Rand3DElasticd(KEYS, (1, 2), (3, 5), prob=0.8),
        t.RandSpatialCropd(KEYS, 5),
        t.RandWarpd(KEYS, rotate_range=1, deform_range=(2, 4)),
    ],
)
def test_one_transform_shared_by_threads_keeps_keys_together(transform):
    sample = dict.fromkeys(KEYS, ramp((12, 12, 12)) + 0.5)  # No label map, so both keys get one mode.
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(transform, [sample] * 100))
    assert all(torch.equal(result["image"], result["label"]) for result in results)
    assert len({result["image"].numpy().tobytes() for result in results}) > 50


def preprocessing(library, **settings):
    steps = [
        library.Orientationd(KEYS, "RAS"),
        library.Spacingd(KEYS, 0.8313, mode=MODES),
        library.CropForegroundd(KEYS, "label"),
        library.Transposed(KEYS, (0, 1, 2, 3)),
        library.OneOf([library.RandFlipd(KEYS, prob=1), library.RandRotate90d(KEYS, prob=1)]),
    ]
    return library.Compose(steps, **settings).set_random_state(1)


def invert(pipeline, sample, prediction):
    return t.Invertd("pred", pipeline, orig_keys="image")(sample | {"pred": prediction})["pred"]


@pytest.mark.filterwarnings("error:'lazy' is set")
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("wrap", [MetaTensor, torch.as_tensor, np.asarray])
def test_invertd_matches_monais(wrap, lazy):
    mine, reference = preprocessing(t, lazy=lazy), preprocessing(monai.transforms)
    sample, expected = mine(noisy_sample(3)), reference(noisy_sample(3))
    result = invert(mine, sample, wrap(sample["label"].as_tensor()))
    assert torch.equal(result, reference.inverse(expected)["label"])
    np.testing.assert_allclose(result.affine, noisy_sample(3)["image"].affine, atol=1e-9)
    assert len(sample["image"].applied_operations) == 6


def test_invertd_after_spawned_workers():
    pipeline, source = preprocessing(t), noisy_sample(3)
    dataset = monai.data.Dataset([source], pipeline)
    (batch,) = monai.data.DataLoader(dataset, num_workers=1, multiprocessing_context="spawn")
    (sample,) = monai.data.decollate_batch(batch)
    result = invert(pipeline, sample, sample["label"].as_tensor())
    assert (result == source["label"]).float().mean() > 0.95
    np.testing.assert_allclose(result.affine, source["label"].affine, atol=1e-9)


@pytest.mark.parametrize("filled_by", [t, monai.transforms])
@unless_older_monai("cannot read its own cache of MetaTensors")
def test_a_persistent_cache_opens_and_inverts(tmp_path, filled_by):
    def dataset(library):
        return monai.data.PersistentDataset(
            [{"name": 1}],
            library.Compose([load, *preprocessing(library).transforms[:3]]),
            tmp_path,
            track_meta=True,
            weights_only=False,
        )

    loads = []

    class Load(monai.transforms.Transform):
        def __call__(self, data):
            loads.append(data)
            return noisy_sample(3)

    load = Load()
    first, reopened = dataset(filled_by)[0], dataset(t)
    assert_same_voxels(reopened[0], first)
    assert len(loads) == 1
    assert reopened.transform.inverse(reopened[0])["label"].shape == noisy_sample(3)["label"].shape


def test_cache_dataset_caches_the_fixed_steps_and_is_never_changed():
    datasets = [
        monai.data.CacheDataset(
            [noisy_sample(3)] * 2, preprocessing(library), copy_cache=library is not t, progress=False
        )
        for library in (t, monai.transforms)
    ]
    for index in (0, 1, 0, 0):
        assert_same_voxels(datasets[0][index], datasets[1][index])
    assert len(datasets[0]._cache[0]["image"].applied_operations) == 4


def test_thread_workers():
    dataset = monai.data.Dataset([noisy_sample(3)] * 8, augmentation(t))
    loader = monai.data.ThreadDataLoader(dataset, num_workers=2, use_thread_workers=True)
    assert len({float(batch["image"].sum()) for batch in loader}) == 8


def test_test_time_augmentation():
    source = ramp((20, 20, 20))
    pipeline = t.Compose([t.RandAffined("image", prob=1, rotate_range=0.3), t.RandFlipd("image", 0.5)])
    tta = monai.data.TestTimeAugmentation(pipeline, 2, orig_key="image", nearest_interp=False, progress=False)
    _, mean, _, _ = tta({"image": source}, num_examples=4)
    np.testing.assert_allclose(mean[:, 6:14, 6:14, 6:14], source[:, 6:14, 6:14, 6:14], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("OneOf", {"weights": (1, 2, 3)}), ("SomeOf", {"num_transforms": (1, 3)}), ("RandomOrder", {})],
)
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.filterwarnings("ignore:'lazy' is set")
def test_random_choices_match_monais(name, settings, lazy):
    def build(library, lazy):
        steps = [library.RandAxisFlipd(KEYS, 1), library.Rotate90d(KEYS), library.BorderPadd(KEYS, (1, 2, 0))]
        return getattr(library, name)(steps, lazy=lazy, **settings).set_random_state(2)

    mine, reference = build(t, lazy), build(monai.transforms, False)
    for _ in range(6):
        result = mine(noisy_sample(3))
        assert_same_voxels(result, reference(noisy_sample(3)))
        assert_same_voxels(mine.inverse(result), noisy_sample(3))


def test_flatten_and_len_leave_the_draws_alone():
    pipeline, untouched = (
        t.Compose([augmentation(t), augmentation(monai.transforms)]).set_random_state(3) for _ in "ab"
    )
    assert len(pipeline) == 4
    assert type(pipeline.flatten()) is t.Compose
    assert_same_voxels(pipeline(noisy_sample(3)), untouched(noisy_sample(3)))
    assert t.OneOf([t.OneOf([abs, abs], (1, 3)), abs]).flatten().weights == (0.125, 0.375, 0.5)
    with pytest.raises(ValueError, match="start=3 and end=None"):
        pipeline(noisy_sample(3), start=3)


@pytest.mark.parametrize(
    "transform",
    [
        t.Rand3DElasticd("image", (2, 3), (5, 9), prob=0, mode="nearest"),
        t.RandAffined("image", prob=0),
        t.RandRotated("image", prob=0),
        t.RandZoomd("image", prob=0),
        t.RandGridDistortiond("image", prob=0),
    ],
)
def test_a_skip_does_not_resample_and_gives_monais_type(transform):
    image = torch.zeros(1, 6, 6, 6)
    image[0, 3, 3, 3] = torch.inf
    result = transform({"image": image})["image"]
    assert isinstance(result, MetaTensor)
    assert result.data_ptr() == image.data_ptr()
    assert transform({"image": np.ones((1, 6, 6, 6), np.int16)})["image"].dtype == torch.float32


CUBIC = scan(torch.randint(0, 3, (1, 8, 8, 8)), np.eye(4))


@pytest.mark.parametrize(
    ("transform", "value", "message"),
    [
        (t.Rotated("label", 0.3, mode="bilinear"), CUBIC.float(), "blends the classes of 'label'.*mode='nearest'"),
        (t.Spacingd("y", 0.7, mode="bilinear"), CUBIC, "blends the classes of 'y'"),
        (t.Spacingd("label", 0.7), CUBIC, None),
        (t.Resized("seg", (5, 5, 5), mode="nearest"), CUBIC, "shifts 'seg'.*'nearest-exact'"),
        (t.Zoomd("mask", 1.3, mode="nearest"), CUBIC, "shifts 'mask'"),
        (t.Rotated("image", 0.3), scan(CUBIC.as_tensor(), np.diag([1, 1, 3, 1])), "rotates in voxels.*RandWarpd"),
        (t.Rotated("image", (0, 0, 0.3)), scan(CUBIC.as_tensor(), np.diag([1, 1, 3, 1])), None),
        (t.Rotated("ct", 0.3), torch.randint(-1000, 1000, (1, 8, 8, 8)), None),
    ],
)
def test_monais_poorer_numbers_come_with_one_warning(transform, value, message):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            transform({transform.keys[0]: value})
    assert len(caught) == (message is not None)
    assert message is None or re.search(message, str(caught[0].message))


def test_log_stats_writes_monais_lines(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("steps"), "handlers", [caplog.handler])

    def lines(library):
        steps = [library.Flipd(KEYS), library.Spacingd(KEYS, 1.2), library.Identityd(KEYS), library.Rotate90d("image")]
        caplog.clear()
        with caplog.at_level(logging.INFO, "steps"):
            library.Compose(steps, lazy=True, log_stats="steps")(noisy_sample(3))
        return caplog.messages

    assert "Pending transforms applied: key: 'label', applied_operations: 2" in lines(t)
    assert lines(t) == lines(monai.transforms)


def test_a_patch_whose_crop_was_undone_by_hand_still_inverts():
    pipeline = t.Compose([t.Flipd(KEYS), t.RandSpatialCropSamplesd(KEYS, -1, 1)])
    (patch,) = pipeline(noisy_sample(3))
    for key in KEYS:
        patch[key].applied_operations.pop()
    assert_same_voxels(pipeline.inverse(patch), noisy_sample(3))


def test_the_history_has_the_drawn_matrix_where_monais_has():
    mine, reference = (augmentation(library)(noisy_sample(3))["image"] for library in (t, monai.transforms))
    matrices = (image.applied_operations[0]["extra_info"]["extra_info"]["affine"] for image in (mine, reference))
    np.testing.assert_allclose(*matrices, atol=1e-6)
