import errno
import functools
import multiprocessing
import os
import threading
import warnings
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from monai_ext.kernels._support import code_cache
from monai_ext.kernels._support.jit import compiled


def halved(values):
    return values[0] / 2


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Each call gives the loop as a new process would have it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(code_cache, "_warn_once", functools.cache(code_cache._warn_once.__wrapped__))

    def fresh():
        halved.__qualname__ = "halved"
        return compiled(halved)

    return fresh


def run_both(loop):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [loop(np.array([3], dtype)) for dtype in (np.float32, np.int64)] == [1.5, 1.5]
    return sum(loop.stats.cache_hits.values()), [str(each.message) for each in caught]


@pytest.mark.parametrize("damage", ["empty", "cut", "bit", "swapped"])
def test_damaged_code_is_compiled_again(tmp_path, fresh, damage):
    assert (run_both(fresh()), run_both(fresh())) == ((0, []), (2, []))
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.nb*")}
    for (path, own), other in zip(files.items(), reversed(files.values()), strict=True):
        flipped = own[:2000] + bytes([own[2000] ^ 1]) + own[2001:]
        path.write_bytes({"empty": b"", "cut": own[:-9], "bit": flipped, "swapped": other}[damage])
    assert run_both(fresh()) == (0, ["the cache of compiled code is damaged, so that code is compiled again"])
    assert run_both(fresh()) == (2, [])


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_costs_one_warning(tmp_path, fresh, monkeypatch, number):
    def filling(path, content):
        path.touch()
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(Path, "write_bytes", filling)
    _, (warning,) = run_both(fresh())
    assert os.strerror(number) in warning
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_two_signatures_that_are_saved_at_once_keep_their_own_code(fresh, monkeypatch):
    first, second, replace = fresh(), fresh(), os.replace

    def interrupted(*paths):
        monkeypatch.setattr(os, "replace", replace)
        second(np.array([3], np.int64))
        replace(*paths)

    monkeypatch.setattr(os, "replace", interrupted)
    first(np.array([3], np.float32))
    assert run_both(fresh()) == (2, [])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_worker_that_is_forked_during_a_compilation_runs(fresh):
    compiling = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            compiling.set()
            threading.Event().wait(0.5)

    loop = fresh()
    threading.Thread(target=compile_slowly).start()
    compiling.wait()
    worker = multiprocessing.get_context("fork").Process(target=run_both, args=[loop])
    worker.start()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0
