import nibabel as nib
import numpy as np
import pytest
from typer.testing import CliRunner

from monai_ext import classification
from monai_ext.cli.program import app
from monai_ext.errors import InputError
from monai_ext.io.images.mni152 import template_path
from monai_ext.segmentation.demonstration import run, tissue_crops


def test_crops_are_true_to_the_template_and_test_crops_share_no_voxel_with_the_rest(tmp_path):
    template, grey, white = (nib.load(template_path(kind)) for kind in ("t1", "gm", "wm"))
    voxels, tissues = np.asarray(template.dataobj), {1: np.asarray(grey.dataobj), 2: np.asarray(white.dataobj)}
    tissue_crops.write_crops(tissue_crops.read_brain(), tmp_path / "crops.csv")

    covered = {split: np.zeros(template.shape, dtype=bool) for split in ("train", "val", "test")}
    corners = set()
    for line in (tmp_path / "crops.csv").read_text().splitlines()[1:]:
        *names, split = line.split(",")
        image, mask = (nib.load(tmp_path / name) for name in names)
        corner = np.linalg.solve(template.affine, image.affine)[:3, 3].round().astype(int)
        box = tuple(slice(start, start + length) for start, length in zip(corner, image.shape, strict=True))
        labels = np.asarray(mask.dataobj)
        assert np.array_equal(mask.affine, image.affine)
        assert np.array_equal(image.dataobj, voxels[box])
        assert all(set(labels[tissue[box] > 128].tolist()) == {value} for value, tissue in tissues.items())
        assert not labels[(tissues[1][box] < 64) & (tissues[2][box] < 64)].any()
        covered[split][box] = True
        corners.add(tuple(corner))

    assert len(corners) == 50
    assert not (covered["test"] & (covered["train"] | covered["val"])).any()


def test_it_ends_with_masks_and_a_report_in_a_folder_that_is_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(tissue_crops, "SPLITS", {"train": (3, -1), "val": (1, -1), "test": (2, 1)})
    monkeypatch.setattr(tissue_crops, "SIZE", 16)
    monkeypatch.setattr(run, "_MINUTES", None)
    monkeypatch.setitem(run._CONFIG, "training", {"epochs": 1, "steps_per_epoch": 10})

    done = CliRunner().invoke(app, ["demo", "--task", "segmentation", "--out", str(tmp_path)])

    assert done.exit_code == 0
    dice = []
    for name in ("test_00.nii.gz", "test_01.nii.gz"):
        mask, truth = (nib.load(tmp_path / folder / name).get_fdata() for folder in ("results/masks", "crops/labels"))
        dice += [2 * np.sum((mask == n) & (truth == n)) / (np.sum(mask == n) + np.sum(truth == n)) for n in (1, 2)]
    assert f"Dice {np.mean(dice):.3f} on 2 crops" in done.output
    assert "not clinical accuracy" in done.output
    assert "white_matter" in (tmp_path / "results" / "report.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="is not empty"):
        classification.demo(tmp_path)
