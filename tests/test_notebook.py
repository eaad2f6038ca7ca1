"""A notebook is executed in a real kernel, and its outputs are read."""

import base64
import io
import shutil
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from PIL import Image

from monai_ext.classification import Outcome
from monai_ext.errors import InputError
from monai_ext.io.tables.predictions import class_columns, write_rows
from tests.manual.pages import blocks_of

FROZEN = Path(__file__).parent / "compatibility/format_1"
CELLS = [
    next(block.code for block in blocks_of("docs/how-to/notebook.md") if block.language == "python"),
    "from monai_ext.classification import predict, train\n_ = train('labels.csv', 'model', epochs=1, progress=True)",
    "predict('model', 'scans', 'predictions.csv', backend='torch', progress=True).dataframe()",
    "_ = predict('model', 'scans', 'quiet.csv', backend='torch')",
]


def test_pictures_bars_and_tables_show_themselves(tmp_path):
    shutil.copytree(FROZEN / "scans", tmp_path / "scans", ignore=shutil.ignore_patterns("cut.*"))
    shutil.copy(FROZEN / "labels.csv", tmp_path)
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    preview, training, prediction, quiet = ([o.data for o in cell.outputs if "data" in o] for cell in notebook.cells)

    assert np.asarray(Image.open(io.BytesIO(base64.b64decode(preview[-1]["image/png"])))).std() > 20
    assert len([shown for shown in training if "━" in shown["text/html"]]) == 1
    bar, table = (shown["text/html"] for shown in prediction)
    assert "11/11" in bar
    assert table.count("nii.gz") == 11
    assert "p_left" in table
    assert quiet == []
    assert not [o.text for cell in notebook.cells for o in cell.outputs if "\x1b" in o.get("text", "")]
    assert "ipywidgets" not in str([o for cell in notebook.cells for o in cell.outputs if "rich" in o.get("text", "")])


def test_a_dataframe_keeps_names_as_text_and_every_digit(tmp_path, monkeypatch):
    classes, names = ["NA", "=1"], ["001", "-a.nii", "'=b"]
    rows = [[names[0], "NA", 0.1 + 0.7, 0.2, ""], [names[1], "=1", 0.0, 1.0, ""], [names[2], None, None, None, "cut"]]
    write_rows(tmp_path / "predictions.csv", "w", [["image", *class_columns(classes), "error"], *rows])
    table = Outcome(out=tmp_path, count=2).dataframe()
    assert (list(table.image), list(table.prediction), list(table.error)) == (names, [*classes, ""], ["", "", "cut"])
    np.testing.assert_array_equal(table.p_NA, [0.1 + 0.7, 0, np.nan])
    with pytest.raises(InputError, match="no predictions at"):
        Outcome(out=FROZEN / "scans", count=0).dataframe()
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(InputError, match="pip install pandas"):
        Outcome(out=tmp_path, count=2).dataframe()
