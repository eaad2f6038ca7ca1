"""An export as hospitals make them, to a table."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
from openpyxl import Workbook
from pydicom import uid

from monai_ext import index
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.masked import masked_samples
from monai_ext.errors import InputError
from monai_ext.io import read_scan
from monai_ext.io.images.dicom import reading
from monai_ext.io.images.dicom import series as dicom_series
from tests.io.studies import box, pet, rtstruct, series, study
from tests.io.writers import VOXELS, enhanced, save, slices
from tests.segmentation.cases import rows_of

GTV = {"GTV": [box((0, 0), (2, 2), 1)]}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listed(*columns, **flags):
    return [tuple(row[name] for name in columns) for row in rows_of(index("x", "t.csv", overwrite=True, **flags).out)]


def reasons():
    return {row["path"]: f"{row['reason']}: {row['detail']}" for row in rows_of(Path("t.passed_over.csv"))}


def test_a_messy_export(monkeypatch):
    own = study("=P1")
    ct = series(Path("x/a/ct"), **own | {"SeriesDescription": "test"})
    rtstruct(Path("x/elsewhere/RS.1.2"), ct[0], GTV | {"Body": []})
    series(Path("x/flat"), name="IM1{}", **study("P2", Modality="MR"))
    series(Path("x/flat"), name="IM2{}", **study("P2"))
    series(Path("x/a/scout"), **own | {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]})
    (volume := enhanced()).update(study("P3"))
    save(Path("x/b"), [volume])
    series(Path("x/gap"))
    Path("x/gap/1.dcm").unlink()
    (again := copy.deepcopy(ct[1])).SOPInstanceUID = uid.generate_uid()
    save(Path("x/a/ct"), [again], "copy.dcm")
    rtstruct(Path("x/orphan.dcm"), slices(**study())[0], GTV)
    rtstruct(Path("x/plan.dcm"), ct[0], {}, SOPClassUID=uid.RTPlanStorage, Modality="RTPLAN")
    Path("x/viewer.exe").write_text("")
    Path("x/a.nii").write_text("")
    with monkeypatch.context() as patch:
        patch.setattr(reading, "pixels_of", None)
        assert listed("image", "label", "group", "modality", "size", "structures") == [
            ("x/a/ct", "x/elsewhere/RS.1.2", "'=P1", "CT", "6x5x4", "GTV, Body"),
            ("x/b/0.dcm", "", "P3", "CT", "6x5x4", ""),
            ("x/flat/IM10", "", "P2", "MR", "6x5x4", ""),
            ("x/flat/IM20", "", "P2", "CT", "6x5x4", ""),
        ]
    assert {path: reason[:44] for path, reason in reasons().items()} == {
        "x/a/scout/0.dcm": "a localizer: ",
        "x/a.nii": "not DICOM: ",
        "x/gap/0.dcm": "cannot be read as one volume: a slice is mis",
        "x/orphan.dcm": "contours of a series that is not in the expo",
        "x/plan.dcm": "no image (RT Plan): ",
        "x/viewer.exe": "no known format: ",
    }
    for (image,) in listed("image"):
        np.testing.assert_array_equal(read_scan(image)[0], VOXELS)
    with pytest.warns(UserWarning, match="left out 3 rows with no contours"):
        (sample,) = masked_samples("t.csv", None, Layout()).samples
    assert (sample.masks, sample.split) == ((Path("x/elsewhere/RS.1.2"),), None)
    assert listed("image", modality="mri") == [("x/flat/IM10",)]
    assert listed("image", modality=["ct,pt"], description="TES") == [("x/a/ct",)]


def test_echoes_and_series_that_no_path_names_are_passed_over():
    own, images = study(), series(Path("x/good"))
    echoes = slices(**own, SeriesInstanceUID="1.2") + slices(**own, SeriesInstanceUID="1.2", InstanceNumber=9)
    save(Path("x/echoes"), echoes)
    for number, spread in enumerate((slices(**own), slices(**own))):
        save(Path("x/cd/1"), spread[:2], f"{number}_{{}}.dcm")
        save(Path("x/cd/2"), spread[2:], f"{number}_{{}}.dcm")
    assert listed("image", "study") == [("x/good", images[0].StudyInstanceUID)]
    assert "echoes or time points" in reasons()["x/echoes/0.dcm"]
    assert "hold other series too" in reasons()["x/cd/1/1_0.dcm"]


def test_of_several_contours_the_newest_that_is_not_ours():
    (image, *_) = series(Path("x/ct"))
    rtstruct(Path("x/a.dcm"), image, {"Heart": []}, StructureSetDate="20200101")
    rtstruct(Path("x/b.dcm"), image, GTV, StructureSetDate="20210101")
    rtstruct(Path("x/c.dcm"), image, GTV, StructureSetDate="20220101", Manufacturer="monai_ext")
    assert listed("label") == [("x/b.dcm",)]
    assert reasons()["x/a.dcm"] == "further contours of a scan: its label is x/b.dcm"
    assert listed("label", structure="heart") == [("x/a.dcm",)]
    assert reasons()["x/b.dcm"] == "contours without the wanted structure: it has GTV"


def test_contours_stay_with_their_patient_when_an_anonymiser_gave_all_one_uid():
    for patient in "ab":
        rtstruct(
            Path(f"x/{patient}/rs.dcm"),
            series(Path(f"x/{patient}/ct"), **study(patient, SeriesInstanceUID="1.2", FrameOfReferenceUID="1.3"))[0],
            GTV,
        )
    assert listed("image", "label") == [("x/a/ct", "x/a/rs.dcm"), ("x/b/ct", "x/b/rs.dcm")]


def test_a_studys_series_as_channels():
    for name in "abcde":
        own = study(name)
        series(Path(f"x/{name}/pet"), **own | pet())
        series(Path(f"x/{name}/raw"), **own | pet(CorrectedImage=["DECY"]))
        if name != "b":
            ct = series(Path(f"x/{name}/ct"), **own | ({"FrameOfReferenceUID": "1.2"} if name == "c" else {}))
        if name in "de":
            series(Path(f"x/{name}/thin"), **own | {"SeriesDescription": "Lung 1mm"})
    rtstruct(Path("x/e/rs.dcm"), ct[0], GTV)
    assert listed("image", "image_channel_2", "label", "modality", channel=["pet", "CT"]) == [
        ("x/a/pet", "x/a/ct", "", "PT + CT"),
        ("x/e/pet", "x/e/ct", "x/e/rs.dcm", "PT + CT"),
    ]
    assert [reasons()[f"x/{path}"][:-2] for path in ("a/raw", "b/pet", "c/pet", "d/pet", "d/ct")] == [
        "a PET without attenuation correction, beside one with it",
        "its study has no CT",
        "its study's CT is in another frame of reference",
        "its study has more than one CT to pair it with; choose by description",
        "not paired with PT of its study",
    ]
    assert listed("image", "image_channel_2", channel=["CT:lung", "PT"]) == [
        (f"x/{n}/thin", f"x/{n}/pet") for n in "de"
    ]


def test_series_of_one_modality_are_told_apart_by_description():
    own = study(Modality="MR")
    for name in ("t1", "t1c"):
        series(Path(f"x/{name}"), **own, SeriesDescription=f"AX {name}")
    assert listed("image", "image_channel_2", channel=["MR:t1c", "MR:t1"]) == [("x/t1c", "x/t1")]
    with pytest.raises(InputError, match=r"no DICOM scan to list. Passed over 2.*more than one channel"):
        listed(channel="MR,MR")


def test_each_header_is_read_once_and_a_flat_folder_once_for_all_its_series(monkeypatch):
    for number in range(5):
        series(Path("x"), name=f"{number}_{{}}.dcm")
    calls, read = [], dicom_series.first_elements
    monkeypatch.setattr(dicom_series, "first_elements", lambda file: calls.append(file) or read(file))
    images = listed("image")
    assert len(calls) == 20
    assert [read_scan(image).shape[3] for (image,) in images] == [4] * 5
    assert len(calls) == 20 + 20 + 5


def test_a_table_that_was_added_to_is_kept():
    series(Path("x/-1 "))
    table = index("x", "sub/t.csv").out
    assert index("x", table).count == 1
    table.write_text(edited := table.read_text().replace("label", "grade"))
    with pytest.raises(InputError, match=r"t.csv exists with other rows"):
        index("x", table)
    with pytest.warns(UserWarning, match=r"kept as t.backup-1.csv"):
        index("x", table, overwrite=True)
    assert Path("sub/t.backup-1.csv").read_text() == edited
    shutil.move("x/-1 ", "-1 ")
    assert rows_of(index(".", "u.csv").out)[0]["image"] == "./-1 /"


@pytest.mark.parametrize(
    ("export", "out", "flags", "cause"),
    [
        ("y", "t.csv", {}, "y is not a folder"),
        ("x", "t.xlsx", {}, "end in .csv"),
        ("x", "t.csv", {"channel": ":t1"}, "not ':t1'"),
    ],
)
def test_bad_arguments(export, out, flags, cause):
    series(Path("x"))
    with pytest.raises(InputError, match=cause):
        index(export, out, **flags)


def test_a_workbook_whose_first_row_has_no_contours():
    series(Path("x/a"))
    rtstruct(Path("x/rs.dcm"), series(Path("x/b"), **study("P2"))[0], GTV)
    rows, book = rows_of(index("x", "t.csv").out), Workbook()
    for cells in (list(rows[0]), *(row.values() for row in rows)):
        book.active.append([cell or None for cell in cells])
    book.save("t.xlsx")
    with pytest.warns(UserWarning, match="left out 1 row"):
        assert [sample.name for sample in masked_samples("t.xlsx", None, Layout()).samples] == ["x/b"]
