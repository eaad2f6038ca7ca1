"""The disk cache where files are scarce, cannot be mapped, or are written to while they are read."""

import errno
import mmap
import os
import resource
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import monai_ext.transforms as t
from monai_ext.data import DataLoader, PersistentDataset
from monai_ext.data._cache import cache_file, mapping

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:the cache entry .* (short|wrong)")


def dataset_of(count, cache, side=8):
    steps = [t.Lambdad("image", lambda n: torch.full((1, side, side, side), n + 0.5)), t.RandSpatialCropd("image", 4)]
    return PersistentDataset([{"image": n} for n in range(count)], steps, cache)


def batch_values(dataset):
    (batch,) = DataLoader(dataset, batch_size=len(dataset))
    return [torch.unique(image).item() - 0.5 for image in batch["image"].as_tensor()]


def files_in(cache):
    return {path: path.stat().st_ino for path in cache.iterdir()}


@pytest.fixture(autouse=True)
def _map_small_files_too(monkeypatch):
    monkeypatch.setattr(cache_file, "_SMALL_FILE", 0)


def test_a_batch_may_be_larger_than_the_limit_on_open_files(tmp_path):
    dataset, limits = dataset_of(150, tmp_path), resource.getrlimit(resource.RLIMIT_NOFILE)
    batch_values(dataset)
    files = files_in(tmp_path)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))
    try:
        assert batch_values(dataset) == list(range(150))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert files_in(tmp_path) == files


def failing(number):
    def fail(*args, **kwargs):
        raise OSError(number, os.strerror(number))

    return fail


def test_entries_are_read_where_they_cannot_be_mapped(tmp_path, monkeypatch):
    batch_values(dataset := dataset_of(3, tmp_path))
    files = files_in(tmp_path)
    monkeypatch.setattr(mmap, "mmap", failing(errno.ENODEV))
    assert batch_values(dataset) == [0, 1, 2]
    assert files_in(tmp_path) == files


def test_an_entry_outlives_a_failure_to_read_it(tmp_path, monkeypatch):
    batch_values(dataset := dataset_of(1, tmp_path))
    files = files_in(tmp_path)
    monkeypatch.setattr(Path, "open", failing(errno.EIO))
    with pytest.warns(UserWarning, match="Input/output error"):
        assert batch_values(dataset) == [0]
    assert files_in(tmp_path) == files


@pytest.mark.parametrize("is_local", [True, False])
def test_a_cache_that_is_copied_over_itself_gives_right_samples(tmp_path, monkeypatch, is_local):
    if not is_local:
        monkeypatch.setattr(mapping, "_is_local", lambda folder: False)
    batch_values(dataset := dataset_of(8, tmp_path / "cache", side=48))
    shutil.copytree(tmp_path / "cache", tmp_path / "copy")
    script, reads = "for n in $(seq 15); do cp copy/* cache/ || exit; done", 0
    with subprocess.Popen(["sh", "-c", script], cwd=tmp_path) as copying:
        while copying.poll() is None:
            assert batch_values(dataset) == list(range(8))
            reads += 1
    assert (copying.returncode, reads > 0) == (0, True)


def test_a_writer_waits_until_a_mapped_entry_is_let_go(tmp_path):
    batch_values(dataset_of(1, tmp_path))
    (path,) = tmp_path.iterdir()
    found = cache_file.CacheFile(path)
    with subprocess.Popen(["sh", "-c", f"echo; : > {path}"], stdout=subprocess.PIPE) as emptying:
        emptying.stdout.readline()
        time.sleep(0.1)
        found.verify()
        assert np.all(found.sample(found.contents())["image"].voxels.array() == 0.5)
        del found
        assert emptying.wait(10) == 0
    assert path.stat().st_size == 0
