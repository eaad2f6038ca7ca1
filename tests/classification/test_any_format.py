import nibabel as nib
import numpy as np
import torch

from monai_ext import registry
from monai_ext.classification import pack, predict
from tests.classification.scans_for_tests import CONFIG, NETWORK, probabilities, read_rows, write_scan
from tests.io.writers import enhanced, save, slices, write_itk


def test_one_anatomy_gives_one_result_in_any_format_and_axis_order(tmp_path):
    random = np.random.default_rng(0)
    voxels = (random.integers(0, 200, (16, 24, 8)) + np.indices((16, 24, 8))[0] ** 2 * 4).astype(np.int16)
    anatomy = nib.Nifti1Image(voxels, np.diag([1.0, 0.8, 2.5, 1]))
    for number, codes in enumerate(["RAS", "LPS", "PIR", "AIL", "SLP"]):
        stored = anatomy.as_reoriented(nib.orientations.ornt_transform([[0, 1], [1, 1], [2, 1]], axes(codes)))
        scan = np.asarray(stored.dataobj), stored.affine
        folder = write_scan(tmp_path / "scans" / str(number) / "a.nii.gz", *scan).parent
        nib.Nifti2Image(*scan).to_filename(folder / "b.nii")
        for name in ("c.nrrd", "d.mha", "e.mhd"):
            write_itk(folder / name, *scan, compress=True)
        save(folder / "study" / "series", slices(*scan), "IM{}")
        save(folder, [enhanced(*scan)])
    mirrored = write_scan(tmp_path / "mirrored.nii", voxels[::-1], anatomy.affine)
    torch.manual_seed(0)
    weights = {
        name: value * 3 if value.ndim > 1 else value for name, value in registry.build(NETWORK).state_dict().items()
    }
    torch.save(weights, tmp_path / "weights.pt")
    pack(CONFIG, tmp_path / "weights.pt", tmp_path / "model")

    predict(tmp_path / "model", [tmp_path / "scans", mirrored], tmp_path / "out.csv")

    assert [row["error"] for row in read_rows(tmp_path / "out.csv")] == [""] * 36
    *same, other = probabilities(tmp_path / "out.csv")
    assert np.ptp(same, axis=0).max() < 1e-5
    assert abs(other - same[0]).max() > 1e-3


def axes(codes):
    return nib.orientations.axcodes2ornt(codes)
