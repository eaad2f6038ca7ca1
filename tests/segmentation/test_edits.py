"""What a user has corrected is never destroyed, and one job's results are never replaced by another's."""

import os
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK

from monai_ext import classification
from monai_ext.errors import InputError
from monai_ext.segmentation import evaluate, predict
from monai_ext.segmentation import predictor as segmenting
from tests.segmentation.cases import blobs, rows_of, save, voxels_of

MASK = Path("out/case1.nii.gz")


def edit_in_nibabel(path):
    image = nibabel.load(path)
    voxels = np.asarray(image.dataobj).copy()
    voxels[:9] = 1
    nibabel.Nifti1Image(voxels, None, image.header).to_filename(path)


def edit_in_simpleitk(path):
    image = SimpleITK.ReadImage(path)
    voxels = SimpleITK.GetArrayFromImage(image)
    voxels[..., :9] = 1
    (edited := SimpleITK.GetImageFromArray(voxels)).CopyInformation(image)
    SimpleITK.WriteImage(edited, path)


@pytest.mark.parametrize("edit", [edit_in_nibabel, edit_in_simpleitk])
def test_a_corrected_mask_outlives_whatever_happens_to_its_scan(segmenter, cohort, run, edit):
    predict(segmenter, "data/images", "out")
    edit(str(MASK))
    corrected, scan = MASK.read_bytes(), cohort / "images/case1.nii.gz"

    os.utime(scan)
    status, _, complaints = run("predict", segmenter, "data/images", "--out", "out")
    assert (status, MASK.read_bytes()) == (0, corrected)
    assert "case1.nii.gz has been edited, so it stays;" in complaints
    row = rows_of(Path("out/volumes.csv"))[1]
    assert float(row["ml_liver"]) == pytest.approx((voxels_of(MASK) == 1).sum() * 1.6e-3)
    assert "has been edited" in row["warning"]
    assert predict(segmenter, "data/images", "out").backend == ""

    scan.write_bytes(b"")
    predict(segmenter, "data/images", "out")
    row = rows_of(Path("out/volumes.csv"))[1]
    assert (row["mask"], row["error"], MASK.read_bytes()) == ("", "the file is empty", corrected)

    save(blobs(7)[0], scan)
    assert "although its scan has changed" in predict(segmenter, "data/images", "out").warnings[0]
    assert MASK.read_bytes() == corrected

    with pytest.warns(UserWarning, match=r"kept as case1\.backup-1\.nii\.gz"):
        assert predict(segmenter, "data/images", "out", overwrite=True).warnings == ()
    assert Path("out/case1.backup-1.nii.gz").read_bytes() == corrected != MASK.read_bytes()
    assert len(list(Path("out").glob("[!.]*"))) == 5


def test_a_mask_that_is_corrected_while_the_network_runs_stays(segmenter, cohort, monkeypatch):
    predict(segmenter, "data/images", "out")
    save(blobs(7)[0], cohort / "images/case1.nii.gz")
    run = segmenting.MaskPredictor.run
    monkeypatch.setattr(segmenting.MaskPredictor, "run", lambda *given: (edit_in_nibabel(MASK), run(*given))[1])
    assert "has been edited" in predict(segmenter, "data/images", "out").warnings[0]
    assert (voxels_of(MASK)[:9] == 1).all()


def test_a_scan_that_is_put_back_gets_its_own_mask_back(segmenter, cohort):
    scan = cohort / "images/case1.nii.gz"
    first = predict(segmenter, scan, "out") and MASK.read_bytes()
    for seed in (7, 1):
        save(blobs(seed)[0], scan)
        predict(segmenter, scan, "out")
        assert (MASK.read_bytes() == first) == (seed == 1)


def test_a_corrected_mask_does_not_raise_the_models_scores(segmenter, cohort):
    before = evaluate(segmenter, "data/", "out").metrics
    shutil.copy("data/labels/case1.nii.gz", "out/masks/case1.nii.gz")
    with Path("out/report.html").open("a") as report:
        report.write("<p>My notes")
    after = evaluate(segmenter, "data", "out").metrics
    assert after == before | {"warned": 1}
    assert Path("out/masks/case1.nii.gz").read_bytes() == Path("data/labels/case1.nii.gz").read_bytes()
    assert Path("out/report.backup-1.html").read_text("utf-8").endswith("My notes")


def test_one_evaluation_never_replaces_another(segmenter, model, sides, cohort):
    for tool in ("first", "second"):
        shutil.copytree("data/labels", tool)
    rows = [f"images/case{n}.nii.gz,labels/case{n}.nii.gz,../second/case{n}.nii.gz,test" for n in range(3)]
    for name in ("a.csv", "b.csv"):
        Path("data", name).write_text("\n".join(["image,label,rater,split", *rows]))
    evaluate("first", "data/a.csv", "out")
    classification.evaluate(model, sides / ".", "classes", positive_class="left")
    before = {path: path.read_bytes() for folder in ("out", "classes") for path in Path(folder).glob("[!.]*")}
    for other, cause in [
        (lambda: evaluate("second", "data/a.csv", "out"), r"for the masks \.\./first, not \.\./second"),
        (lambda: evaluate("first", "data/b.csv", "out"), "for the data"),
        (lambda: evaluate("first", "data/a.csv", "out", label_column="rater"), "for the label column label, not rater"),
        (lambda: evaluate("first", "data/a.csv", "out", split="all"), "for the split test, not all"),
        (lambda: evaluate(segmenter, "data/a.csv", "out"), "from another model"),
        (lambda: evaluate(segmenter, "data", "classes"), r"metrics\.json exists and is not from this job"),
        (lambda: classification.evaluate(model, sides, "out"), r"metrics\.json exists and is not from this job"),
        (lambda: classification.predict(model, sides, "classes/predictions.csv"), "which this command does not have"),
    ]:
        with pytest.raises(InputError, match=cause):
            other()
    assert before == {path: path.read_bytes() for folder in ("out", "classes") for path in Path(folder).glob("[!.]*")}


def test_other_scans_of_the_same_names_are_refused_and_a_moved_study_is_not(segmenter, cohort):
    Path("list.csv").write_text("image\ncase0\n")
    predict(segmenter, "list.csv", "data/out", scans="data/images")
    shutil.copytree("data/images", "later")
    with pytest.raises(InputError, match=r"holds results for other files: its case0 is data/images/case0\.nii\.gz"):
        predict(segmenter, "list.csv", "data/out", scans="later")
    shutil.copytree("data", "copy")
    assert predict(segmenter, "list.csv", "copy/out", scans="copy/images").backend == ""


def test_results_stay_until_their_successors_are_whole(segmenter, cohort, monkeypatch):
    evaluate(shutil.copytree("data/labels", "tool"), "data", "out")
    names = ("cases.csv", "metrics.json", "report.html", "view.json")
    before = {name: Path("out", name).read_bytes() for name in names}

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(segmenting.MaskPredictor, "start", interrupt)
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                evaluate(segmenter, "data", "out", overwrite=True)
    assert before == {name: Path("out", name.replace(".", ".previous.")).read_bytes() for name in before}
    assert not Path("out/metrics.json").exists()
    evaluate(segmenter, "data", "out")
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == sorted([*before, "masks"])
