import csv

import numpy as np
import pytest

from monai_ext.errors import InputError
from monai_ext.io.tables import path_from_cell, read_table


def read(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [tuple(row.cells.values()) for row in read_table(tmp_path / "t.csv", ["image", "label"], ["split"])]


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
        ("file,class\na,b\n", "needs a header with the column.* image, label; its first line is 'file,class'"),
        ("image,label\n", "no rows"),
        ("image,label,Label\na,b,c\n", "more than one column named 'label'"),
        ("image,label\na,b\n\nc\n", "line 4 has no label"),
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
    assert path_from_cell("scans/a.nii", table) == tmp_path / "scans" / "a.nii"
    assert path_from_cell("scans\\a.nii", table) == tmp_path / "scans" / "a.nii"
    assert path_from_cell(str(tmp_path.parent / "a.nii"), table) == tmp_path.parent / "a.nii"
