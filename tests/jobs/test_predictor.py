"""A job needs nothing of classification: a predictor with no network gets rows, failures and resuming all the same."""

import numpy as np
import pytest

from monai_ext.cohort.loading import ScanError
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.jobs.resume import open_job
from monai_ext.jobs.runner import run_job
from monai_ext.tasks.predictor import Predictor, Result

SAMPLES = [Sample(name, np.full((2, 2, 2), value)) for name, value in zip("abcd", [1, -1, 3, 0], strict=True)]


class Adding(Predictor):
    columns, code = ("sum",), "first"

    def __init__(self, folder, factor=1):
        self.folder, self.settings, self.prepared = folder, {"model": "none", "factor": factor}, []

    def start(self, trials, count, threads):
        self.count = count

    def prepare(self, sample):
        self.prepared.append(sample.name)
        if sample.source.min() < 0:
            raise ScanError(f"{sample.name}: it is negative")
        return sample

    def run(self, prepared):
        return int(prepared.source.sum()) * self.settings["factor"]

    def finish(self, prepared, output):
        return Result({"sum": output}, () if output else ("it is blank",)), [b"done"]

    def files_of(self, sample, key):
        return [self.folder / sample.name]


def finish(task):
    with pytest.warns(UserWarning, match="d: it is blank"):
        return run_job(open_job(task, SAMPLES, task.folder / "sums.csv", overwrite=False), progress=False)


def test_each_scan_gets_a_row_in_its_place(tmp_path):
    done, entries = finish(Adding(tmp_path))
    assert done.out.read_text().splitlines() == [
        "image,sum,error,warning",
        "a,8,,",
        "b,,it is negative,",
        "c,24,,",
        "d,0,,it is blank",
    ]
    assert (done.count, done.failures, done.warnings) == (3, ("b: it is negative",), ("d: it is blank",))
    assert [entry.sample for entry in entries] == SAMPLES
    assert (tmp_path / "sums.details.csv").read_text().splitlines()[-1] == "d,it is blank"


def test_a_second_run_does_only_what_failed_or_lost_its_files(tmp_path):
    before = finish(Adding(tmp_path))[0].out.read_bytes()
    (tmp_path / "c").unlink()
    done, _ = finish(task := Adding(tmp_path))
    assert (sorted(task.prepared), task.count, done.out.read_bytes()) == (["b", "c"], 2, before)
    with pytest.raises(InputError, match="holds results for factor 1, not 2"):
        open_job(Adding(tmp_path, 2), SAMPLES, done.out, overwrite=False)


def test_new_code_does_every_scan_again_and_the_old_table_stays_until_then(tmp_path, monkeypatch):
    before = finish(Adding(tmp_path))[0].out.read_bytes()
    monkeypatch.setattr(Adding, "code", "second")
    for _ in range(2):  # Both are killed at once.
        open_job(Adding(tmp_path), SAMPLES, tmp_path / "sums.csv", overwrite=False)
    assert (tmp_path / "sums.previous.csv").read_bytes() == before
    finish(task := Adding(tmp_path))
    assert sorted(task.prepared) == list("abcd")
    assert sorted(path.name for path in tmp_path.glob("sums*")) == ["sums.csv", "sums.details.csv"]
