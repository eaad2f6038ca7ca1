from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import torch

from monai_ext import evaluate, pack, predict, preview, train
from monai_ext.classification import Classifier
from monai_ext.cohort.loading import ScanError
from monai_ext.cohort.samples import RoiMask, Sample
from monai_ext.errors import InputError
from monai_ext.models.config import read_config
from monai_ext.models.field_of_view import cut_out, doubts_about
from monai_ext.models.preprocessing import read_input
from tests.classification.scans_for_tests import open_model, read_rows, write_scan
from tests.classification.studies.cohort import changed, column_of, quick, write_table
from tests.io.studies import box, rtstruct, series, study
from tests.io.writers import random_affine

ROI = {"label_column": "large", "roi_column": "roi"}


def read(scan, mask, *classes, channels=()):
    sample = Sample("it", Path(scan), channels=tuple(map(Path, channels)), roi=RoiMask(Path(mask), classes))
    return read_input(sample, read_config({"roi_column": "roi"}))


def middle_of(image):
    return nibabel.affines.apply_affine(image.affine.numpy(), np.subtract(image.shape[1:], 1) / 2)


@pytest.mark.parametrize("seed", range(8))
def test_the_box_is_the_scans_own_voxels_about_the_region_in_any_order_of_storage(seed):
    random = np.random.default_rng(seed)
    voxels, mask, affine = random.normal(size=(20, 17, 14)), np.zeros((20, 17, 14)), random_affine(random)
    low = random.integers(0, 10, 3)
    mask[tuple(map(slice, low, low + random.integers(1, 5, 3)))] = 3
    paths = write_scan(Path("a.nii"), voxels, affine), write_scan(Path("m.nii"), mask, affine)
    cut = cut_out(read(*paths), sides := random.uniform(15, 30, 3))

    wanted = nibabel.affines.apply_affine(affine, np.argwhere(mask).mean(0))
    assert abs(np.linalg.solve(affine[:3, :3], middle_of(cut) - wanted)).max() < 0.501
    upright = nibabel.as_closest_canonical(nibabel.load(write_scan(Path("cut.nii"), cut[0], cut.affine.numpy())))
    assert abs(upright.shape - sides / upright.header.get_zooms()).max() < 0.51
    scan, grid = sitk.ReadImage("a.nii"), sitk.ReadImage("cut.nii")
    peer = sitk.Resample(scan, grid, sitk.Transform(), sitk.sitkNearestNeighbor, float(cut.min()))
    np.testing.assert_array_equal(cut[0], sitk.GetArrayFromImage(peer).T)

    turn = np.c_[random.permutation(3), random.choice([-1, 1], 3)]
    nibabel.load("a.nii").as_reoriented(turn).to_filename("b.nii")
    other = cut_out(read("b.nii", "m.nii"), sides)
    turned = nibabel.as_closest_canonical(nibabel.Nifti1Image(other.numpy()[0], other.affine.numpy()))
    np.testing.assert_array_equal(turned.dataobj, upright.dataobj)


def test_a_speck_moves_no_box_and_of_two_far_pieces_the_larger_is_seen():
    mask = np.zeros((60, 20, 20))
    mask[4:10, 6:12, 6:12], mask[58, 1, 1] = 1, 1
    scan = read(write_scan(Path("a.nii"), mask), write_scan(Path("m.nii"), mask))
    assert (middle_of(cut_out(scan, [10] * 3)).tolist(), doubts_about(scan, [10] * 3)) == ([6.5, 8.5, 8.5], [])
    mask[50:55, 6:11, 6:11] = 2
    scan = read("a.nii", write_scan(Path("m.nii"), mask))
    assert middle_of(cut_out(scan, [10] * 3)).tolist() == [6.5, 8.5, 8.5]
    assert "spans 51 × 6 × 6 mm" in doubts_about(scan, [10] * 3)[0]
    assert middle_of(cut_out(read("a.nii", "m.nii", "2"), [9] * 3)).tolist() == [52, 8, 8]
    with pytest.raises(ScanError, match=r"m\.nii has no GTV, but only 1, 2; say which is the region"):
        read("a.nii", "m.nii", "GTV")


def test_a_mask_lies_on_the_grid_of_any_channel_and_on_no_other():
    coarse = write_scan(Path("pet.nii"), np.ones((6, 6, 6)), np.diag([2.0, 2, 2, 1]))
    scan = read(coarse, "masks/0.nii", channels=["scans/0.nii"])
    np.testing.assert_allclose(middle_of(cut_out(scan, [6] * 3)), [5.5] * 3, atol=1.01)
    with pytest.raises(ScanError, match=r"it: masks/0\.nii is on another grid"):
        read(coarse, "masks/0.nii")


def segmenter():
    network = {"_target_": "torch.nn.Conv3d", "in_channels": 1, "out_channels": 1, "kernel_size": 1}
    torch.save({"weight": torch.ones(1, 1, 1, 1, 1), "bias": torch.tensor([-650.0])}, "w.pt")
    steps = [{"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"}]
    config = {"task": "segmentation", "classes": ["background", "ball"], "network": network, "preprocessing": steps}
    return pack(config, "w.pt", "segmenter")


@pytest.mark.parametrize("kind", ["nifti", "nrrd", "seg", "rtstruct"])
def test_every_kind_of_mask_gives_the_box_of_the_contours(kind):
    voxels = np.full((12, 10, 8), 500, np.int16)
    voxels[2:7, 3:7, 2:5] = 800
    image = series(Path("ct"), voxels, **study())[0]
    rtstruct(
        Path("RS"), image, {"Body": [box((0, 0), (9, 9), 0)], "GTV 1": [box((2, 3), (7, 7), k) for k in (2, 3, 4)]}
    )
    with pytest.raises(
        ScanError, match="has the structures 'Body', 'GTV 1'; name the region of interest with --roi-cl"
    ):
        read("ct", "RS")
    done = predict(segmenter(), "ct", "out", format=kind, trust=True, backend="torch")
    mask, expected = (
        Path("out", read_rows(done.out / "volumes.csv")[0]["mask"]),
        cut_out(read("ct", "RS", "gtv*"), [6] * 3),
    )
    for classes in (), ("1" if kind == "nifti" else "ball",):
        torch.testing.assert_close(cut_out(read("ct", mask, *classes), [6] * 3).affine, expected.affine)
    assert expected.max() == 800


def test_a_segmenters_volumes_table_is_a_list_of_scans_and_regions(monkeypatch):
    train("t.csv", "m", config=quick(2), roi_class="1", **ROI)
    Path("m/config.yaml").write_text(Path("m/config.yaml").read_text().replace("roi_class: ['1']", "roi_class: GTV"))
    assert "masks/0.nii has no GTV, but only 1" in predict("m", "t.csv", "named.csv").failures[0]
    expected = predict("m", "t.csv", "p.csv", roi_class="1").dataframe().set_index("image").p_yes
    Path("empty.nii").touch()
    predict(segmenter(), ["scans/1.nii", "scans/2.nii", "empty.nii"], "found/masks", trust=True, backend="torch")
    monkeypatch.chdir("scans")
    done = predict("../m", "../found/masks/volumes.csv", "../q.csv", roi_column="mask")
    np.testing.assert_array_equal(done.dataframe().p_yes[:2], expected[1:3])
    assert done.failures == ("empty.nii: its row names no mask for the region of interest",)


def test_a_lesion_that_a_whole_scan_would_lose_is_seen_at_full_detail():
    """Its stripes are one voxel wide, and run along one of two axes."""
    random, rows = np.random.default_rng(0), []
    for number in range(24):
        voxels, mask = random.normal(40, 5, (130, 130, 60)), np.zeros((130, 130, 60))
        voxels[:4] = -1000
        place = tuple(slice(start, start + 6) for start in random.integers(20, 40, 3))
        voxels[place], mask[place] = 40 + 150 * (np.indices((6, 6, 6))[number % 2] % 2), 1
        paths = write_scan(Path(f"ct/{number}.nii"), voxels), write_scan(Path(f"roi/{number}.nii"), mask)
        rows.append(
            {"image": paths[0], "roi": paths[1], "label": number % 2, "split": "test" if number > 15 else "train"}
        )
    train(write_table("u.csv", rows), "m", roi_column="roi", config=quick(2, 25))
    config = open_model("m").config
    assert (config.field_of_view, config.preprocessing[1]["spatial_size"]) == ([22] * 3, [22] * 3)
    assert config.preprocessing[2]["a_min"] == -1000
    assert evaluate("m", "u.csv", "e", positive_class="1").metrics["auc"] == 1

    predict("m", write_table("v.csv", rows[-1:]), "p.csv", explain="maps")
    heat = nibabel.load(next(Path("maps").glob("*.nii.gz"))).get_fdata()
    assert heat.shape == mask.shape
    assert abs(np.argwhere(heat) - np.argwhere(mask).mean(0)).max() < 11
    one = Classifier.load("m").predict(voxels, roi=paths[1], roi_class="1")
    assert one.probabilities["1"] == pytest.approx(column_of("p.csv", "p_1")[0], abs=1e-6)


def test_an_uptake_keeps_its_units():
    for number in range(64):
        voxels = nibabel.load(f"scans/{number}.nii").get_fdata() / 100
        write_scan(Path(f"scans/{number}.nii"), voxels)
    train("t.csv", "m", config=quick(2), **ROI)
    step = open_model("m").config.preprocessing[2]
    assert (step["a_min"], step["a_max"]) == (0, 17)


def test_an_empty_region_fails_its_row_by_name():
    write_scan(Path("masks/3.nii"), np.zeros((12, 12, 12)))
    table = changed("roi", {4: "", 5: "masks/gone.nii"})
    with pytest.warns(UserWarning, match="leaving out"):
        done = train(table, "m", config=quick(2), **ROI)
    assert done.failures[:2] == (
        "scans/3.nii: its region of interest in masks/3.nii is empty",
        "scans/4.nii: its row names no mask for the region of interest",
    )
    assert done.failures[2].startswith("scans/5.nii: masks/gone.nii")
    assert predict("m", table, "p.csv").failures == done.failures


def test_two_lesions_of_one_scan_are_two_cases_on_one_side_of_every_split():
    rows = [{key: row[key] for key in ("image", "roi", "large")} for row in read_rows(Path("t.csv"))]
    pairs = [row | {"image": rows[number // 2]["image"]} for number, row in enumerate(rows)]
    done = train(write_table("u.csv", pairs), "m", config=quick(2), folds=2, positive_class="yes", **ROI)
    folds = column_of("m.run/out_of_fold.csv", "fold")
    assert done.metrics["count"] == len(set(column_of("m.run/out_of_fold.csv", "image"))) == 64
    np.testing.assert_array_equal(folds[::2], folds[1::2])
    with pytest.warns(UserWarning, match="learned from"):
        assert evaluate("m", "u.csv", "e", label_column="large").metrics["repeated"] == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"roi_column": "image"}, "line 2: the image is the scan itself"),
        ({"roi_column": "contour"}, "has no column 'contour' for the region of interest"),
        ({"roi_size": 40}, "--roi-size needs --roi-column"),
        ({"roi_column": "roi", "roi_size": 0}, r"field_of_view\[0\] should be greater than 0"),
        ({"label_column": "roi", "feature_column": "age"}, "--feature-column is not for segmentation"),
    ],
)
def test_a_wrong_flag_is_named(flags, message):
    with pytest.raises(InputError, match=message):
        train("t.csv", "m", **{"label_column": "large"} | flags)


def test_a_preview_shows_the_box_that_the_network_gets(monkeypatch):
    train("t.csv", "m", config=quick(2), roi_size=7, **ROI)
    drawn, overlay = [], preview.Overlay
    monkeypatch.setattr(
        preview, "Overlay", lambda image, *more, **how: drawn.append(image) or overlay(image, *more, **how)
    )
    preview.preview_pipeline("scans/0.nii", label="masks/0.nii", config="m/config.yaml", count=1)
    steps = open_model("m").preprocessing
    np.testing.assert_allclose(drawn[-1].values, steps.ready(read("scans/0.nii", "masks/0.nii"), ""), atol=1e-6)
    with pytest.raises(InputError, match="the mask as --label"):
        preview.preview_pipeline("scans/0.nii", config="m/config.yaml")
