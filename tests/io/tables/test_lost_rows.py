"""No row of a table is dropped without a word."""

import zipfile

import numpy as np
import openpyxl
import pytest

from monai_ext.errors import InputError
from tests.cohort.reading import listed_scans
from tests.io.tables.test_tables import pairs, read, workbook


@pytest.mark.parametrize("seed", range(60))
def test_two_stray_quotes_never_cost_a_row(tmp_path, seed):
    random = np.random.default_rng(seed)
    delimiter, suffix = random.choice([",", ";", "\t"]), random.choice(["", ".nii.gz"])
    rows = [[f"s{number}{suffix}", "ab"[number % 2], random.choice(["", "fine"])] for number in range(6)]
    first, second = sorted(random.choice(6, 2, replace=False))
    for row in (first, second):
        column = random.integers(3)
        rows[row][column] = '"' + rows[row][column]
    with pytest.raises(InputError, match=f"line {first + 2}: a stray quote"):
        read(tmp_path, "\n".join(map(delimiter.join, [["image", "label", "note"], *rows])))


def test_a_stray_quote_in_a_table_of_one_column(tmp_path):
    (tmp_path / "t.csv").write_text('image\n"001\n002\n003"\n004\n')
    with pytest.raises(InputError, match="line 2: a stray quote joins the next 2 line"):
        listed_scans(tmp_path / "t.csv", None)


@pytest.mark.parametrize("note", ["moved,\nrepeat", 'said ""no""\n\nthen, later, yes\nok', "see\nb.nii"])
def test_a_note_may_run_over_lines(tmp_path, note):
    text = f'"the\nnote",image,label\n"{note}",a.nii,x\n,b.nii,y'
    assert read(tmp_path, text) == [("a.nii", "x"), ("b.nii", "y")]


def test_a_header_that_was_sorted_into_the_rows(tmp_path):
    with pytest.raises(InputError, match="line 1 names a scan above the header"):
        read(tmp_path, "a.nii,x\nimage,label\nk.nii,y")


def with_saved(path, values):
    """As Excel saves formulas: each with its value, which openpyxl cannot write."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for cell, value in values.items():
        xml, start = parts["xl/worksheets/sheet1.xml"].decode(), f'<c r="{cell}"'
        before, _, after = xml.partition(start + ">")
        formula, rest = after.partition("</f>")[0], after.partition("</c>")[2]
        parts["xl/worksheets/sheet1.xml"] = f'{before}{start} t="str">{formula}</f><v>{value}</v></c>{rest}'.encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def test_a_formula_needs_its_saved_value(tmp_path):
    rows = [["image", "label", "other"], ["a.nii", "x", "=1+1"], ['=B3&".nii"', "y"], ['=IF(B4="","",B4)']]
    workbook(path := tmp_path / "t.xlsx", scans=rows)
    with pytest.raises(InputError, match="row 3: the image is a formula with no saved value, in A3"):
        listed_scans(path, None)
    assert pairs(with_saved(path, {"A3": "y.nii", "A4": ""})) == [("a.nii", "x"), ("y.nii", "y")]


def test_a_formatted_last_cell_does_no_harm(tmp_path):
    book = openpyxl.Workbook()
    for row in (["image", "label"], ["a.nii", "x"]):
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.0"
    book.save(tmp_path / "t.xlsx")
    assert pairs(tmp_path / "t.xlsx") == [("a.nii", "x")]
