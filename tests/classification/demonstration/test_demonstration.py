import nibabel as nib
import numpy as np
import pytest

from monai_ext.classification import demo
from monai_ext.classification.demonstration import brain_crops
from monai_ext.errors import InputError
from monai_ext.io.images import mni152


def test_crops_are_true_to_the_template_and_test_crops_share_no_voxel_with_the_rest(tmp_path):
    template = nib.load(mni152.template_path())
    voxels = template.get_fdata(dtype=np.float32)
    brain_crops.write_crops(mni152.template_path(), tmp_path)

    covered = {split: np.zeros(template.shape, dtype=bool) for split in ("train", "val", "test")}
    corners = set()
    for path in tmp_path.glob("*/*/*.nii.gz"):
        crop = nib.load(path)
        corner = np.linalg.solve(template.affine, crop.affine)[:3, 3].round().astype(int)
        box = tuple(slice(start, start + length) for start, length in zip(corner, crop.shape, strict=True))
        np.testing.assert_allclose(crop.get_fdata(), voxels[box], rtol=1e-6)
        covered[path.parts[-3]][box] = True
        corners.add(tuple(corner))

    assert len(corners) == 190
    assert not (covered["test"] & (covered["train"] | covered["val"])).any()


def test_another_folder_is_spared(tmp_path):
    (tmp_path / "predictions.csv").write_text("mine")
    with pytest.raises(InputError, match="is not empty"):
        demo(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["predictions.csv"]


def test_missing_template_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(mni152, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="run: pip install nilearn"):
        demo(tmp_path)
