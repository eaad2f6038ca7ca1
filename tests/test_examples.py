import runpy
import sys
import webbrowser
from pathlib import Path

import numpy as np
import pytest
from monai.utils import set_determinism
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monai_ext.classification import evaluate, pack, predict, train
from tests.classification.scans_for_tests import probabilities, write_sides
from tests.segmentation import cases

EXAMPLES = Path(__file__).parents[1] / "examples" / "classification_3d"


@pytest.fixture
def script(tmp_path, monkeypatch):
    def script(name, arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments.split()])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    monkeypatch.chdir(tmp_path)
    yield script
    set_determinism(None)


def test_scripts_agree_with_the_packed_model(script):
    write_sides(Path("scans/train"), 4)
    write_sides(Path("scans/val"), 2, seed=1)

    script("train.py", "scans run --epochs 2")
    script("infer.py", "run/best.pt scans/val script.csv --classes left right")

    assert [point.step for point in EventAccumulator("run/logs").Reload().Scalars("val_accuracy")] == [1, 2]
    preprocessing = [
        {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"},
        {"_target_": "ScaleIntensityd", "keys": "image"},
        {"_target_": "Resized", "keys": "image", "spatial_size": [32, 32, 32]},
    ]
    config = {"classes": ["left", "right"], "network": {"_target_": "SmallConvNet"}, "preprocessing": preprocessing}
    predict(pack(config, "run/best.pt", "model"), "scans/val", "packed.csv")
    np.testing.assert_allclose(probabilities(Path("script.csv")), probabilities(Path("packed.csv")), atol=1e-6)


def test_vessel_config_runs_on_a_file_of_its_form(tmp_path):
    random = np.random.default_rng(0)
    arrays = {}
    for split, count in (("train", 8), ("val", 2), ("test", 4)):
        arrays[f"{split}_images"] = (random.random((count, 28, 28, 28)) < 0.02).astype(np.uint8) * 255
        arrays[f"{split}_labels"] = np.arange(count, dtype=np.uint8)[:, None] % 2
    np.savez_compressed(tmp_path / "v.npz", **arrays)

    model = train(tmp_path / "v.npz", tmp_path / "m", config=EXAMPLES / "vessel.yaml", epochs=1).out
    metrics = evaluate(model, tmp_path / "v.npz", tmp_path / "e").metrics

    assert (metrics["classes"], metrics["split"], metrics["count"]) == (["vessel", "aneurysm"], "test", 4)


def test_the_segmentation_study_ends_with_masks_and_a_report(script, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    for number in range(5):
        image, labels = cases.blobs(number)
        cases.save(image, Path(f"data/images/{number}.nii.gz"))
        cases.save(labels % 3, Path(f"data/labels/{number}.nii.gz"))

    script("../segmentation_3d/study.py", "data out --minutes 0.01")

    assert opened == [Path("out/results/report.html").resolve().as_uri()]
    assert [mask.name for mask in Path("out/results/masks").iterdir()] == ["2.nii.gz"]
