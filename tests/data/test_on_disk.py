import errno
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import monai.transforms
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from monai.data import MetaTensor

import monai_ext.transforms as t
from monai_ext.data import DataLoader, Dataset, PersistentDataset
from monai_ext.data._cache import cache_file
from tests.data.cases import KEYS, Tally, assert_same, fixed_steps, write_case
from tests.versions import unless_older_monai

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::FutureWarning", "ignore:.*in voxels")
ROOT = Path(__file__).parents[2]
WINDOW = {"width": 2}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def uncached(item, steps):
    return Dataset([item], steps)[0]


@pytest.mark.parametrize("options", [{}, pytest.param({"track_meta": True}, marks=unless_older_monai("lacks it"))])
def test_a_later_read_is_the_first_in_silence_and_without_a_pickle(cases, cache, tmp_path, options, monkeypatch):
    tally = Tally(tmp_path / "calls")
    first = PersistentDataset(cases, [*fixed_steps(t), tally], cache, **options)[1]
    for module, name in ((pickle, "load"), (pickle, "loads"), (pickle, "Unpickler"), (torch, "load")):
        monkeypatch.delattr(module, name)
    steps = t.Compose([*fixed_steps(t), tally])
    second = PersistentDataset(cases, steps, cache, **options)[1]
    monkeypatch.undo()
    assert tally.count() == 1
    assert isinstance(second["image"], MetaTensor)
    assert_same(second, first)
    assert_same(second, uncached(cases[1], fixed_steps(t)))
    assert steps.inverse(second)["label"].shape == (1, 44, 40, 22)


def test_monais_steps_and_other_values_are_stored_too(cases, cache):
    others = {"path": Path("a"), "array": np.arange(3), "text": np.array(["é"]), 3: (np.float32(2), b"\x00", None)}
    others |= {"tensor": torch.tensor(True), "more": {"nested": [MetaTensor(torch.ones(1, 2))], "nan": float("nan")}}
    others |= {"size": torch.Size([2]), "span": slice(1, None), "dtype": torch.int8, "empty": torch.ones(0, 2)}
    steps = monai.transforms.Compose([*fixed_steps(monai.transforms), monai.transforms.CropForegroundd(KEYS, "label")])
    dataset = PersistentDataset([cases[0] | others], steps, cache, hash_func=lambda item: b"one")
    assert_same(dataset[0], dataset[0])
    assert len(list(cache.iterdir())) == 1
    assert steps.inverse(dataset[0])["label"].shape == (1, 44, 40, 22)


def scaled_by(factor):
    return t.Lambdad("image", lambda image: image * factor)


class Windowed(monai.transforms.MapTransform):
    def __call__(self, data):
        return data | {"image": data["image"] / WINDOW["width"]}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda: t.Spacingd("image", 1.5), lambda: t.Spacingd("image", 2)),
        (lambda: t.Spacingd("image", 1.5), lambda: t.Spacingd("image", 1.5, mode="nearest")),
        (lambda: t.Compose([t.Flipd("image", 0)]), lambda: t.Compose([t.Flipd("image", 1)])),
        (lambda: scaled_by(2), lambda: scaled_by(3)),
        (lambda: scaled_by(torch.tensor(2)), lambda: scaled_by(torch.tensor(3))),
        (lambda: scaled_by(np.float32([2])[0]), lambda: scaled_by(np.float32([3])[0])),
        (lambda: t.Lambdad("image", lambda x: x + 1), lambda: t.Lambdad("image", lambda x: x - 1)),
        (lambda: t.Lambdad("image", torch.sin), lambda: t.Lambdad("image", torch.cos)),
        (lambda: t.Lambdad("image", torch.Tensor.sin), lambda: t.Lambdad("image", torch.Tensor.cos)),
        (lambda: t.Lambdad("image", np.sin), lambda: t.Lambdad("image", np.cos)),
        (lambda: t.Lambdad("image", torch.nn.Hardtanh(0, 0.5)), lambda: t.Lambdad("image", torch.nn.Hardtanh(0, 0.7))),
        (lambda: WINDOW.update(width=2) or Windowed("image"), lambda: WINDOW.update(width=3) or Windowed("image")),
    ],
)
def test_a_changed_step_gives_the_new_sample(cases, cache, before, after):
    for step in (before, after, before):
        steps = [*fixed_steps(t), step()]
        assert_same(PersistentDataset(cases, steps, cache)[0]["image"], uncached(cases[0], steps)["image"])
    assert len(list(cache.iterdir())) == 2


def test_used_steps_and_random_steps_do_not_change_the_entry_but_replaced_ones_do(cases, cache):
    steps = fixed_steps(t)
    PersistentDataset(cases, [*steps, t.RandFlipd(KEYS)], cache)[0]
    dataset = PersistentDataset(cases, [*steps, t.RandZoomd("image")], cache)
    dataset[0]
    assert len(list(cache.iterdir())) == 1
    dataset.transform = t.Compose(fixed_steps(t, 2))
    assert dataset[0]["image"].shape == (1, 17, 16, 22)


def test_a_rewritten_scan_gives_the_new_sample_and_a_deleted_one_the_old(cases, cache, tmp_path):
    dataset, status = PersistentDataset(cases, fixed_steps(t), cache), os.stat(cases[0]["image"])
    old = dataset[0]
    write_case(tmp_path, 0, seed=9)
    os.utime(cases[0]["image"], ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_same(new := dataset[0], uncached(cases[0], fixed_steps(t)))
    assert not torch.equal(new["image"], old["image"])
    os.remove(cases[0]["image"])
    assert_same(dataset[0], new)


def test_the_voxels_beside_a_header_and_the_files_of_a_folder_are_watched(cache, tmp_path):
    class Listing(monai.transforms.MapTransform):
        def __call__(self, data):
            return data | {"files": len(os.listdir(data["folder"]))}

    (folder := tmp_path / "series").mkdir()
    (folder / "1.dcm").touch()
    sitk.WriteImage(sitk.GetImageFromArray(np.zeros((3, 3, 3), np.uint8)), tmp_path / "scan.mhd")
    item = {"image": tmp_path / "scan.mhd", "folder": folder}
    dataset = PersistentDataset([item], [t.LoadImaged("image"), Listing("folder")], cache)
    assert (dataset[0]["image"].max(), dataset[0]["files"]) == (0, 1)
    time.sleep(0.02)  # Past the file system's tick.
    (tmp_path / "scan.raw").write_bytes(b"\x07" * 27)
    assert dataset[0]["image"].max() == 7
    (folder / "2.dcm").touch()
    assert dataset[0]["files"] == 2


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize("is_same_run", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:20],
        lambda content: content[: len(content) // 2],
        lambda content: content + b"x",
        lambda content: bytes(len(content)),
        lambda content: pickle.dumps({"image": content}),
        *(lambda content, at=at: flipped(content, at) for at in (3, 17, 25, 33, 37, 300, 100_000)),
    ],
)
def test_a_damaged_entry_costs_one_warning(cases, cache, damage, is_same_run, monkeypatch):
    monkeypatch.setattr(cache_file, "_SMALL_FILE", 0 if is_same_run else 2**30)  # Mapped, or copied.
    dataset = PersistentDataset(cases, fixed_steps(t), cache)
    expected, _ = dataset[0], dataset[0]
    (path,) = cache.iterdir()
    time.sleep(0.02)
    path.write_bytes(damage(path.read_bytes()))
    dataset = dataset if is_same_run else PersistentDataset(cases, fixed_steps(t), cache)
    with pytest.warns(UserWarning, match=f"{path.name} of .*image0.nii.gz.* is computed again") as caught:
        assert_same([dataset[0], dataset[0]], [expected] * 2)
    assert len([warning for warning in caught if warning.category is UserWarning]) == 1


def test_a_full_disk_costs_one_warning_and_leaves_nothing(cases, cache, monkeypatch):
    def full(path, target):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "replace", full)
    dataset = PersistentDataset(cases, fixed_steps(t), cache)
    with pytest.warns(UserWarning, match="cannot store .*image0.nii.gz.*No space left") as caught:
        found = [*dataset, *dataset]
    assert len([warning for warning in caught if warning.category is UserWarning]) == 1
    assert_same(found, [uncached(case, fixed_steps(t)) for case in cases] * 2)
    assert list(cache.iterdir()) == []


def test_what_only_a_pickle_could_hold_is_computed_each_time(cases, cache):
    dataset = PersistentDataset([cases[0] | {"tags": {"a"}}], fixed_steps(t), cache)
    with pytest.warns(UserWarning, match="only a pickle could hold a value of type set"):
        assert dataset[0]["tags"] == dataset[0]["tags"] == {"a"}


def test_set_data_deletes_only_entries_and_old_drafts_go(cases, cache):
    dataset = PersistentDataset(cases, fixed_steps(t), cache)
    dataset[0]
    old, young, notes = cache / f"{'a' * 32}.partial", cache / f"{'b' * 32}.partial", cache / "notes.txt"
    for path in (old, young, notes):
        path.touch()
    os.utime(old, (0, 0))
    PersistentDataset(cases, fixed_steps(t), cache).set_data(cases[2:])
    assert set(cache.iterdir()) == {young, notes}
    shutil.rmtree(cache)
    assert dataset[1]["age"] == 41


def test_no_folder_and_a_subclass_with_monais_hooks(cases, cache):
    class Marked(PersistentDataset):
        def _pre_transform(self, item):
            return {"age": item["age"] + 1}

    assert_same(PersistentDataset(cases, fixed_steps(t), None)[0], uncached(cases[0], fixed_steps(t)))
    assert Marked(cases, fixed_steps(t), cache)[0] == {"age": 41}


def test_threads_and_workers_fill_one_folder(cases, cache):
    expected = [uncached(case, fixed_steps(t))["image"].as_tensor() for case in cases] * 3
    dataset = PersistentDataset(cases * 3, fixed_steps(t), cache)
    assert_same([batch["image"].as_tensor()[0] for batch in DataLoader(dataset, 2)], expected)
    shutil.rmtree(cache)
    with ThreadPoolExecutor(6) as pool:
        assert_same([sample["image"].as_tensor() for sample in pool.map(dataset.__getitem__, range(12))], expected)
    assert len(list(cache.iterdir())) == 4


RANK = """
import os, signal, sys
from pathlib import Path
import monai_ext.transforms as t
from monai_ext.data import PersistentDataset
from tests.data.cases import Tally, fixed_steps
folder, dies = Path(sys.argv[1]), sys.argv[2] == "dies"
cases = [{key: str(folder / f"{key}{n}.nii.gz") for key in ("image", "label")} | {"age": 40 + n} for n in range(4)]
dataset = PersistentDataset(cases, [*fixed_steps(t), Tally(folder / "calls")], folder / "cache")
dataset[0]
if dies:
    Path.replace = lambda draft, path: (os.truncate(draft, 5000), os.kill(os.getpid(), signal.SIGKILL))
list(dataset)
"""


def test_ranks_of_which_one_is_killed_while_writing_leave_entries_for_the_next_run(cases, cache, tmp_path):
    def start(fate):
        return subprocess.Popen([sys.executable, "-c", RANK, tmp_path, fate], cwd=ROOT, stderr=subprocess.DEVNULL)

    assert start("dies").wait() == -signal.SIGKILL
    assert [rank.wait() for rank in [start("lives"), start("lives")]] == [0, 0]
    tally = Tally(tmp_path / "calls")
    calls = tally.count()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        found = list(PersistentDataset(cases, [*fixed_steps(t), tally], cache))
    assert tally.count() == calls
    assert_same(found, [uncached(case, fixed_steps(t)) for case in cases])
