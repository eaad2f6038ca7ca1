import json
import shlex
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monai_ext import classification
from monai_ext.classification.demonstration import brain_crops
from monai_ext.classification.demonstration.run import _OUTPUTS
from monai_ext.cli import main
from monai_ext.jobs.demo_folder import _move_aside_if_changed
from tests.classification.scans_for_tests import CONFIG, read_rows, write_sides


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        return stop.value.code, *capsys.readouterr()

    return run


def test_help_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "monai_ext", "--help"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "monai_ext.cli" in imported
    assert not imported & {"torch", "monai", "numpy"}
    assert all(name in done.stdout for name in ("demo", "train", "pack", "predict", "evaluate", "list"))


@pytest.mark.parametrize("flag", ["--resume", "--trust", "--overwrite"])
def test_help_shows_no_value_after_a_flag(run, flag):
    status, out, _ = run("train --help")
    (line,) = [line for line in out.splitlines() if flag in line]
    assert status == 0
    assert "bool" not in line


def test_from_scans_to_metrics(run):
    write_sides(Path("scans"), 5)
    Path("c.yaml").write_text(yaml.safe_dump(CONFIG))

    status, out, err = run("train scans --config c.yaml --epochs 2 --seed 1 --out '[red]m :x:'")
    assert status == 0
    assert "tensorboard --logdir '[red]m :x:.run/logs'" in out
    assert "[red]m :x:.run, which holds patient data" in out
    assert "Epoch 2/2" in err
    assert run("pack --config c.yaml --weights '[red]m :x:/weights.safetensors' --out packed")[0] == 0
    assert run("evaluate packed scans --out e")[0] == 0
    assert json.loads(Path("e/metrics.json").read_text())["count"] == 10

    Path("[bold]bad.nii").touch()
    status, out, err = run("predict packed scans [bold]bad.nii --out p.csv")
    assert status == 1
    assert "Classified 10 of 11 scans. Wrote p.csv." in out
    assert "failed: [bold]bad.nii: the file is empty" in err
    assert read_rows(Path("p.csv"))[:10] == read_rows(Path("e/predictions.csv"))


def test_columns_maps_passes_and_resuming(run):
    write_sides(Path("scans"), 3)
    Path("c.yaml").write_text(yaml.safe_dump(CONFIG))
    Path("t.csv").write_text("\n".join(["Scan,Side", *(f"{p},{p.parent.name}" for p in Path("scans").rglob("*.gz"))]))
    columns = "--image-column Scan --label-column Side"
    assert run(f"train t.csv {columns} --config c.yaml --epochs 1 --device cpu --precision fp32 --out m")[0] == 0
    pack = "pack --config m/config.yaml --weights m/weights.safetensors"
    assert "--trained-on" not in run(f"{pack} --trained-on t.csv --image-column Scan --out packed")[1]

    command = "predict packed t.csv --image-column Scan --tta 2 --explain maps --backend torch --out p.csv"
    status, out, _ = run(command)
    assert (status, len(list(Path("maps").iterdir()))) == (0, 12)
    assert "p.details.csv" in out
    assert "Back end: torch." in out
    assert "Resuming: 6 of 6 scans done" in run(command)[2]
    assert "e/report.html" in run(f"evaluate packed t.csv {columns} --tta 2 --out e")[1]
    for row, other in zip(read_rows(Path("p.csv")), read_rows(Path("e/predictions.csv")), strict=True):
        assert row | {"warning": ""} == other | {"warning": ""}  # Only the first is warned of its maps.


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train gone --out m", "gone does not exist"),
        ("train scans --config gone.yaml --out m", "gone.yaml: No such file"),
        ("train scans --config typo.yaml --out m", "unknown component 'DenseNet12'; did you mean"),
        ("train scans --config wide.yaml --out m", "the network has 3 outputs, but classes lists 2"),
        ("train scans --out c.yaml", "c.yaml is a file"),
        ("train c.yaml --out m", "c.yaml is not a table"),
        ("pack --config c.yaml --weights gone.pt --out m", "gone.pt does not exist"),
        ("predict gone scans --out p.csv", "the model folder gone does not exist"),
        ("predict scans scans --out p.csv", "scans is not a model folder: it has no config.yaml"),
        ("predict c.yaml scans --out p.csv", "`monai-ext pack` makes one"),
        ("evaluate scans gone.csv --out e", "gone.csv does not exist"),
        ("demo --out c.yaml/inside", "c.yaml/inside: Not a directory"),
        ("list RandAfined", "did you mean RandAffined"),
    ],
)
def test_wrong_input_is_one_line_and_status_2(run, command, message):
    write_sides(Path("scans"), 2)
    Path("c.yaml").write_text(yaml.safe_dump(CONFIG))
    Path("typo.yaml").write_text("network: {_target_: DenseNet12}")
    Path("wide.yaml").write_text("network: {_target_: SmallConvNet, out_channels: 3}")
    status, out, err = run(command)
    assert (status, out) == (2, "")
    (line,) = err.splitlines()
    assert line.startswith("error: ")
    assert message in line


def test_a_fault_of_ours_is_not_taken_for_done(run, monkeypatch):
    monkeypatch.setattr(classification, "demo", lambda *args, **kwargs: 1 / 0)
    status, _, err = run("demo --out d")
    assert status == 3
    assert "ZeroDivisionError" in err


def test_list(run):
    status, out, _ = run("list")
    assert status == 0
    assert out.index("Handlers") < out.index("  StatsHandler ") < out.index("Networks") < out.index("  SmallConvNet ")

    _, out, _ = run("list DenseNet121")
    assert "a network from monai\n" in out
    assert "  spatial_dims (required)\n" in out
    assert "  growth_rate = 32\n" in out


def test_demo_runs_again_and_leaves_curves_and_pictures(run, monkeypatch):
    monkeypatch.setattr(brain_crops, "SPLITS", {"train": (10, -1), "val": (2, -1), "test": (2, 1)})
    with monkeypatch.context() as patch:
        patch.setattr("monai_ext.classification.demonstration.run._CONFIG", {"training": {"epochs": 1}})
        assert run("demo --out d")[0] == 0
        Path("d/predictions.csv").write_text("mine")
        Path("d/crops/test/putamen/00.nii.gz").write_text("mine too")

    status, out, err = run("demo --out d")

    assert status == 0
    assert "kept in d/earlier_1" in err
    _move_aside_if_changed(Path("d"), _OUTPUTS)
    assert not Path("d/earlier_2").exists()
    assert Path("d/earlier_1/predictions.csv").read_text() == "mine"
    assert Path("d/earlier_1/crops/test/putamen/00.nii.gz").read_text() == "mine too"
    assert "not clinical accuracy" in out
    right = [row["prediction"] == Path(row["image"]).parent.name for row in read_rows(Path("d/predictions.csv"))]
    assert len(right) == 10
    assert np.mean(right) >= 0.8
    assert f"Accuracy {np.mean(right):.3f} on 10 crops" in out
    logs = EventAccumulator("d/model.run/logs/train").Reload()
    losses = logs.Scalars("val_loss")
    assert [point.step for point in losses] == list(range(1, 13))
    assert losses[-1].value < losses[0].value / 2
    picture = Image.open(BytesIO(logs.Images("overlay")[-1].encoded_image_string))
    assert len(np.unique(picture.convert("L"))) > 30
