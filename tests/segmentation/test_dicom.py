"""The commands on a DICOM export, from contours to contours."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from pydicom import dcmread

from monai_ext import evaluate, index, pack, predict, train
from monai_ext.errors import InputError
from monai_ext.io.images.dicom.versions import save as save_dicom
from tests.io.studies import box, pet, rtstruct, series, study
from tests.io.writers import AFFINE
from tests.segmentation.cases import rows_of, save, voxels_of

SHAPE, VOXEL = (12, 10, 8), 0.8e-3
MASK = np.zeros(SHAPE, np.uint8)
MASK[2:7, 3:7, 2:5] = 1
DRAWN = [box((2, 3), (7, 7), k) for k in (2, 3, 4)]
QUICK = {"training": {"epochs": 1, "steps_per_epoch": 1}}


@pytest.fixture(autouse=True)
def export(tmp_path, monkeypatch):
    """Each tumour has 8,000 Bq/ml or SUV 4, in a background of 1,000 or 0.5."""
    monkeypatch.chdir(tmp_path)
    for number in range(3):
        own, voxels = study(f"P{number}"), (1000 + number + 7000 * MASK.astype(np.int16))
        image = series(Path(f"x/{number}/pet"), voxels, **own | pet())[0]
        series(Path(f"x/{number}/ct"), voxels // 8 - 1100 - number, **own)
        rtstruct(Path(f"x/{number}/RS"), image, {"Body": [box((0, 0), (9, 9), 0)], f"GTV {number}": DRAWN})


def threshold(**sections):
    """A model that takes all above 2.5 for tumour."""
    network = {"_target_": "torch.nn.Conv3d", "in_channels": 1, "out_channels": 1, "kernel_size": 1}
    torch.save({"weight": torch.ones(1, 1, 1, 1, 1), "bias": torch.tensor([-2.5])}, "w.pt")
    steps = [{"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"}]
    config = {"task": "segmentation", "classes": ["background", "tumour"], "network": network, "preprocessing": steps}
    return pack(config | {"modalities": "pet"} | sections, "w.pt", "m", overwrite=True)


def run(out="o", inputs="x", **flags):
    return rows_of(predict("m", inputs, out, trust=True, backend="torch", **flags).out / "volumes.csv")


@pytest.mark.parametrize("kind", ["nifti", "nrrd", "seg", "rtstruct"])
def test_an_export_to_masks_that_score_against_its_contours(kind):
    threshold()
    with pytest.warns(UserWarning, match="passed over 3 DICOM series, such as x/0/ct: not PT"):
        rows = run(format=kind)
    assert [(row["image"], float(row["ml_tumour"])) for row in rows] == [
        (f"x/{number}/pet", pytest.approx(60 * VOXEL)) for number in range(3)
    ]
    if kind in ("seg", "rtstruct"):  # Found by the series that it refers to.
        Path("o", rows[0]["mask"]).rename("o/anything")
    index("x", "t.csv", modality="PT")
    done = evaluate("o", "t.csv", "e", config={"labels": {"structures": {"tumour": "GTV*"}}})
    assert (done.metrics["dice"], done.count, done.warnings) == (1, 3, ())


@pytest.mark.parametrize("kind", ["nrrd", "seg", "rtstruct"])
def test_resuming_keeps_what_is_done_and_what_was_edited(kind):
    threshold()
    index("x", "t.csv", modality="PT")
    first, second, third = (Path("o", row["mask"]) for row in run(inputs="t.csv", format=kind))
    if kind == "nrrd":
        first.write_bytes(first.read_bytes().replace(b"Name:=tumour", b"Name:=Tumour"))
    else:
        edited = dcmread(first)
        if kind == "seg":
            edited.PixelData = bytes(15) + edited.PixelData[15:]
        else:
            del edited.ROIContourSequence[0].ContourSequence[0]
        save_dicom(edited, first)
    before = first.read_bytes(), second.read_bytes()
    third.unlink()
    rows = run(inputs="t.csv", format=kind)
    assert ((first.read_bytes(), second.read_bytes()), third.exists()) == (before, True)
    assert float(rows[0]["ml_tumour"]) == pytest.approx((60 if kind == "nrrd" else 40) * VOXEL)
    assert "has been edited, so it stays" in rows[0]["warning"]
    with pytest.raises(InputError, match=f"holds results for the mask format {kind}"):
        run(inputs="t.csv")


def test_dicom_output_for_a_nifti_is_refused_before_any_work():
    threshold()
    with pytest.raises(InputError, match=r"o/a.seg.dcm must refer to a DICOM series, and a.nii.gz is not one"):
        run(inputs=["x/0/pet", save(MASK, Path("a.nii.gz"))], format="seg")
    assert not list(Path().glob("o/*.*"))


def test_a_model_keeps_its_units():
    config = threshold() / "config.yaml"
    stored = yaml.safe_load(config.read_text())
    assert (stored["format"], stored["pet_units"], stored["modalities"]) == (2, "suv", ["PT"])
    del stored["pet_units"], stored["modalities"]
    config.write_text(yaml.safe_dump(stored | {"format": 1}))
    run("old", "x/0/pet")
    assert voxels_of(Path("old/pet.nii.gz")).all()
    assert yaml.safe_load((pack(config, "w.pt", "again") / "config.yaml").read_text())["pet_units"] == "stored"


def test_a_pet_with_no_weight_fails_its_row_and_a_named_ct_is_in_doubt():
    threshold()
    series(Path("y"), MASK.astype(np.int16), **pet(PatientWeight=None))
    failed, doubted = run(inputs=["y", "x/0/ct"])
    assert "it has no PatientWeight" in failed["error"]
    assert doubted["warning"] == "x/0/ct is CT, where the model takes PT"
    shutil.rmtree("x/0/pet")
    with pytest.raises(InputError, match="x/0 holds no scans for a model of PT; passed over 1"):
        run("p", "x/0")


def test_a_model_on_a_whole_exports_table_with_another_sites_names():
    threshold(labels={"structures": {"tumour": ["GTV 0", "GTV 1"]}})
    index("x", "t.csv")
    with pytest.warns(UserWarning, match="passed over 3 rows of CT"):
        done = evaluate("m", "t.csv", "e", trust=True)
    assert (done.metrics["dice"], done.count) == (1, 2)
    assert "x/2/RS has no structure for 'tumour'; it has 'Body', 'GTV 2'" in done.failures[0]
    assert evaluate("m", "t.csv", "f", trust=True, config={"labels": {"structures": {"tumour": "gtv*"}}}).count == 3
    with pytest.raises(InputError, match=r"each class in labels.structures must be one of tumour, not 'tumor'"):
        evaluate("m", "t.csv", "g", trust=True, config={"labels": {"structures": {"tumor": "gtv*"}}})
    index("x", "u.csv", modality="CT")
    with pytest.raises(InputError, match=r"takes PT, and u.csv has only CT; run index with --modality PT"):
        run(inputs="u.csv")


def test_training_on_paired_series_and_predicting_on_the_export():
    index("x", "t.csv", channel=["CT", "PT"])
    Path("t.csv").write_text(Path("t.csv").read_text().replace("image_channel_2", "Image Channel 2"))
    train("t.csv", "m", config=QUICK | {"labels": {"structures": {"tumour": "GTV*"}}, "pet_units": "SUV"})
    config = yaml.safe_load(Path("m/config.yaml").read_text())
    assert [config[key] for key in ("classes", "modalities", "pet_units")] == [
        ["background", "tumour"],
        ["CT", "PT"],
        "suv",
    ]
    rows = run(format="rtstruct")
    assert [(row["image"], row["error"], row["warning"]) for row in rows] == [(f"x/{n}/ct", "", "") for n in range(3)]


def test_classes_from_the_structures_that_most_files_have():
    index("x", "t.csv", modality="PT")
    with pytest.warns(UserWarning, match=r"under half of the masks, and are no classes: 'GTV 0' \(1\), 'GTV 1'"):
        train("t.csv", "m", config=QUICK | {"pet_units": "stored"})
    config = yaml.safe_load(Path("m/config.yaml").read_text())
    assert (config["classes"], config["pet_units"]) == (["background", "Body"], "stored")
    train("t.csv", "tuned", config=QUICK, weights="m")
    assert yaml.safe_load(Path("tuned/config.yaml").read_text())["pet_units"] == "stored"
    for number in range(3):
        rtstruct(Path(f"x/{number}/RS"), dcmread(f"x/{number}/pet/0.dcm"), {f"GTV {number}": DRAWN})
    with pytest.raises(InputError, match=r"no structure is in half of the 3 masks, which have 'GTV 0' \(1\)"):
        train("t.csv", "n", config=QUICK)


def test_a_mask_that_lacks_a_segs_second_segment_does_not_score_one():
    from monai_ext.segmentation.mask_formats import MaskFormat
    from tests.io.structures.masks import classes, grid_of

    truth = MASK.copy()
    truth[:3, :3, 7] = 2
    shutil.copytree("x/0/ct", "d/images/a")
    Path("d/labels").mkdir()
    for kind in ("seg", "rtstruct"):
        content, _ = MaskFormat(kind, classes("liver", "spleen"), "").encoded(truth, grid_of("d/images/a"), "")
        Path("d/labels/a.dcm").write_bytes(content)
        save(MASK, Path("p/a.nii.gz"), AFFINE)
        if kind == "rtstruct":
            with pytest.raises(InputError, match=r"a.dcm does not number its structures.*--classes"):
                evaluate("p", "d", kind)
        named = ["background", "liver", "spleen"] if kind == "rtstruct" else None
        scores = evaluate("p", "d", kind, classes=named).metrics["per_class"]
        assert {name: own["dice"] for name, own in scores.items()} == {"liver": 1, "spleen": 0}
