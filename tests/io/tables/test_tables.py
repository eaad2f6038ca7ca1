import csv
import datetime
import json
from dataclasses import astuple

import numpy as np
import openpyxl
import pytest
from monai.data import load_decathlon_datalist

from monai_ext.errors import InputError
from monai_ext.io.discovery.scan_paths import ScanPaths
from tests.cohort.reading import labelled_scans, listed_scans


def read(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return pairs(tmp_path / "t.csv")


def pairs(table, image_column=None, label_column=None):
    return [(sample.name, sample.label) for sample in labelled_scans(table, image_column, label_column)]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def datalist(tmp_path, document):
    (tmp_path / "t.json").write_text(json.dumps(document))
    return tmp_path / "t.json"


@pytest.mark.parametrize(
    "content",
    [
        "image,label\na b.nii,01\nü.nii,no\n",
        "\ufeffimage;label\r\na b.nii;01\r\nü.nii;no",
        "image\tlabel\ra b.nii\t01\rü.nii\tno\r",
        ' Image , LABEL \n a b.nii , "01" \n\n,\nü.nii,no,,\n',
        "Study 7, first wave\n\nage,label,image\n61,01,a b.nii\n,no,ü.nii\n",
        "sep=;\nimage;label;note\na b.nii;01;1,5\nimage;label;note\nü.nii;no\n",
    ],
)
def test_ways_of_saving(tmp_path, content):
    assert read(tmp_path, content) == [("a b.nii", "01"), ("ü.nii", "no")]


@pytest.mark.parametrize("seed", range(20))
def test_reads_what_the_csv_module_writes(tmp_path, seed):
    random = np.random.default_rng(seed)
    awkward = list(',;|\t\n "é=')
    rows = [tuple("".join(["x", *random.choice(awkward, 5), "x"]) for _ in range(2)) for _ in range(5)]
    with (tmp_path / "written.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=",;\t|"[seed % 4]).writerows([("image", "label"), *rows])
    assert read(tmp_path, (tmp_path / "written.csv").read_bytes()) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("file,class\na,b\n", "needs a header with the column.* image, label; its header seems to be 'file, class'"),
        ("image,label\n", "no rows"),
        ("image,label,Label\na,b,c\n", "more than one column named 'label'"),
        ("image,label\na,b\n\n,c\n", "line 4 has no image"),
        ("image,label\na.nii,1\nb.nii,1\nTotal,2\n", "line 4: 'Total' is neither a scan nor a folder"),
        ("image,label,group\na,b,\n", "line 2 has no group"),
        ("image,label\na,b\nlabel,image\nb,a\n", "line 3 is a second header"),
        ("image,label\na.nii,masks/a.nii.gz\n", "line 2: the label 'masks/a.nii.gz' is a mask"),
        ("image,label\na,1.nii,b\n", "line 2 has more cells than the header"),
        ('image,label,note\na,b,"oops\nc,d,\n', "line 2: a quote is opened and never closed"),
        ("image,label\nü,b\n".encode("cp1252"), "not UTF-8"),
        ("image,label\na,b\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        read(tmp_path, content)


def test_paths_are_relative_to_the_table(tmp_path):
    table = tmp_path / "t.csv"
    assert ScanPaths(table.parent).as_written("scans/a.nii") == tmp_path / "scans" / "a.nii"
    assert ScanPaths(table.parent).as_written("scans\\a.nii") == tmp_path / "scans" / "a.nii"
    assert ScanPaths(table.parent).as_written(str(tmp_path.parent / "a.nii")) == tmp_path.parent / "a.nii"


def test_other_headers(tmp_path):
    (tmp_path / "t.csv").write_text("image;File  Name;Group\nthumb.png;a.nii;AD\n")
    (sample,) = labelled_scans(tmp_path / "t.csv", " file name", "GROUP")
    assert (sample.source, sample.label, sample.group) == (tmp_path / "a.nii", "AD", None)
    assert [sample.name for sample in listed_scans(tmp_path / "t.csv", "File Name")] == ["a.nii"]
    with pytest.raises(InputError, match=r"image, label; .*name yours with --image-column, --label-column"):
        pairs(tmp_path / "t.csv")
    with pytest.raises(InputError, match="cannot both be the column 'image'"):
        pairs(tmp_path / "t.csv", None, "Image")


@pytest.mark.parametrize("first", ["a.nii.gz", "series", "Doe, J.nii"])
def test_a_list_of_paths_needs_no_header(tmp_path, first):
    (tmp_path / "series").mkdir()
    (tmp_path / "Doe, J.nii").touch()
    (tmp_path / "t.txt").write_bytes(f'\ufeff{first}\r\n\r\n "b;c.nii" \r\n'.encode())
    assert [sample.source for sample in listed_scans(tmp_path / "t.txt", None)] == [
        tmp_path / first,
        tmp_path / "b;c.nii",
    ]


@pytest.mark.parametrize("content", ["file\na.nii\n", "1,a.nii\n2,b.nii\n", "a.nii,1\n", ""])
def test_a_table_is_not_taken_for_a_list_of_paths(tmp_path, content):
    (tmp_path / "t.txt").write_text(content)
    with pytest.raises(InputError, match=r"t\.txt needs a header with the column image"):
        listed_scans(tmp_path / "t.txt", None)


def test_workbook(tmp_path):
    header = [None, " Image", "LABEL", "Seen"]
    rows = [["Study 7"], [], header, [None, "a.nii ", 1.0, datetime.date(2020, 1, 2), "note"], [], [None, 17, "01"]]
    path = workbook(tmp_path / "t.XLSX", notes=[["About"]], hidden=[header], scans=[*rows, [None, "c.nii", True]])
    assert pairs(path) == [("a.nii", "1"), ("17", "01"), ("c.nii", "TRUE")]
    assert listed_scans(path, None)[1].where == f"{path}, sheet 'scans', row 6"


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"a": [["image", "label"], ["a", 1]], "b": [["image", "label"]]}, "on the sheets 'a', 'b'; keep only one"),
        ({"a": [["image", "label"], ["a", datetime.date(2020, 1, 2)]]}, "row 2: the label is stored as the date"),
        ({"a": [["image", "label"], ['="a"', 1]]}, "row 2: the image is a formula with no saved value"),
        ({"a": [["file", "class"]]}, "needs a header .* its header seems to be 'file, class'"),
        ({"a": []}, "the file is empty"),
    ],
)
def test_workbook_refusals(tmp_path, sheets, message):
    with pytest.raises(InputError, match=rf"t\.xlsx.*{message}"):
        pairs(workbook(tmp_path / "t.xlsx", **sheets))


@pytest.mark.parametrize(("name", "message"), [("t.xlsx", "not a readable .xlsx"), ("t.xls", "save the table as")])
def test_other_spreadsheets(tmp_path, name, message):
    (tmp_path / name).write_text("image,label\n")
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        pairs(tmp_path / name)


def test_decathlon_list_matches_monai(tmp_path):
    document = {
        "labels": {"0": "control", "1": "patient"},
        "training": [{"image": "./a.nii", "label": 0, "fold": 1}, {"image": "tr/b.nii", "label": 1}],
        "validation": [{"image": "c.nii", "label": 1}],
        "test": ["d.nii"],
    }
    path = datalist(tmp_path, document)
    expected = [
        (item["image"], str(item.get("label", "")), split)
        for key, split in (("training", "train"), ("validation", "val"), ("test", "test"))
        for item in load_decathlon_datalist(path, is_segmentation=False, data_list_key=key)
    ]
    assert [(str(sample.source), sample.label, sample.split) for sample in labelled_scans(path, None, None)] == expected
    assert [str(sample.source) for sample in listed_scans(path, None)] == [image for image, _, _ in expected]


def test_plain_json_list(tmp_path):
    path = datalist(tmp_path, [{"File": ["a.nii"], "label": "x", "split": "Test", "group": 7}])
    (sample,) = labelled_scans(path, "file", None)
    assert astuple(sample)[:8] == ("a.nii", tmp_path / "a.nii", "x", "test", f"{path}, entry 1", "7", (), ())


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "lists no scans"),
        (7, "should be a list of scans, not 7"),
        ({"name": "x"}, r"no list under training, validation or test; its keys are \['name'\]"),
        ({"training": ["a"], "holdout": [{"image": "b"}]}, "a list of scans under 'holdout'"),
        ({"training": [{"image": ["a", "b"]}]}, "training entry 1: the image is .* must be one value"),
        ({"training": [{"image": "a", "split": "val"}]}, "entry 1 has a split of its own"),
        ([{"image": "a", "Image": "b"}], "entry 1 has more than one key named 'image'"),
        ([{"image": "a", "group": 1}, {"image": "b"}], "entry 2 has no group"),
        ([{"image": "a"}, {"file": "b"}], "entry 2 has no image"),
    ],
)
def test_json_refusals(tmp_path, document, message):
    with pytest.raises(InputError, match=rf"t\.json.*{message}"):
        pairs(datalist(tmp_path, document))
