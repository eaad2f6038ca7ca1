"""A log folder in an object store, which cannot append. The store is a folder of our own."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from tensorboard.compat.tensorflow_stub.io import gfile

from monai_ext.errors import InputError
from monai_ext.handlers import NanGuardHandler, TensorBoardStatsHandler
from monai_ext.handlers._board import event_file
from tests.handlers.support import curves, event_files, run

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    sizes = []

    def local(name):
        return Path(os.fsdecode(name).removeprefix("store://"))

    store = SimpleNamespace(
        write=lambda name, content, binary: sizes.append(local(name).write_bytes(content)),
        makedirs=lambda name: local(name).mkdir(exist_ok=True),
        exists=lambda name: local(name).exists(),
        isdir=lambda name: local(name).is_dir(),
        listdir=lambda name: [path.name for path in local(name).iterdir()],
    )
    monkeypatch.setitem(gfile._REGISTERED_FILESYSTEMS, "store", store)
    monkeypatch.chdir(tmp_path)
    return sizes


def test_uploads_are_few_and_hold_every_point(tmp_path, uploads):
    run([TensorBoardStatsHandler(log_dir=f"store://{tmp_path}")], output=0.5, data=range(500))
    assert curves(tmp_path) == {"Loss": [(step, 0.5) for step in range(1, 501)]}
    assert sum(uploads) < 2 * sum(path.stat().st_size for path in event_files(tmp_path))


def test_no_upload_grows_with_the_run(tmp_path, uploads, monkeypatch):
    monkeypatch.setattr(event_file, "UPLOAD_SECONDS", 0)
    monkeypatch.setattr(event_file, "_REMOTE_FILE_BYTES", 1000)
    run([TensorBoardStatsHandler(log_dir=f"store://{tmp_path}")], output=0.5, data=range(200))
    assert curves(tmp_path) == {"Loss": [(step, 0.5) for step in range(1, 201)]}
    assert len(uploads) == 200
    assert max(uploads) < 1100


def test_the_nan_guard_saves_its_batch_in_the_store(tmp_path, uploads):
    run([NanGuardHandler(log_dir=f"store://{tmp_path}/logs")], output=float("nan"))
    assert [path.name for path in tmp_path.iterdir()] == ["logs"]
    assert torch.load(tmp_path / "logs" / "nan_batch_1.pt", weights_only=True)["iteration"] == 1


def test_an_unknown_store_is_refused():
    with pytest.raises(InputError, match="cannot create the log folder nowhere://logs"):
        TensorBoardStatsHandler(log_dir="nowhere://logs")
