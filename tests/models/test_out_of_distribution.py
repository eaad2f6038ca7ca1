import warnings

import nibabel as nib
import numpy as np
import pytest

from monai_ext.classification import Classifier, pack, predict
from monai_ext.io import read_scan
from monai_ext.models.out_of_distribution import ScanStatistics, TrainingDistribution
from tests.classification.scans_for_tests import CONFIG, PREPROCESSING, read_rows, write_scan


def test_unfamiliar_scans_are_scored_and_named_also_after_resuming(tmp_path, model, sides):
    voxels = nib.load(sides / "left" / "0.nii.gz").get_fdata()
    write_scan(tmp_path / "s" / "alike.nii", voxels * 1.3, np.diag([1.2, 0.9, 1, 1]))
    write_scan(tmp_path / "s" / "bright.nii", voxels * 10)
    write_scan(tmp_path / "s" / "shifted.nii", voxels - 1024)
    write_scan(tmp_path / "s" / "thick.nii", voxels, np.diag([1, 1, 5, 1]))
    for _ in range(2):
        with pytest.warns(UserWarning, match="far from the training scans") as said:
            done = predict(model, tmp_path / "s", tmp_path / "p.csv")
        assert [str(warning.message) for warning in said if "far from" in str(warning.message)] == list(done.warnings)
        assert (done.count, len(done.warnings)) == (4, 3)
    assert done.warnings[2].endswith(
        "thick.nii: its spacing, 1 × 1 × 5 mm, is far from the training scans' 1 × 1 × 1 mm"
    )
    details = [row["warning"][:13] for row in read_rows(tmp_path / "p.details.csv")]
    assert details == ["", "its intensity", "its intensity", "its spacing, "]
    with pytest.warns(UserWarning, match="the array: its intensity range"):
        assert len(Classifier.load(model).predict(voxels / 100).warnings) == 1


def test_axis_order_makes_no_difference(tmp_path):
    image = nib.Nifti1Image(np.arange(24.0).reshape(2, 3, 4), np.diag([1, 2, 5, 1]))
    for codes in ("RAS", "SRA", "AIL"):
        image.as_reoriented(nib.orientations.axcodes2ornt(codes)).to_filename(tmp_path / "a.nii")
        turned = nib.load(tmp_path / "a.nii")
        assert turned.header.get_zooms() != (1, 2, 5) or codes == "RAS"
        assert ScanStatistics.of(read_scan(tmp_path / "a.nii"))[:4] == ((1, 2, 5), 0, 23, (2, 6, 20))


def test_one_stray_training_scan_does_not_widen_what_is_distribution():
    stray = ScanStatistics((1, 1, 1), 0, 1e6, (8, 8, 8))
    assert TrainingDistribution.of(
        [ScanStatistics((1, 1, 1), 0, 100 + n, (8, 8, 8)) for n in range(99)] + [stray]
    ).doubts(stray)


def test_a_whole_head_is_far_from_crops_at_the_same_spacing():
    crops = TrainingDistribution.of([ScanStatistics((1, 1, 1), 0, 100, (side, 50, 35)) for side in (31, 43)])
    head = ScanStatistics((1, 1, 1), 0, 100, (182, 218, 1200))
    assert crops.doubts(head) == [
        "its field of view, 182 × 218 × 1200 mm, is far from the training scans' 31–43 × 50 × 35 mm"
    ]
    assert not crops.doubts(head._replace(extent=(80, 30, 35)))
    assert not TrainingDistribution.model_validate_json(crops.model_dump_json(exclude={"extent"})).doubts(head)


def test_pack_learns_the_training_scans_only_if_given_them(tmp_path, model, sides):
    scan = write_scan(tmp_path / "a.nii", np.arange(512).reshape(8, 8, 8) * 100)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        blind = pack(CONFIG, model / "weights.safetensors", tmp_path / "blind")
        assert not Classifier.load(blind).predict(scan).warnings
    told = pack(CONFIG, model / "weights.safetensors", tmp_path / "told", trained_on=sides)
    with pytest.warns(UserWarning, match=r"a\.nii: its intensity range, 0 to 5\.11e\+04"):
        Classifier.load(told).predict(scan)


def test_pack_warns_when_nothing_orients(tmp_path, model):
    with pytest.warns(UserWarning, match="does not orient scans.*Orientationd"):
        pack({**CONFIG, "preprocessing": PREPROCESSING[1:]}, model / "weights.safetensors", tmp_path / "m")
