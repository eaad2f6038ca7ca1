"""A step that is not ours costs no copy of a cached scan, and still cannot change the cache."""

import gc
import os
import sys
import threading

import monai.data
import monai.transforms
import psutil
import pytest
import torch
from monai.data import MetaTensor
from monai.utils.profiling import WorkflowProfiler

import monai_ext.data
import monai_ext.transforms as t
from monai_ext.data import CacheDataset, DataLoader, Dataset, PersistentDataset
from tests.data.cases import KEYS, Tally, assert_same
from tests.data.test_in_memory import allocated, ct

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
SCAN_BYTES = 4 * 96**3


def note_the_peak(sample):
    return sample | {"peak": float(sample["image"][0, 0].max())}


def paint(sample):
    sample["image"][0, :48] += 1
    sample["label"][0, 0] = 9
    return sample


def chain(x, middle):
    steps = {
        "a function": [note_the_peak],
        "a function that writes": [paint],
        "Lambdad": [x.RandFlipd(KEYS, 0), x.Lambdad("label", lambda label: label)],
        "copies": [x.RandFlipd(KEYS, 0), x.CopyItemsd("image", names="spare"), x.DeleteItemsd("spare")],
        "ToTensord": [x.RandFlipd(KEYS, 0), x.ToTensord(KEYS)],
    }[middle]
    return x.Compose([x.EnsureTyped(KEYS), *steps, x.RandSpatialCropd(KEYS, 16)])


@pytest.mark.parametrize("middle", ["a function", "a function that writes", "Lambdad", "copies", "ToTensord"])
def test_no_whole_scan_is_copied_and_the_batches_are_monais(middle):
    ours = DataLoader(CacheDataset([ct()], chain(t, middle), progress=False), sampler=[0] * 4, batch_size=2)
    reference = monai.data.CacheDataset([ct()], chain(monai.transforms, middle), progress=False)
    theirs = monai.data.DataLoader(reference, sampler=[0] * 4, batch_size=2)
    for loader in (ours, theirs):
        loader.dataset.transform.set_random_state(0)
    assert_same(list(ours), list(theirs))
    assert allocated(lambda: list(ours))[2] < SCAN_BYTES / 4


def test_samples_that_are_kept_hold_no_file_open_and_outlive_their_dataset():
    dataset = CacheDataset([ct()], [t.EnsureTyped(KEYS), note_the_peak], progress=False)
    files = psutil.Process().num_fds()
    kept = [dataset[0] for _ in range(20)]
    assert psutil.Process().num_fds() <= files
    del dataset
    gc.collect()
    paint(kept[0])
    assert [sample["image"].equal(ct()["image"]) for sample in kept[:3]] == [False, True, True]


@pytest.mark.parametrize("cached", [False, True])
def test_a_copy_and_its_original_are_written_to_apart(cached):
    steps = [t.ScaleIntensityd("image", 0, 2), t.RandFlipd(KEYS, 0), t.CopyItemsd(KEYS, names=["a", "b"]), paint]
    sample = (CacheDataset([ct()], steps, progress=False) if cached else Dataset([ct()], steps))[0]
    assert sample["b"].equal(ct()["label"])
    assert (sample["image"] - sample["a"])[0, :48].min() > 0.99
    assert sample["label"].max() == 9


def test_cached_indices_are_not_copied_and_give_monais_patches():
    def dataset(d, x):
        crop = x.RandCropByPosNegLabeld(KEYS, "label", 16, fg_indices_key="label_fg", bg_indices_key="label_bg")
        steps = x.Compose([x.FgBgToIndicesd("label", "_fg", "_bg"), crop]).set_random_state(0)
        return d.CacheDataset([ct()], steps, progress=False)

    ours, theirs = dataset(monai_ext.data, t), dataset(monai.data, monai.transforms)
    for _ in range(3):
        assert ours[0][0]["image"].equal(theirs[0][0]["image"])
    (item,) = ours._cache
    assert item.read()["label_fg"] is item.sample["label_fg"]


def in_half_precision(dtype):
    return [t.EnsureTyped("image", dtype=dtype), t.RandSpatialCropd(KEYS, 96)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_disk_cache_stores_half_precision(tmp_path, dtype):
    tally, extra = Tally(tmp_path / "calls"), {"weights": [MetaTensor(torch.ones(3, dtype=dtype))]}
    dataset = PersistentDataset([ct(32) | extra], [tally, *in_half_precision(dtype)], tmp_path / "cache")
    first, again = dataset[0], dataset[0]
    assert tally.count() == 1
    assert_same(again, first)
    assert again["image"].equal(ct(32)["image"].to(dtype))


def with_private_memory(samples):
    (shared,) = [m for m in psutil.Process().memory_maps() if "memfd:monai_ext" in m.path]
    return samples[0]["image"], shared.rss, shared.anonymous


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="The file has a name only on Linux")
def test_spawned_workers_share_half_precision():
    dataset = CacheDataset([ct()], in_half_precision(torch.float16), progress=False)
    loader = DataLoader(dataset, num_workers=1, multiprocessing_context="spawn", collate_fn=with_private_memory)
    ((image, mapped, private),) = loader
    assert image.equal(ct()["image"].half())
    assert mapped >= 3 * 96**3  # The image in two bytes a voxel, and the label in one.
    assert private == 0
    assert dataset[0]["image"].equal(image)


@pytest.mark.parametrize("through", ["Compose", "Dataset", "DataLoader"])
def test_monais_profiler_sees_every_step(through):
    steps = t.Compose([t.ScaleIntensityd("image"), t.Compose([t.RandFlipd(KEYS, 1)]), t.RandSpatialCropd(KEYS, 8)])
    dataset = Dataset([ct(16)], steps)
    read = {
        "Compose": lambda: steps(ct(16)),
        "Dataset": lambda: dataset[0],
        "DataLoader": lambda: [*DataLoader(dataset)],
    }
    tracers = sys.gettrace(), threading.gettrace()
    with WorkflowProfiler() as profiler:
        read[through]()
    sys.settrace(tracers[0])  # The profiler has removed those that measure coverage.
    threading.settrace(tracers[1])
    calls = {name: len(results) for name, results in profiler.get_results().items()}
    expected = {"Compose": 2, "ScaleIntensityd": 1, "RandFlipd": 1, "RandSpatialCropd": 1}
    assert {name: calls.get(f"{name}.__call__") for name in expected} == expected
