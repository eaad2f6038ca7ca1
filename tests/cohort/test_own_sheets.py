"""A sheet with its own headers and bare IDs, away from its scans."""

import shutil

import openpyxl
import pytest

from monai_ext.classification import evaluate, predict, train
from monai_ext.cohort.lists import SPLITS
from monai_ext.errors import InputError
from tests.classification.scans_for_tests import CONFIG, read_rows
from tests.cohort.reading import labelled_samples

COLUMNS = {"image_column": "Scan ID", "label_column": "Diagnosis", "group_column": "Patient"}


def sheet(folder, rows):
    book = openpyxl.Workbook()
    for row in (["A study"], [], ["Scan ID", "Diagnosis", "Patient"], *rows):
        book.active.append(row)
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def test_ids_find_their_scans_and_what_exists_as_written_comes_first(tmp_path):
    scans = tmp_path / "s"
    (scans / "c").mkdir(parents=True)
    for name in ("a.nii.gz", "a.json", "a_mask.nii.gz", "1.2.MHD", "1.2.raw", "c.nii"):
        (scans / name).touch()
    table = sheet(tmp_path, [["a ", "x", "P1"], ["1.2", "y", "P1"], ["c", "x", "P2"], ["gone", "y", "P3"]])
    found = [(s.name, s.source, s.group) for s in labelled_samples(table, SPLITS, scans=scans, **COLUMNS)]
    assert found == [
        ("a", scans / "a.nii.gz", "P1"),
        ("1.2", scans / "1.2.MHD", "P1"),
        ("c", scans / "c", "P2"),
        ("gone", scans / "gone", "P3"),
    ]


@pytest.mark.parametrize(
    ("last", "settings", "message"),
    [
        (["b", "x", "P2"], {}, r"row 5: 'b' could be b\.nii or b\.nrrd"),
        (["Total", 1, 1], {}, "row 5: 'Total' is neither a scan nor a folder"),
        (["c", "x"], {}, "row 5 has no patient"),
        ([], {"scans": "nowhere"}, "nowhere is not a folder"),
        ([], {"group_column": "Subject"}, "subject; its header seems to be 'Scan ID, Diagnosis, Patient'"),
        ([], {"group_column": "diagnosis"}, "the group and the label cannot both be"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, last, settings, message):
    for name in ("a.nii", "b.nii", "b.nrrd"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        labelled_samples(sheet(tmp_path, [["a", "x", "P1"], last]), SPLITS, **COLUMNS | settings)


def test_the_commands_take_such_a_sheet(tmp_path, model, sides):
    scans, rows = tmp_path / "s", [[f"{side}{n}", side, f"P{n // 2}"] for side in ("left", "right") for n in range(10)]
    scans.mkdir()
    for name, side, _ in rows:
        shutil.copy(sides / side / f"{name[-1]}.nii.gz", scans / f"{name}.nii.gz")
    table = sheet(tmp_path, rows)
    with pytest.warns(UserWarning, match="name their folder with --scans"), pytest.raises(InputError):
        train(table, tmp_path / "m", **COLUMNS)
    assert train(table, tmp_path / "m", config=CONFIG, epochs=1, scans=scans, **COLUMNS).count == 16

    table = sheet(tmp_path, [*rows, ["gone", "left", "P9"]])
    done = evaluate(model, table, tmp_path / "e", scans=scans, **COLUMNS)
    assert (done.count, done.failures) == (20, ("gone: No such file or directory",))
    assert "these figures are too high" in (tmp_path / "e" / "report.html").read_text("utf-8")
    predict(model, table, tmp_path / "p.csv", image_column="Scan ID", scans=scans)
    found = [(row["image"], row["prediction"]) for row in read_rows(tmp_path / "p.csv")]
    assert found == [*((name, side) for name, side, _ in rows), ("gone", "")]
