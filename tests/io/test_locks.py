import errno
import fcntl
import os
import re
import socket
import subprocess
import time

import pytest

from monai_ext.errors import InputError
from monai_ext.io.locks import LOCK, folder_lock


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def without_flock(request, monkeypatch):
    def fail(*args):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", fail)


def refusal(folder):
    with pytest.raises(InputError) as caught, folder_lock(folder):
        pass
    return str(caught.value)


def names_us(folder):
    owner = re.escape(f"process {os.getpid()} on {socket.gethostname()} has held {folder / LOCK} since ")
    return re.search(owner + r"\d{4}-\d\d-\d\d \d\d:\d\d", refusal(folder))


def test_a_refusal_names_the_owner(tmp_path):
    with folder_lock(tmp_path):
        assert names_us(tmp_path)


def test_without_flock_there_is_still_one_writer(tmp_path, without_flock):
    with folder_lock(tmp_path / "out"):
        assert names_us(tmp_path / "out")
        assert names_us(tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_another_hosts_marker_says_how_to_go_on(tmp_path, without_flock):
    (tmp_path / LOCK).write_text(f"4242\nnode17\nsince {time.mktime((2024, 5, 6, 7, 8, 9, 0, 0, -1)):.0f}\n")
    message = refusal(tmp_path)
    assert f"process 4242 on node17 has held {tmp_path / LOCK} since 2024-05-06 07:08:09" in message
    assert f"delete {tmp_path / LOCK} and run" in message
    (tmp_path / LOCK).write_text("")
    assert f"delete {tmp_path / LOCK} and run" in refusal(tmp_path)


def test_an_owner_that_has_ended_on_this_host_does_not_block(tmp_path, without_flock):
    (ended := subprocess.Popen(["true"])).wait()
    for pid, since in ((ended.pid, ""), (ended.pid, f"since {time.time():.0f}"), (os.getpid(), "since 1000")):
        (tmp_path / LOCK).write_text(f"{pid}\n{socket.gethostname()}\n{since}\n")
        with folder_lock(tmp_path):
            assert names_us(tmp_path)
        assert not list(tmp_path.iterdir())
