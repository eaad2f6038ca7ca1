import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from sklearn import metrics

from monai_ext.classification import evaluate, predict
from monai_ext.errors import InputError
from tests.classification.scans_for_tests import (
    PREPROCESSING,
    edited,
    probabilities,
    read_rows,
    write_scan,
    write_sides,
)


def test_a_bad_scan_costs_only_its_row(tmp_path, sides, model):
    scans = shutil.copytree(sides / "left", tmp_path / "scans")
    voxels = nib.load(scans / "0.nii.gz").get_fdata()
    (scans / "1cut.nii.gz").write_bytes((scans / "0.nii.gz").read_bytes()[:999])
    write_scan(scans / "2nan.nii", np.where(voxels == voxels.max(), np.nan, voxels))
    write_scan(scans / "3two.nii", np.stack([voxels, voxels], -1))
    (scans / "4.mha").touch()

    done = predict(model, scans, tmp_path / "p.csv")
    predict(model, sides / "left", tmp_path / "clean.csv")

    rows = read_rows(tmp_path / "p.csv")
    assert list(rows[0]) == ["image", "prediction", "p_left", "p_right", "error", "warning"]
    assert [row["image"] for row in rows] == sorted(map(str, scans.iterdir()))
    failed = [row for row in rows if row["error"]]
    for row, cause in zip(failed, ["truncated", "1 voxel is NaN", "2 channel", "MetaImage"], strict=True):
        assert cause in row["error"]
        assert row["prediction"] == row["p_left"] == row["p_right"] == ""
    clean = [(row["prediction"], row["p_left"]) for row in read_rows(tmp_path / "clean.csv")]
    assert [(row["prediction"], row["p_left"]) for row in rows if not row["error"]] == clean
    assert (done.count, len(done.failures)) == (10, 4)


def test_scans_need_not_share_a_shape_and_nan_can_be_filled(tmp_path, model):
    folder = edited(model, tmp_path, preprocessing=[{"_target_": "SignalFillEmptyd", "keys": "image"}])
    scans = [write_scan(tmp_path / f"{size}.nii", np.full((size,) * 3, np.nan)) for size in (5, 9)]
    with pytest.warns(UserWarning, match=r"5\.nii: .*125 voxels are NaN"):
        assert predict(folder, scans, tmp_path / "p.csv").count == 2


def test_any_axis_order_gives_the_same_probabilities(tmp_path, sides, model):
    image = nib.load(sides / "right" / "0.nii.gz")
    for codes in ("RAS", "LPS", "AIL", "PSR"):
        image.as_reoriented(nib.orientations.axcodes2ornt(codes)).to_filename(tmp_path / f"{codes}.nii")
    predict(model, tmp_path, tmp_path / "p.csv")
    found = probabilities(tmp_path / "p.csv")
    np.testing.assert_allclose(found, np.tile(found[0], (4, 1)), atol=1e-6)
    assert found[0, 1] > 0.9


def test_table_input_keeps_its_names_order_and_repeats(tmp_path, sides, model):
    for name in ('a,"b".nii.gz', "=1+1.nii.gz"):
        shutil.copy(sides / "left" / "0.nii.gz", tmp_path / name)
    (tmp_path / "list.csv").write_text('Image\n=1+1.nii.gz\ngone.nii\n"a,""b"".nii.gz"\n=1+1.nii.gz\n')
    for _ in range(2):
        predict(model, tmp_path / "list.csv", tmp_path / "p.csv")
    assert [(row["image"], row["prediction"]) for row in read_rows(tmp_path / "p.csv")] == [
        ("'=1+1.nii.gz", "left"),
        ("gone.nii", ""),
        ('a,"b".nii.gz', "left"),
        ("'=1+1.nii.gz", "left"),
    ]


def test_other_files_and_other_results_are_not_overwritten(tmp_path, sides, model):
    out = tmp_path / "p.csv"
    out.write_text("image,label\na,b\n")
    with pytest.raises(InputError, match=r"p\.csv exists and is not a predictions table"):
        predict(model, sides, out)
    assert out.read_text() == "image,label\na,b\n"
    predict(model, sides / "left", out, overwrite=True)
    with pytest.raises(InputError, match="holds results for other scans"):
        predict(model, sides / "right", out)
    predict(model, sides, out)
    assert len(read_rows(out)) == 20


def test_a_model_folder_needs_trust_to_write_or_import(tmp_path, sides, model):
    saver = {"_target_": "SaveImaged", "keys": "image", "output_dir": str(tmp_path / "saved"), "print_log": False}
    folder = edited(model, tmp_path, preprocessing=[*PREPROCESSING, saver])
    scan = sides / "left" / "0.nii.gz"
    with pytest.raises(InputError, match=r"config\.yaml: SaveImaged is not among .*; pass --trust"):
        predict(folder, scan, tmp_path / "p.csv")
    assert not (tmp_path / "saved").exists()
    assert predict(folder, scan, tmp_path / "p.csv", trust=True).count == 1
    assert (tmp_path / "saved").exists()


def test_evaluate_scores_the_test_split_as_scikit_learn_does(tmp_path, model):
    write_sides(tmp_path, 4, seed=2)
    labels = ["left", "right", "left", "left", "right", "right", "left", "right"]  # Two of them are wrong.
    scans = [f"{side}/{number}.nii.gz" for side in ("left", "right") for number in range(4)]
    rows = [f"{scan},{label},test" for scan, label in zip(scans, labels, strict=True)]
    (tmp_path / "t.csv").write_text("\n".join(["image,label,split", "x.nii,left,train", *rows, "y.nii,left,test"]))

    for _ in range(2):
        done = evaluate(model, tmp_path / "t.csv", tmp_path / "e")

    stored = json.loads((tmp_path / "e" / "metrics.json").read_text())
    scores = [float(row["p_right"]) for row in read_rows(tmp_path / "e" / "predictions.csv")[:8]]
    assert stored == done.metrics
    assert (stored["count"], stored["failed"], stored["accuracy"], stored["split"]) == (8, 1, 0.75, "test")
    assert stored["auc"] == metrics.roc_auc_score(labels, scores)


def test_evaluate_spares_another_metrics_file(tmp_path, sides, model):
    (tmp_path / "metrics.json").write_text('{"dice": 0.9}')
    with pytest.raises(InputError, match=r"metrics\.json exists and is not from this job"):
        evaluate(model, sides, tmp_path)
    assert (tmp_path / "metrics.json").read_text() == '{"dice": 0.9}'


def test_only_ten_doubts_are_shown_and_the_rest_are_counted(tmp_path, model):
    scan = write_scan(tmp_path / "a.nii", np.random.default_rng(0).random((10, 10, 10)))
    with pytest.warns(UserWarning, match="far from|more scans") as shown:
        done = predict(model, [scan] * 12, tmp_path / "p.csv", backend="torch")
    assert len(done.warnings) == 12
    assert str(shown[10].message).startswith("2 more scans have warnings")


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"network": {"_target_": "Flipd", "keys": "image"}}, "Flipd does not build a torch module"),
        ({"preprocessing": [{"_target_": "StatsHandler"}]}, "StatsHandler in preprocessing is not a transform"),
        (
            {"preprocessing": [{"_target_": "SplitDimd", "keys": "image", "dim": 1, "list_output": True}]},
            "several images",
        ),
    ],
)
def test_a_component_of_the_wrong_kind_is_named(tmp_path, sides, model, sections, message):
    with pytest.raises(InputError, match=message):
        predict(edited(model, tmp_path, **sections), sides, tmp_path / "p.csv", backend="torch", trust=True)


def test_a_file_or_folder_in_the_wrong_place_is_spared(tmp_path, sides, model):
    (tmp_path / "metrics.json").write_text("mine")
    with pytest.raises(InputError, match="is a folder; name a CSV file"):
        predict(model, sides, tmp_path, overwrite=True)
    with pytest.raises(InputError, match="is a file; name a folder for --explain"):
        predict(model, sides, tmp_path / "p.csv", explain=tmp_path / "metrics.json")
    with pytest.raises(InputError, match="is a file; name a folder"):
        evaluate(model, sides, tmp_path / "metrics.json")
    with pytest.raises(InputError, match="is not from this job"):
        evaluate(model, sides, tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("metrics.json", "mine")]
