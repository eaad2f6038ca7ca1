"""Changed scans, second runs, lack of memory and dying neighbours."""

import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

from monai_ext.classification import demo, evaluate, pack, predict, train
from monai_ext.classification.explain import maps
from monai_ext.errors import InputError
from monai_ext.io.locks import file_lock, folder_lock
from tests.classification.scans_for_tests import CONFIG, read_rows, write_scan

HOLDING = """
import sys, pathlib
from monai_ext.io.locks import folder_lock
with folder_lock(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""
ENDED = """
import os, pathlib, signal, sys, threading
from monai_ext.jobs.crash_markers import CrashMarkers
markers = CrashMarkers(pathlib.Path(sys.argv[1]))
with markers.removed_on_sigterm(), markers.working_on("healthy", 0), markers.working_on("suspect", 1):
    os.kill(os.getpid(), int(sys.argv[2]))
    threading.Event().wait(60)
"""


def side(path, block):
    voxels = np.random.default_rng(0).normal(100, 10, (10, 10, 10))
    voxels[block, 2:8, 2:8] += 100
    return write_scan(path, voxels)


def test_a_scan_of_the_same_size_and_time_is_still_noticed(tmp_path, model):
    scan, out = side(tmp_path / "a.nii", slice(0, 4)), tmp_path / "p.csv"
    times = scan.stat().st_atime_ns, scan.stat().st_mtime_ns
    for block, expected, backend in [
        (slice(0, 4), "left", "torch"),
        (slice(6, 10), "right", "torch"),
        (slice(6, 10), "right", ""),  # A fresh copy of a scan keeps its result.
        (slice(0, 4), "left", ""),
    ]:
        os.utime(side(scan, block), ns=times)
        assert predict(model, scan, out, backend="torch").backend == backend
        assert [row["prediction"] for row in read_rows(out)] == [expected]


def test_training_does_not_resume_on_a_changed_scan(tmp_path, sides):
    scans = shutil.copytree(sides, tmp_path / "scans")
    train(scans, tmp_path / "m", config=CONFIG, epochs=1)
    side(scans / "left" / "3.nii.gz", slice(6, 10))
    with pytest.raises(InputError, match=r"left.3\.nii\.gz has changed"):
        train(scans, tmp_path / "m", config=CONFIG, epochs=2, resume=True)


def test_a_folder_has_one_writer_until_that_dies(tmp_path, model, sides):
    out = tmp_path / "out"
    commands = [
        lambda: train(sides, out, overwrite=True),
        lambda: train(sides, out, resume=True),
        lambda: evaluate(model, sides, out),
        lambda: demo(out, overwrite=True),
        lambda: pack(CONFIG, model / "weights.safetensors", out),
    ]
    with subprocess.Popen([sys.executable, "-c", HOLDING, out], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        for command in commands:
            with pytest.raises(InputError, match=r"another command is writing .*out;"):
                command()
        other.kill()
    assert sorted(path.name for path in commands[-1]().iterdir()) == ["config.yaml", "weights.safetensors"]


def test_a_table_has_one_writer_and_its_folder_may_have_more(tmp_path, model, sides):
    with file_lock(tmp_path / "predictions.csv"):
        for command in (
            lambda: predict(model, sides, tmp_path / "predictions.csv"),
            lambda: evaluate(model, sides, tmp_path),
        ):
            with pytest.raises(InputError, match=r"another command is writing .*predictions\.csv"):
                command()
        assert predict(model, sides, tmp_path / "other.csv").count == 20


def test_a_lock_leaves_nothing_behind(tmp_path):
    with folder_lock(tmp_path / "new" / "folder"):
        assert (tmp_path / "new" / "folder").is_dir()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("DefaultCPUAllocator"), torch.OutOfMemoryError("CUDA")])
def test_a_map_that_runs_out_of_memory_costs_one_row(tmp_path, model, sides, monkeypatch, error):
    on_grid = maps.on_grid

    def greedy(heat, image, *grid):
        if image.meta["filename_or_obj"].endswith("1.nii.gz"):
            raise error
        return on_grid(heat, image, *grid)

    monkeypatch.setattr(maps, "on_grid", greedy)
    scans = sorted((sides / "left").iterdir())[:3]
    assert predict(model, scans, tmp_path / "p.csv", explain=tmp_path / "maps").count == 2
    assert (str(error) or "not enough memory") in read_rows(tmp_path / "p.csv")[1]["error"]

    (tmp_path / "t.csv").write_text(f"image,label\n{scans[1]},right")
    assert "No Grad-CAM map" in (evaluate(model, tmp_path / "t.csv", tmp_path / "e").out / "report.html").read_text()


@pytest.mark.parametrize(
    ("number", "left"), [("SIGTERM", ["suspect.0"]), ("SIGKILL", ["healthy.0", "suspect.0", "suspect.1"])]
)
def test_only_a_process_that_dies_by_itself_blames_its_scans(tmp_path, number, left):
    (tmp_path / "suspect.0").touch()
    number = int(getattr(signal, number))
    assert subprocess.run([sys.executable, "-c", ENDED, tmp_path, str(number)]).returncode == -number
    assert sorted(path.name for path in tmp_path.iterdir()) == left


@pytest.mark.parametrize("link", ["logs", "logs/old"])
def test_nothing_behind_a_link_is_deleted(tmp_path, sides, link):
    (events := tmp_path / "elsewhere" / "run" / "events.out.tfevents.1").parent.mkdir(parents=True)
    events.touch()
    (tmp_path / "m" / link).parent.mkdir(parents=True)
    (tmp_path / "m" / link).symlink_to(tmp_path / "elsewhere")
    train(sides, tmp_path / "m", config=CONFIG, epochs=1, overwrite=True)
    assert events.exists()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        (
            {"handlers": [{"_target_": "ValidationHandler", "interval": 1}]},
            "ValidationHandler in handlers failed: please",
        ),
        ({"handlers": [{"_target_": "MeanDice"}]}, "MeanDice in handlers failed"),
        ({"network": {"_target_": "torch.nn.Flatten"}}, "Flatten has no weights to train"),
        ({"training": {"batch_size": 10**10}}, "batch_size should be less than or equal to 65536"),
    ],
)
def test_a_config_that_cannot_train_gets_one_sentence(tmp_path, sides, sections, message):
    with pytest.raises(InputError, match=message):
        train(sides, tmp_path / "m", config=CONFIG | sections, epochs=1)


@pytest.mark.parametrize(("damage", "message"), [(None, "is not the state of a run"), ({}, "does not fit the network")])
def test_a_state_that_cannot_be_resumed_gets_one_sentence(tmp_path, model, sides, damage, message):
    state = shutil.copytree(f"{model}.run", tmp_path / "m.run") / "resume.pt"
    torch.save(torch.load(state, weights_only=True) | {"network": damage}, state)
    with pytest.raises(InputError, match=message):
        train(sides, tmp_path / "m", resume=True)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_among_the_scans_costs_one_row(tmp_path, model, sides):
    scans = shutil.copytree(sides / "left", tmp_path / "scans")
    for name in ("pipe.nii", "pipe.mhd"):
        os.mkfifo(scans / name)
    done = predict(model, scans, tmp_path / "p.csv")
    assert (done.count, [line.endswith("not a regular file") for line in done.failures]) == (10, [True, True])
