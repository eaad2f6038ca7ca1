"""Datasets and loaders against MONAI's, with only the import changed."""

import inspect
import json
import os
from importlib import import_module

import monai.data
import monai.transforms
import numpy as np
import pytest
import torch
from monai.data import MetaTensor, decollate_batch
from monai.utils import set_determinism

import monai_ext.transforms as t
from monai_ext import data
from tests.data.cases import KEYS, assert_same, fixed_steps, recipe
from tests.versions import unless_older_monai

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
NAMES = ["Dataset", "ImageDataset", "CacheDataset", "PersistentDataset", "DataLoader", "ThreadDataLoader"]


def with_each_import(script):
    results = []
    for library in ("monai_ext", "monai"):
        set_determinism(3)
        results.append(script(import_module(f"{library}.data"), import_module(f"{library}.transforms")))
    return results


@pytest.mark.parametrize("name", NAMES)
def test_has_monais_arguments(name):
    mine, reference = getattr(data, name), getattr(monai.data, name)
    assert issubclass(mine, reference)
    assert mine is not reference
    assert [(p.name, p.kind, p.default) for p in inspect.signature(mine).parameters.values()] == [
        (p.name, p.kind, p.default) for p in inspect.signature(reference).parameters.values()
    ]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Dataset", {}),
        ("CacheDataset", {}),
        ("CacheDataset", {"cache_rate": 0.5, "num_workers": 2}),
        ("CacheDataset", {"hash_as_key": True, "cache_num": 3}),
        ("CacheDataset", {"runtime_cache": True}),
        ("CacheDataset", {"runtime_cache": "processes"}),
        pytest.param(
            "PersistentDataset", {"track_meta": True, "weights_only": False}, marks=unless_older_monai("lacks these")
        ),
    ],
)
def test_two_epochs_give_monais_batches(cases, tmp_path, kind, options, workers):
    def script(d, transforms):
        more = {"PersistentDataset": {"cache_dir": tmp_path / d.__name__}, "CacheDataset": {"progress": False}}
        dataset = getattr(d, kind)(cases, recipe(transforms), **options, **more.get(kind, {}))
        loader = d.DataLoader(dataset, workers, batch_size=2, shuffle=True)
        return [*loader, *loader]

    assert_same(*with_each_import(script))


def test_spawned_workers_give_monais_batches(cases):
    def script(d, transforms):
        dataset = d.CacheDataset(cases, recipe(transforms), progress=False)
        return list(d.DataLoader(dataset, 1, multiprocessing_context="spawn" if d is data else "fork"))

    assert_same(*with_each_import(script))


@pytest.mark.parametrize("wrapping", ["subset", "nested", "subclass", "threads", "unbatched", "collate"])
def test_other_code_between_the_dataset_and_the_batch_gets_tensors(cases, wrapping):
    def script(d, transforms):
        class Scaled(d.CacheDataset):
            def __getitem__(self, index):
                return [patch["image"].abs() for patch in super().__getitem__(index)]

        dataset = (Scaled if wrapping == "subclass" else d.CacheDataset)(cases, recipe(transforms), progress=False)
        if wrapping == "nested":
            dataset = d.Dataset(dataset, monai.transforms.Compose([monai.transforms.Lambdad("image", torch.abs)]))
        options = {"unbatched": {"batch_size": None}, "collate": {"collate_fn": d.pad_list_data_collate}}
        kind = d.ThreadDataLoader if wrapping == "threads" else d.DataLoader
        loader = kind(dataset[1:3] if wrapping == "subset" else dataset, **options.get(wrapping, {}))
        return [batch if wrapping == "subclass" else batch["image"] for batch in loader]

    found, expected = with_each_import(script)
    assert_same(*([batch.as_tensor() for batch in batches] for batches in (found, expected)))


@pytest.mark.parametrize("image_only", [True, False])
def test_image_dataset(cases, image_only):
    def script(d, x):
        def steps(*more):
            return x.Compose([*more, x.EnsureChannelFirst(), x.RandSpatialCrop((9, 9, 9)), x.RandRotate90(0.7)])

        files = [[case[key] for case in cases] for key in KEYS]
        dataset = d.ImageDataset(*files, [0, 1, 0, 1], steps(x.ScaleIntensity()), steps(), image_only=image_only)
        return [batch[:3] for batch in d.DataLoader(dataset, batch_size=2)]

    assert_same(*with_each_import(script))


def test_the_decathlons_dataset(cases, tmp_path):
    (task := tmp_path / "Task09_Spleen").mkdir()
    about = dict.fromkeys(["name", "description", "reference", "licence", "tensorImageSize", "modality", "labels"])
    (task / "dataset.json").write_text(json.dumps(about | {"numTraining": 4, "numTest": 0, "training": cases}))

    def script(d, transforms):
        apps = import_module(d.__name__.replace("data", "apps"))
        dataset = apps.DecathlonDataset(tmp_path, task.name, "training", recipe(transforms), progress=False)
        assert isinstance(dataset, d.CacheDataset)
        return list(d.DataLoader(dataset))

    assert_same(*with_each_import(script))


def test_a_batch_comes_apart_and_inverts(cases):
    steps = t.Compose(fixed_steps(t))
    (batch,) = data.DataLoader(data.CacheDataset(cases[:2], steps, progress=False), 1, batch_size=2)
    for sample, case in zip(decollate_batch(batch), cases, strict=False):
        back = t.Invertd("pred", steps, "image")(sample | {"pred": sample["label"]})["pred"]
        loaded = t.LoadImage(ensure_channel_first=True)(case["label"])
        assert back.shape == loaded.shape
        torch.testing.assert_close(back.affine, loaded.affine)


@pytest.mark.parametrize(
    "batch",
    [
        [{"a": torch.ones(2, 3), "b": np.ones(2), "c": "x", "d": {"e": MetaTensor(torch.ones(1, 2))}}] * 2,
        [(MetaTensor(torch.ones(1, 2, 2), meta={"only": 1}), 1), (MetaTensor(torch.zeros(1, 2, 2)), 2)],
        [MetaTensor(torch.ones(1, 2, dtype=torch.uint8)), MetaTensor(torch.ones(1, 2))],
        [torch.tensor(1), torch.tensor(2)],
        [torch.ones(2, 2, dtype=torch.bfloat16)] * 2,
        [MetaTensor(torch.ones(1, 0, 2))] * 2,
    ],
)
def test_collation_is_monais(batch):
    assert_same(data.list_data_collate(batch), monai.data.list_data_collate(batch))


def test_unequal_shapes_are_named_with_their_files(cases):
    dataset = data.Dataset(cases[:2], t.LoadImaged(KEYS, ensure_channel_first=True))
    batch = [dataset[0], t.CenterSpatialCropd("label", 8)(dataset[1])]
    with pytest.raises(RuntimeError, match=r"'label' \(.*label0.nii.gz\) has \(1, 44, 40, 22\) but .*label1.*pad_list"):
        data.list_data_collate(batch)


def test_a_reader_may_fill_one_buffer_for_every_sample():
    buffer = np.empty((1, 4, 4), np.float32)

    def read(value):
        buffer[...] = value
        return buffer

    (batch,) = data.DataLoader(data.Dataset([1, 2, 3], [read, t.Flip(0), t.ShiftIntensity(1)]), batch_size=3)
    assert batch.as_tensor()[:, 0, 0, 0].tolist() == [2, 3, 4]


class Numbered(torch.utils.data.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return torch.full((1, 300, 300), float(index))


def file_of(batch):
    return os.fstat(batch.untyped_storage()._get_shared_fd()).st_ino


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="without it each batch has fresh memory")
def test_a_worker_reuses_only_memory_that_nobody_holds():
    kept, files = [], set()
    for index, batch in enumerate(data.DataLoader(Numbered(), 1)):
        assert (batch == index).all()
        files.add(file_of(batch))
        if index % 8 == 0:
            kept.append(batch[0, 0, 7].numpy())  # A view is all that is left of it.
    assert [set(view.tolist()) for view in kept] == [{0}, {8}, {16}, {24}, {32}]
    assert len(files) < 20


def fill_shared_memory(worker):
    """In this worker alone. Memory that is shared already can still be sent."""
    share = torch.UntypedStorage._share_fd_cpu_

    def refuse(storage):
        if not isinstance(storage, int) and storage.is_shared():
            return share(storage)
        raise RuntimeError("unable to allocate shared memory: No space left on device")

    torch.UntypedStorage._share_fd_cpu_, torch.UntypedStorage._new_using_fd_cpu = refuse, staticmethod(refuse)


@pytest.mark.parametrize(
    "item",
    [
        {"image": MetaTensor(torch.ones(1, 8, 8))},
        {"image": torch.ones(1, 300, 300), "label": 1},
        MetaTensor(torch.ones(1, 300, 300), applied_operations=[{"affine": torch.eye(3)}]),
    ],
)
def test_full_shared_memory_is_an_error_as_in_monai(item):
    for library in (monai.data, data):
        with pytest.raises(RuntimeError, match="No space left"):
            list(library.DataLoader([item], 1, worker_init_fn=fill_shared_memory, timeout=10))
