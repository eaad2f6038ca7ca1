"""Chains, ties, label maps and caches on a card."""

import copy

import monai.data
import monai.transforms
import numpy as np
import pytest
import torch

import monai_ext.data
import monai_ext.transforms
from monai_ext.errors import InputError
from tests.cuda.comparing import assert_no_more_work, assert_same, measured, on_card
from tests.cuda.work import Work
from tests.transforms.cases import KEYS, MODES, each, noisy_sample, quiet, scan, seeded
from tests.transforms.chains import assert_is_monais, build, random_chain, random_sample

pytestmark = quiet
LIBRARIES = (monai_ext.transforms, monai.transforms)
LARGE = 400
SAMPLERS = ("grid_sampler", "upsample", "index")


def in_cubes(shape=(19, 16, 13)):
    """At 1 mm, where whole planes of a new grid lie halfway between two voxels."""
    random = np.random.default_rng(0)
    arrays = random.random((1, *shape), np.float32), random.integers(0, 4, (1, *shape)).astype(np.float32)
    return {key: scan(array, np.eye(4)) for key, array in zip(KEYS, arrays, strict=True)}


TIES = {
    "1.5 mm": lambda t: t.Spacingd(KEYS, (1.5, 1.5, 1.5), mode=MODES),
    "0.5 mm in float32": lambda t: t.Spacingd(KEYS, (0.5, 0.4, 2.5), mode=MODES, dtype=np.float32),
    "half a voxel": lambda t: t.Affined(KEYS, translate_params=(0.5, -1.5, 0), scale_params=(1, 1, 1.5), mode=MODES),
    "a quarter turn": lambda t: t.Rotated(KEYS, (0, 0, np.pi / 2), mode=MODES),
    "an eighth turn": lambda t: t.Affined(KEYS, rotate_params=(0, np.pi / 4, 0), mode=MODES, padding_mode="zeros"),
    "a skipped motion": lambda t: t.RandAffined(KEYS, (12, 11, 10), prob=0, mode=MODES),
    "halving": lambda t: t.Zoomd(KEYS, 0.5, mode=("trilinear", "nearest-exact")),
    "even cells": lambda t: t.GridDistortiond(KEYS, 3, [(1.5, 0.5, 1, 1)] * 3, mode=MODES),
}


@pytest.mark.parametrize("name", TIES)
def test_ties_fall_as_in_monai_there_and_back(name):
    def there_and_back(t):
        chain = t.Compose([TIES[name](t)])
        sample = chain(on_card(in_cubes()))
        if name == "even cells":  # MONAI cannot undo it.
            return [sample]
        if isinstance(chain.transforms[0], t.Affined):  # Under Invertd, MONAI's aligns the corners unasked.
            return [sample, chain.inverse(copy.deepcopy(sample))]
        sample["pred"] = monai.data.MetaTensor(sample["label"].as_tensor().clone())
        back = t.Invertd("pred", chain, "image", nearest_interp=True, device="cuda")(sample)["pred"]
        return [sample, {"image": back, "label": back}]

    results, expected = map(there_and_back, LIBRARIES)
    assert_same(results, expected)
    assert all((a["image"] == 0).equal(b["image"] == 0) for a, b in zip(results, expected, strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_a_random_chain_is_monais(seed):
    random, rank = np.random.default_rng(seed), 3 if seed % 4 else 2
    sample, steps = on_card(random_sample(random, rank, oblique=seed % 3 == 0)), random_chain(random, rank)
    for found, expected in zip(*(each(build(t, steps, seed)(sample)) for t in LIBRARIES), strict=True):
        assert_is_monais(found["image"].cpu(), expected["image"].cpu())
        assert found["label"].equal(expected["label"])


def chain(t, lazy, padding):
    steps = [
        t.Spacingd(KEYS, (1.17, 0.93, 1.21), mode=MODES),
        t.RandFlipd(KEYS, prob=1, spatial_axis=0),
        t.RandRotated(KEYS, 0.3, 0.3, 0.3, prob=1, mode=MODES, padding_mode=padding),
        t.RandZoomd(KEYS, prob=1, mode=("trilinear", "nearest-exact")),
        t.RandSpatialCropd(KEYS, (12, 12, 10)),
    ]
    overrides = {key: {"mode": mode} for key, mode in zip(KEYS, MODES, strict=True)}
    return t.Compose(steps, lazy=lazy, overrides=overrides if t is monai.transforms else None)


@pytest.mark.parametrize("padding", ["border", "zeros", "reflection"])
def test_a_lazy_chain_samples_once(padding):
    mine = chain(monai_ext.transforms, True, padding)
    results, work = measured(mine, on_card(in_cubes()), LARGE)
    assert sum(count for name, count in work.names.items() if name.startswith(SAMPLERS)) == len(KEYS) * len(results)
    assert work.copied == 0
    assert_same(results, measured(mine, in_cubes(), LARGE)[0])
    if padding == "border":  # MONAI's lazy mode drops every other padding.
        assert_no_more_work(work, measured(chain(monai.transforms, True, padding), on_card(in_cubes()), LARGE)[1])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float32])
@pytest.mark.parametrize("key", ["label", "liver"])
@pytest.mark.parametrize("scale", [1, -1, 0.3])
def test_a_label_map_is_told_on_the_card(key, dtype, scale):
    values = in_cubes()["label"]
    values[0, 0] *= scale  # Far from the row that is read first.
    sample, step = {key: values.to(dtype)}, monai_ext.transforms.Spacingd(key, 1.3)
    step(on_card(sample))
    with Work(LARGE) as work:
        result = step(on_card(sample))[key].cpu()
    np.testing.assert_allclose(result, step(sample)[key], atol=1e-4)
    assert work.copied == sample[key].nbytes + result.nbytes


def test_labels_that_float32_would_change_are_refused():
    with pytest.raises(InputError, match="cannot hold the label 16777217"):
        monai_ext.transforms.Spacingd("label", 1.3)({"label": (in_cubes()["label"].long() + 2**24).cuda()})


@pytest.mark.parametrize("anti_aliasing", [False, True])
@pytest.mark.parametrize("mode", ["bilinear", "cubic"])
def test_a_warp_and_its_inverse_equal_the_cpus(mode, anti_aliasing):
    def warped(sample):
        options = {"rotate_range": 0.4, "deform_range": (1, 2), "label_keys": "label", "foreground_prob": 1}
        warp = monai_ext.transforms.RandWarpd(KEYS, 8, pixdim=2, mode=mode, anti_aliasing=anti_aliasing, **options)
        patch = seeded(warp)(sample)
        return [patch, warp.inverse(patch)]

    results = warped(on_card(noisy_sample(3)))
    assert all(result[key].is_cuda for result in results for key in KEYS)
    assert_same(results, warped(noisy_sample(3)))


def cached_on_the_card(t, dataset, **options):
    steps = [
        t.Spacingd(KEYS, 0.8, mode=MODES),
        t.EnsureTyped(KEYS, device="cuda"),
        t.RandCropByPosNegLabeld(KEYS, "label", 10, num_samples=2, image_key="image"),
        t.RandFlipd(KEYS, 0.5),
        t.RandAffined(KEYS, prob=0.5, rotate_range=0.3, mode=MODES),
        t.NormalizeIntensityd("image", nonzero=True),
        t.RandGaussianNoised("image", 0.5),
    ]
    return dataset([in_cubes(), in_cubes((14, 15, 16))], t.Compose(steps), **options)


def batches(library, dataset, loader="DataLoader"):
    loader = getattr(library, loader)(dataset, batch_size=2)  # It seeds the steps too.
    dataset.transform.set_random_state(0)
    with Work(LARGE) as work:
        return list(loader), work


@pytest.mark.parametrize("loader", ["DataLoader", "ThreadDataLoader"])
def test_a_cache_on_the_card_gives_monais_batches_for_no_more_work(loader):
    options = {"progress": False, "num_workers": 2}
    mine = cached_on_the_card(monai_ext.transforms, monai_ext.data.CacheDataset, **options)
    for batch in batches(monai_ext.data, mine, loader)[0]:
        batch["label"].zero_()
    results, work = batches(monai_ext.data, mine, loader)
    theirs = cached_on_the_card(monai.transforms, monai.data.CacheDataset, copy_cache=False, **options)
    expected, monais = batches(monai.data, theirs, loader)
    assert all(batch[key].is_cuda for batch in results for key in KEYS)
    assert_same(results, expected)
    assert_no_more_work(work, monais)


@pytest.mark.parametrize("lists_indices", [False, True])
def test_patches_go_from_the_cache_to_the_batch_in_one_copy(lists_indices):
    def read(t, data):
        listed = {"fg_indices_key": "label_fg_indices", "bg_indices_key": "label_bg_indices"} if lists_indices else {}
        steps = [t.FgBgToIndicesd("label", image_key="image")] if lists_indices else []
        steps.append(t.EnsureTyped(KEYS, device="cuda", track_meta=not lists_indices))
        steps.append(t.RandCropByPosNegLabeld(KEYS, "label", 10, num_samples=4, **listed))
        return batches(data, data.CacheDataset([in_cubes()] * 2, t.Compose(steps), progress=False, copy_cache=False))

    (results, work), (expected, monais) = map(read, LIBRARIES, (monai_ext.data, monai.data))
    assert_same(results, expected)
    assert (work.names["stack"], work.names["clone"]) == (len(KEYS), 0)
    assert_no_more_work(work, monais)


@pytest.mark.filterwarnings("error:cannot store")
def test_a_disk_cache_of_steps_that_end_on_the_card(tmp_path):
    expected, _ = batches(monai.data, cached_on_the_card(monai.transforms, monai.data.Dataset))
    for _ in range(2):
        dataset = cached_on_the_card(monai_ext.transforms, monai_ext.data.PersistentDataset, cache_dir=tmp_path)
        results, _ = batches(monai_ext.data, dataset)
        assert all(batch[key].is_cuda for batch in results for key in KEYS)
        assert_same(results, expected)
