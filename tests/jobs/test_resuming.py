import errno
import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch

from monai_ext.classification import pack, predict
from monai_ext.cohort import loading
from monai_ext.errors import InputError
from monai_ext.io import identity
from monai_ext.jobs import journal, table
from monai_ext.models import preprocessing
from tests.classification.scans_for_tests import CONFIG, PREPROCESSING, edited, read_rows
from tests.io.writers import VOXELS, save, slices, write_itk

KILLED_AT_THE_13TH_SCAN = """
import itertools, os, signal, sys
from monai_ext.classification import predict
from monai_ext.models import preprocessing
load, calls = preprocessing.load_sample, itertools.count(1)
preprocessing.load_sample = lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == 13 else load(*a, **k)
predict(*sys.argv[1:], backend="torch")
"""


@pytest.fixture(scope="module")
def whole(tmp_path_factory, model, sides):
    return predict(model, sides, tmp_path_factory.mktemp("whole") / "p.csv").out.read_bytes()


@pytest.fixture
def loaded(monkeypatch):
    """The names of the scans that are read from here on."""
    names, load = [], preprocessing.load_sample

    def spy(sample, **options):
        names.append(sample.name)
        return load(sample, **options)

    monkeypatch.setattr(preprocessing, "load_sample", spy)
    return names


def test_kill_9_keeps_the_rows_and_the_same_call_finishes(tmp_path, model, sides, whole, loaded):
    out = tmp_path / "p.csv"
    command = [sys.executable, "-c", KILLED_AT_THE_13TH_SCAN, model, sides, out]
    assert subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}).returncode == -signal.SIGKILL
    kept = {row["image"] for row in read_rows(out)}
    assert len(kept) >= 11

    assert predict(model, sides, out).count == 20

    assert out.read_bytes() == whole
    assert not kept & set(loaded)
    assert not list((tmp_path / ".p.csv.job" / "started").iterdir())


@pytest.mark.parametrize("seed", range(8))
def test_writes_torn_at_any_byte_are_mended(tmp_path, model, sides, whole, seed):
    out, random = tmp_path / "p.csv", np.random.default_rng(seed)
    predict(model, sides, out)
    (record,) = tmp_path.glob(".p.csv.job/*.jsonl")
    recorded = record.read_bytes()[: random.integers(record.stat().st_size)]
    record.write_bytes(recorded)
    header, *rows = whole.splitlines(keepends=True)
    finished = recorded.rpartition(b"\n")[0]
    text = b"".join(row for row in rows if row.partition(b",")[0] in finished)
    out.write_bytes(header + text[: random.integers(len(text) + 1)])

    predict(model, sides, out)

    assert out.read_bytes() == whole


@pytest.mark.parametrize(
    ("owner", "name", "fails_at"),
    [(journal.Journal, "add", 7), (table, "write_rows", 7), (identity, "write_files", 2)],
)
@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_loses_nothing(tmp_path, model, sides, whole, monkeypatch, loaded, owner, name, fails_at, number):
    out, write, calls = tmp_path / "p.csv", getattr(owner, name), iter(range(1, 99))

    def filling(*arguments):
        if next(calls) >= fails_at:
            raise OSError(number, "No space left")
        return write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, filling)
        with pytest.raises(OSError, match="No space left"):
            predict(model, sides, out, backend="torch")
    loaded.clear()
    predict(model, sides, out, backend="torch")
    assert out.read_bytes() == whole
    assert len(loaded) <= 14


def test_a_scan_that_kills_every_run_gets_a_row_in_the_end(tmp_path, model, sides, monkeypatch):
    class Death(BaseException):
        pass

    load, out, markers, left = preprocessing.load_sample, tmp_path / "p.csv", tmp_path / ".p.csv.job" / "started", []

    def deadly(sample, **options):
        if sample.name == str(sides / "left" / "3.nii.gz"):
            left[:] = markers.iterdir()
            raise Death
        return load(sample, **options)

    monkeypatch.setattr(preprocessing, "load_sample", deadly)
    for _ in range(3):
        with pytest.raises(Death):
            predict(model, sides, out)
        for mark in left:  # A real death cleans nothing up.
            mark.touch()
    done = predict(model, sides, out)
    assert done.count == 19
    assert "3.nii.gz: the process died 3 times on this scan" in done.failures[0]


def test_only_new_changed_and_failed_scans_are_scored_again(tmp_path, model, sides, loaded):
    scans, out = shutil.copytree(sides / "left", tmp_path / "scans"), tmp_path / "p.csv"
    (scans / "5.nii.gz").write_bytes(b"")
    assert predict(model, scans, out).count == 9
    for name in ("0.nii.gz", "5.nii.gz", "7new.nii.gz"):
        shutil.copy(sides / "right" / "0.nii.gz", scans / name)
    loaded.clear()

    predict(model, scans, out)

    assert {Path(name).name for name in loaded} == {"0.nii.gz", "5.nii.gz", "7new.nii.gz"}
    expected = [(str(scan), "right" if str(scan) in loaded else "left") for scan in sorted(scans.iterdir())]
    assert [(row["image"], row["prediction"]) for row in read_rows(out)] == expected


def write_split_scan(folder, name, voxels):
    """Write a scan of several files. Once the named file exists, it is left as it is."""
    folder.mkdir(exist_ok=True)
    if name == "0.dcm":
        series = slices(voxels, SeriesInstanceUID="1.2.3")
        for number in range((folder / name).exists(), len(series)):
            save(folder, [series[number]], f"{number}.dcm")
    elif (folder / name).exists():
        (folder / "a.raw").write_bytes(voxels.tobytes(order="F"))
    else:
        write_itk(folder / name, voxels)
    return folder / name


@pytest.mark.parametrize("name", ["a.mhd", "a.nhdr", "0.dcm"])
def test_a_change_behind_the_named_file_is_noticed(tmp_path, model, loaded, name):
    scans, out = tmp_path / "scans", tmp_path / "p.csv"
    scan = write_split_scan(scans, name, VOXELS)
    before = predict(model, scan, out, backend="torch").out.read_bytes()
    (scans / "notes.txt").touch()
    assert predict(model, scan, out, backend="torch").out.read_bytes() == before
    assert len(loaded) == 1

    write_split_scan(scans, name, 1000 - VOXELS)
    for _ in range(2):
        predict(model, scan, out, backend="torch")

    assert len(loaded) == 2
    assert before != out.read_bytes() == predict(model, scan, tmp_path / "fresh.csv").out.read_bytes()


def test_rows_of_another_model_or_other_settings_are_not_mixed_in(tmp_path, model, sides, whole):
    out = predict(model, sides, tmp_path / "p.csv").out
    weights = torch.load(f"{model}.run/resume.pt", weights_only=True)["network"]
    torch.save(weights | {"head.bias": weights["head.bias"] + 1}, tmp_path / "c.pt")
    others = pack(CONFIG, tmp_path / "c.pt", tmp_path / "m"), edited(model, tmp_path, preprocessing=PREPROCESSING[:2])
    for other in others:
        with pytest.raises(InputError, match=r"p\.csv holds results from another model; .*--overwrite"):
            predict(other, sides, out)
    with pytest.raises(InputError, match="holds results for tta 1, not 2"):
        predict(model, sides, out, tta=2)
    assert out.read_bytes() == whole
    assert predict(shutil.copytree(model, tmp_path / "moved"), sides, out).backend == ""

    predict(others[1], sides, out, overwrite=True)
    assert not set(out.read_bytes().splitlines()[1:]) & set(whole.splitlines())
    out.unlink()
    assert predict(model, sides, out).out.read_bytes() == whole


def test_a_table_that_the_job_did_not_write_is_spared(tmp_path, model, sides, whole):
    out = tmp_path / "p.csv"
    out.write_bytes(whole)
    with pytest.raises(InputError, match="no record of the model"):
        predict(model, sides, out)
    predict(model, sides, out, overwrite=True)
    corrected = whole.replace(b",left,", b",right,", 1)
    out.write_bytes(corrected)
    with pytest.raises(InputError, match=r"has been changed: .* row for .*0\.nii\.gz"):
        predict(model, sides, out)
    assert out.read_bytes() == corrected
    (tmp_path / "q.details.csv").write_text("mine")
    with pytest.raises(InputError, match=r"q\.details\.csv exists and is not"):
        predict(model, sides, tmp_path / "q.csv")


def test_no_volume_outlives_its_row(tmp_path, model, sides, monkeypatch):
    load, volumes, alive = preprocessing.load_sample, [], []

    def spy(sample, **options):
        alive.append(sum(volume() is not None for volume in volumes))
        scan = load(sample, **options)
        volumes.append(weakref.ref(scan.untyped_storage()))
        return scan

    monkeypatch.setattr(preprocessing, "load_sample", spy)

    gc.disable()  # A cycle would hold a volume until the collector happened to run.
    try:
        predict(model, sides, tmp_path / "p.csv")
    finally:
        gc.enable()
    assert max(alive) <= torch.get_num_threads()
    assert all(volume() is None for volume in volumes)


def test_a_reader_that_raises_anything_costs_one_row(tmp_path, model, sides, monkeypatch):
    read = loading.read_scan_beside
    monkeypatch.setattr(
        loading, "read_scan_beside", lambda path, *a, **k: {}["tag"] if path.name == "3.nii.gz" else read(path, *a, **k)
    )
    done = predict(model, sides / "left", tmp_path / "p.csv")
    assert (done.count, done.failures) == (9, (f"{sides / 'left' / '3.nii.gz'}: it raised KeyError: 'tag'",))


def test_a_death_just_after_a_result_is_not_held_against_the_scan(tmp_path, model, sides):
    predict(model, sides / "left" / "0.nii.gz", tmp_path / "p.csv")
    (record,) = tmp_path.glob(".p.csv.job/*.jsonl")
    mark = record.parent / "started" / f"{json.loads(record.read_bytes())['key']}-status.0"
    mark.touch()
    assert predict(model, sides / "left" / "0.nii.gz", tmp_path / "p.csv").backend == ""
    assert not mark.exists()


def test_a_change_in_the_users_own_code_is_noticed(tmp_path, model, sides, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    step = "class Own:\n    def __call__(self, data):\n        import own_helper\n"
    (tmp_path / "own_step.py").write_text(step + "        return {'image': own_helper.changed(data['image'])}")
    folder, found = edited(model, tmp_path, preprocessing=[*PREPROCESSING, {"_target_": "own_step.Own"}]), []
    for result in ("image", "image", "image.flip(1)"):
        (tmp_path / "own_helper.py").write_text(f"def changed(image):\n    return {result}")
        done = predict(folder, sides / "left" / "0.nii.gz", tmp_path / "p.csv", trust=True, backend="torch")
        found.append((done.backend, read_rows(done.out)[0]["prediction"]))
        del sys.modules["own_step"], sys.modules["own_helper"]
    assert found == [("torch", "left"), ("", "left"), ("torch", "right")]
