import nibabel
import numpy as np
import pytest
import SimpleITK

from monai_ext.io import read_scan
from monai_ext.segmentation import evaluate, pack, predict
from tests.io.images.test_units import scaled, write
from tests.io.writers import write_itk
from tests.segmentation.cases import AFFINE, CONFIG, blobs, rows_of, save, voxels_of


def test_scans_in_other_units_get_the_same_mask_and_volumes(tmp_path, segmenter):
    voxels, affine = blobs(0)[0], AFFINE @ np.diag([1.03, 1.03, 1.03, 1])
    factors = {"mm": 1, "meter": 1e-3, "micron": 1e3}
    scans = [write(tmp_path / f"{unit}.nii.gz", scaled(affine, f), unit, voxels) for unit, f in factors.items()]
    scans.append(write_itk(tmp_path / "other.nrrd", voxels, scaled(affine, 1e-3)))
    scans[3].write_bytes(scans[3].read_bytes().replace(b"\n\n", b'\nspace units: "m" "m" "m"\n\n', 1))

    out = predict(segmenter, scans, tmp_path / "out").out

    expected = voxels_of(out / "mm.nii.gz")
    for scan, row in zip(scans, rows_of(*out.glob("volumes.csv")), strict=True):
        mask = out / row["mask"]
        assert (voxels_of(mask) != expected).mean() < 1e-3
        np.testing.assert_allclose(read_scan(mask).affine, affine, atol=1e-4)
        voxel = np.prod(SimpleITK.ReadImage(str(mask)).GetSpacing()) / 1000
        assert float(row["ml_liver"]) == pytest.approx((voxels_of(mask) == 1).sum() * voxel, rel=1e-5)
        if scan.suffix == ".gz":
            np.testing.assert_array_equal(nibabel.load(mask).affine, nibabel.load(scan).affine)
            assert SimpleITK.ReadImage(str(mask)).GetOrigin() == SimpleITK.ReadImage(str(scan)).GetOrigin()


def test_a_mask_that_states_no_unit_has_its_scans(tmp_path):
    (voxels, labels), affine = blobs(0), scaled(AFFINE, 1e-3)
    save(labels, tmp_path / "data/labels/a.nii.gz", affine)
    save(np.roll(labels, 1, 2), tmp_path / "tool/a.nii.gz", affine)
    (tmp_path / "data/images").mkdir()
    write(tmp_path / "data/images/a.nii.gz", affine, "meter", voxels)
    metrics = evaluate(tmp_path / "tool", tmp_path / "data", tmp_path / "out").metrics
    assert (metrics["unusable"], len(metrics["per_class"])) == (0, 3)
    assert 1 < metrics["hd95"] < 10


def test_the_row_carries_the_doubt_about_a_scan(tmp_path, segmenter):
    (tmp_path / "train").mkdir()
    save(blobs(0)[0], tmp_path / "train/pet.nii.gz")
    model = pack(CONFIG, segmenter / "weights.safetensors", tmp_path / "model", trained_on=tmp_path / "train")
    nibabel.Nifti1Image(blobs(0)[0], None).to_filename(tmp_path / "bare.nii")
    scans = [tmp_path / "train/pet.nii.gz", save(blobs(0)[0] * 500 - 1000, tmp_path / "ct.nii"), tmp_path / "bare.nii"]
    plain, ct, bare = predict(model, scans, tmp_path / "out").dataframe()["warning"]
    assert (plain, "intensity range" in ct, "states no orientation" in bare) == ("", True, True)
