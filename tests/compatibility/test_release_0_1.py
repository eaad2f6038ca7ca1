"""The jobs and models that version 0.1.0 stored at its last commit still open, and none of their results is lost.

Never edit or regenerate release_0_1/. That version wrote all of it from the synthetic scans in it: ``train`` for
``classifier`` and ``ensemble``, ``pack`` for ``segmenter``, ``predict`` for ``masks`` and ``ensemble.csv``, and
``evaluate`` for each ``*_results``.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from monai_ext import classification, segmentation
from monai_ext.errors import InputError
from tests.classification.scans_for_tests import probabilities
from tests.segmentation.cases import rows_of, voxels_of
from tests.segmentation.test_edits import edit_in_nibabel

FROZEN = Path(__file__).with_name("release_0_1")


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FROZEN, tmp_path / "copy"))


def test_an_ensembles_table_is_taken_up():
    with pytest.raises(InputError, match="from another model"):
        classification.predict("classifier", "labels.csv", "ensemble.csv")
    classification.predict("ensemble", "labels.csv", "ensemble.csv", backend="torch")
    np.testing.assert_allclose(probabilities(Path("ensemble.csv")), probabilities(FROZEN / "ensemble.csv"), atol=1e-5)
    assert Path("ensemble.backup-1.csv").read_bytes() == (FROZEN / "ensemble.csv").read_bytes()


def test_a_job_of_masks_is_taken_up_and_a_correction_stays():
    edit_in_nibabel("masks/case1.nii.gz")
    corrected = Path("masks/case1.nii.gz").read_bytes()
    done = segmentation.predict("segmenter", "data/images", "masks", backend="torch")
    assert "case1.nii.gz has been edited" in " ".join(done.warnings)
    assert Path("masks/case1.nii.gz").read_bytes() == corrected
    for row, frozen in zip(
        rows_of(Path("masks/volumes.csv"))[::2], rows_of(FROZEN / "masks/volumes.csv")[::2], strict=True
    ):
        assert {key: row[key] for key in frozen} == frozen
        assert np.array_equal(voxels_of(Path("masks", row["mask"])), voxels_of(FROZEN / "masks" / row["mask"]))


@pytest.mark.parametrize(
    ("evaluate", "source", "data"),
    [
        (classification.evaluate, "classifier", "labels.csv"),
        (segmentation.evaluate, "segmenter", "data"),
        (segmentation.evaluate, "tool", "data"),
    ],
)
def test_an_evaluation_is_taken_up_with_the_same_figures(evaluate, source, data):
    frozen = json.loads((FROZEN / f"{source}_results/metrics.json").read_bytes())
    metrics = evaluate(source, data, f"{source}_results", backend="torch").metrics
    keys = frozen.keys() - {"intervals", "per_class", "confusion", "classes", "overlap", "warned"}
    assert {key: metrics[key] for key in keys} == pytest.approx({key: frozen[key] for key in keys}, abs=1e-5)
    assert json.loads(Path(f"{source}_results/metrics.backup-1.json").read_bytes()) == frozen


def test_the_models_know_what_they_learned_from():
    assert segmentation.evaluate("segmenter", "data", "a").metrics["overlap"] == {"scans": 3, "patients": 0}
    for model in ("classifier", "ensemble"):
        done = classification.evaluate(model, "labels.csv", f"{model}_all", split="all")
        assert done.metrics["overlap"] == {"scans": 16, "patients": 16}
