import os
import pickle
import tracemalloc

import monai.data
import monai.transforms
import numpy as np
import psutil
import pytest
import torch
from monai.data import MetaTensor

import monai_ext.transforms as t
from monai_ext.data import CacheDataset, DataLoader, PersistentDataset
from monai_ext.kernels import buffers
from tests.data.cases import KEYS, Tally, assert_same, fixed_steps

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture(params=["memory", "disk"])
def cached(request, tmp_path):
    if request.param == "memory":
        return lambda items, steps: CacheDataset(items, steps, progress=False, copy_cache=False)
    return lambda items, steps: PersistentDataset(items, steps, tmp_path / "cache")


def ct(side=96):
    random = np.random.default_rng(0)
    arrays = random.random((1, side, side, side), np.float32), random.integers(0, 8, (1, side, side, side))
    return {key: MetaTensor(torch.from_numpy(array).float()) for key, array in zip(KEYS, arrays, strict=True)}


@pytest.mark.parametrize("library", [t, monai.transforms])
@pytest.mark.parametrize("name", ["OneOf", "SomeOf", "RandomOrder"])
def test_a_choice_at_the_top_is_made_on_each_read(cached, library, name):
    steps = [library.Flipd("image", 0), library.Rotate90d("image")]
    chooser = getattr(library, name)(steps, **{"num_transforms": 1} if name == "SomeOf" else {}).set_random_state(0)
    dataset = cached([{"image": torch.arange(4.0).reshape(1, 2, 2)}], chooser)
    assert len({str(dataset[0]["image"].tolist()) for _ in range(30)}) == 2


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("nesting", ["[[T], R]", "[F, [F, [T]], F, R, F]", "[[F, T, R, F], F]", "[[[T], [R]]]"])
def test_a_nested_fixed_part_runs_once_and_changes_no_result(cases, cached, tmp_path, nesting, lazy):
    tally = Tally(tmp_path / "calls")

    def built(part):
        kinds = {"T": lambda: tally, "F": lambda: t.Rotated("image", (0.1, 0, 0)), "R": lambda: t.RandZoomd("image", 1)}
        return t.Compose([built(item) for item in part], lazy=lazy) if isinstance(part, list) else kinds[part]()

    def steps():
        return built(eval(nesting, {name: name for name in "TFR"})).set_random_state(0)

    items = [t.LoadImaged("image", ensure_channel_first=True)(cases[0])]
    dataset = cached(items, steps())
    found = [dataset[0]["image"].as_tensor() for _ in range(3)]
    assert tally.count() == (3 if lazy and nesting.endswith(("F], F]", "]]]")) else 1)
    reference = monai.data.CacheDataset(items, steps(), progress=False)
    assert_same(found, [reference[0]["image"].as_tensor() for _ in range(3)])


def vandalise(sample):
    for key in KEYS:
        sample[key].zero_()
        sample[key].meta["dim"][:] = 0
        sample[key].affine.zero_()
        sample[key].applied_operations[0]["extra_info"]["matrix"][0][0] = 99
        sample[key].applied_operations.clear()
    return sample


@pytest.mark.parametrize("before", [[], [t.RandSpatialCropd(KEYS, 99)], [t.RandFlipd(KEYS, 0)]])
def test_no_step_and_no_reader_can_damage_the_cache(cases, cached, before):
    dataset = cached(
        cases[:1], [*fixed_steps(t), *before, lambda sample: (pickle.loads(pickle.dumps(sample)), vandalise(sample))]
    )
    first, second, third = (dataset[0][0] for _ in range(3))
    assert first["image"].max() == 1
    assert_same(third, first)
    assert str(third["image"].applied_operations) == str(second["image"].applied_operations)
    assert "99" not in str(third["image"].applied_operations[0]["extra_info"]["matrix"])


def test_what_monais_own_steps_write_into_is_a_copy(cached):
    dataset = cached(
        [ct(8)], [t.EnsureTyped(KEYS), t.RandFlipd(KEYS, 0), monai.transforms.StdShiftIntensityd("image", 9)]
    )
    assert_same(dataset[0], dataset[0])


@pytest.mark.parametrize("value", [0.5, -0.0, 256, -1, 40000, 70000, np.nan, np.inf])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_narrowing_loses_no_bit(cached, value, dtype):
    image = torch.zeros(1, 300, 300, dtype=dtype)
    image[0, -1, -1] = value
    dataset = cached([{"image": image}], t.Identityd("image"))
    for found in (dataset[0]["image"], dataset[0]["image"]):
        assert (type(found), found.numpy().tobytes()) == (torch.Tensor, image.numpy().tobytes())


def allocated(action):
    """What the result holds, and the most in use meanwhile. NumPy reports to tracemalloc."""
    buffers.release()
    tracemalloc.start()
    result = action()
    buffers.release()
    sizes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return result, *sizes


def test_a_ct_with_its_mask_takes_under_0_65_of_monais_bytes_and_a_read_takes_a_patch():
    sample, crop = ct(128), t.RandCropByPosNegLabeld(KEYS, "label", (16, 16, 16), image_key="image")
    CacheDataset([sample], crop, progress=False)[0]  # Kernels are loaded.
    dataset, held, _ = allocated(lambda: CacheDataset([sample], crop, progress=False))
    monais = sum(tensor.nbytes for tensor in monai.data.CacheDataset([sample], crop, progress=False)._cache[0].values())
    assert 0.6 < held / monais < 0.65
    assert allocated(lambda: dataset[0])[2] < 0.03 * monais


def mapped_by_the_worker(samples):
    mapped = [region for region in psutil.Process().memory_maps() if "memfd:monai_ext" in region.path]
    return sum(region.size for region in mapped), float(samples[0]["image"].sum())


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="looks at Linux's memory maps")
def test_spawned_workers_map_the_cache_and_it_still_serves_the_parent():
    dataset = CacheDataset([ct(), ct()], t.EnsureTyped(KEYS), progress=False)
    before = dataset[0]
    found = list(DataLoader(dataset, 2, multiprocessing_context="spawn", collate_fn=mapped_by_the_worker))
    for size, total in found:
        assert size >= 2 * 5 * 96**3
        assert total == pytest.approx(float(before["image"].sum()))
    assert_same(dataset[0], before)


def test_it_can_be_pickled_refilled_and_indexed_from_the_end(cases):
    dataset = CacheDataset(cases, fixed_steps(t), cache_num=3, progress=False)
    assert_same(pickle.loads(pickle.dumps(dataset))[1], dataset[1])
    assert [dataset[index]["age"] for index in (-1, -2, -4)] == [43, 42, 40]
    assert [sample["age"] for sample in dataset] == [40, 41, 42, 43]
    dataset.set_data(cases[2:])
    assert dataset[0]["age"] == 42


def test_a_subclass_that_edits_what_is_cached_gets_tensors(cases):
    class Halved(CacheDataset):
        def _load_cache_item(self, idx):
            return {"image": super()._load_cache_item(idx)["image"] / 2}

    assert Halved(cases, fixed_steps(t), progress=False)[0]["image"].max() == 0.5
