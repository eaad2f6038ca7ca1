"""No mask is lost, replaced or left half written."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from monai_ext import classification
from monai_ext.errors import InputError
from monai_ext.segmentation import predict
from tests.segmentation.cases import blobs, rows_of, save, voxels_of

KILLED_WHILE_WRITING = """
import os, pathlib, signal, sys
from monai_ext.segmentation import predict
replace = pathlib.Path.replace
def die(draft, target):
    if target.name == "case2.nii.gz":
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(draft, target)
pathlib.Path.replace = die
predict(*sys.argv[1:], backend="torch")
"""


def masks_in(folder):
    return {path.name: voxels_of(path).tolist() for path in Path(folder).glob("*.nii.gz")}


def test_one_bad_scan_costs_one_row(segmenter, cohort, run):
    (cohort / "images/empty.nii.gz").touch()
    save(np.stack([blobs(0)[0]] * 2, -1), cohort / "images/two.nii.gz")
    status, said, complaints = run("predict", segmenter, "data/images", "--out", "out")
    assert (status, said.splitlines()[0]) == (1, "Segmented 3 of 5 scans. Wrote out/volumes.csv.")
    assert "data/images/two.nii.gz: it has 2 channels, and the network takes 1" in complaints
    rows = rows_of(Path("out/volumes.csv"))
    assert [row["mask"] for row in rows] == [*sorted(masks_in("out")), "", ""]
    assert rows[3]["error"] == "the file is empty"


def test_scans_of_one_name_get_a_mask_each(segmenter, cohort):
    names = ["a/imaging.nii.gz", "b/Imaging.nii.gz", "b/x.nii", "b/x.nii.gz", "a_imaging.nii.gz", "=1.nii"]
    scans = [save(blobs(seed)[0], Path(name)) for seed, name in enumerate(names)]
    table = predict(segmenter, [*scans, scans[0]], "out").dataframe()
    assert len({name.casefold() for name in table["mask"]}) == len(masks_in("out")) == 6
    assert (table["mask"][1], table["ml_liver"].nunique()) == ("b_Imaging.nii.gz", 6)
    assert rows_of(Path("out/volumes.csv"))[5]["mask"] == "'=1.nii.gz"
    for name, volume in zip(table["mask"], table["ml_liver"], strict=True):
        assert (voxels_of(Path("out", name)) == 1).sum() * 1.6e-3 == pytest.approx(volume, rel=1e-5)


def test_a_killed_job_leaves_whole_masks_and_resumes(segmenter, cohort):
    job = [sys.executable, "-c", KILLED_WHILE_WRITING, segmenter, "data/images", "out"]
    assert subprocess.run(job, env=os.environ | {"OMP_NUM_THREADS": "1"}).returncode == -signal.SIGKILL
    predict(segmenter, "data/images", "whole", backend="torch")
    whole, left = masks_in("whole"), masks_in("out")
    assert left
    assert left == {name: whole[name] for name in left.keys() - {"case2.nii.gz"}}
    predict(segmenter, "data/images", "out", backend="torch")
    assert (masks_in("out"), list(Path("out").glob(".*partial"))) == (whole, [])
    assert Path("out/volumes.csv").read_bytes() == Path("whole/volumes.csv").read_bytes()


def test_a_second_run_mends_only_what_has_changed(segmenter, cohort):
    predict(segmenter, "data/images", "out")
    before, stamp = masks_in("out"), os.stat("out/case0.nii.gz").st_mtime_ns
    os.remove("out/case1.nii.gz")
    (cohort / "images/case2.nii.gz").write_bytes(b"")
    assert predict(segmenter, "data/images", "out").count == 2
    assert masks_in("out") == before
    assert os.stat("out/case0.nii.gz").st_mtime_ns == stamp


def test_other_files_are_never_replaced_unasked(segmenter, cohort):
    with pytest.raises(InputError, match=r"labels/case0\.nii\.gz exists and is not from this job"):
        predict(segmenter, "data/images", "data/labels")
    with pytest.raises(InputError, match=r"an output would replace the input data/images/case0\.nii\.gz"):
        predict(segmenter, "data/images/case0.nii.gz", "data/images", overwrite=True)
    with pytest.raises(InputError, match="where masks would be taken for scans"):
        predict(segmenter, "data", "data/out")
    predict(segmenter, "data/images/case0.nii.gz", "out")
    save(blobs(0)[1], Path("out/case1.nii.gz"))
    with pytest.raises(InputError, match=r"out/case1\.nii\.gz exists and is not from this job"):
        predict(segmenter, "data/images", "out")


def test_two_processes_share_the_job(segmenter, cohort):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    job = ["-m", "monai_ext", "evaluate", segmenter, "data", "--out", "out", "--backend", "torch"]
    done = subprocess.run([*launch, *job], capture_output=True, encoding="utf-8", check=True, timeout=300)
    assert done.stdout.count("on 3 scans") == 1
    assert len(list(Path("out/.cases.csv.job").glob("*.jsonl"))) == 2
    assert masks_in("out/masks") == masks_in(predict(segmenter, "data/images", "one", backend="torch").out)


def test_what_is_for_classifiers_is_refused(segmenter, cohort, run):
    with pytest.raises(InputError, match="is for segmentation"):
        classification.Classifier.load(segmenter)
    assert run("predict", segmenter, "data/images", "--out", "a", "--explain", "maps")[::2] == (
        2,
        "error: --explain is not for segmentation\n",
    )
