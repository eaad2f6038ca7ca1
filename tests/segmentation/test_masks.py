"""Masks equal MONAI's, and lie where their scans do."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy.spatial.transform import Rotation

from monai_ext import registry
from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.inferers import slabs
from monai_ext.io import read_scan
from monai_ext.models.hardware import PLAIN_CPU
from monai_ext.segmentation import predict
from tests.segmentation.cases import AFFINE, CONFIG, NETWORK, blobs, monais_mask, packed, rows_of, save, voxels_of

ORIENT, SPACE = CONFIG["preprocessing"]
OBLIQUE = AFFINE.copy()
OBLIQUE[:3] = Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix() @ AFFINE[:3]


def step(name, **arguments):
    return {"_target_": name, "keys": "image", **arguments}


RESIZE = step("Resized", spatial_size=[16, 16, 16], mode="trilinear")
CHANGES = {
    "plain": {},
    "no overlap": {"inferer": {"_target_": "SlidingWindowInferer", "roi_size": 8, "overlap": 0, "sw_batch_size": 4}},
    "large window": {"inferer": CONFIG["inferer"] | {"roi_size": [32, 12, 24], "padding_mode": "replicate"}},
    "crop first": {"preprocessing": [step("CenterSpatialCropd", roi_size=[30, 30, 9]), ORIENT, SPACE]},
    "crop last": {"preprocessing": [ORIENT, SPACE, step("ResizeWithPadOrCropd", spatial_size=[16, 30, 14])]},
    "other axes": {"preprocessing": [SPACE, ORIENT | {"axcodes": "SPL"}]},
    "no resampling": {"preprocessing": [ORIENT]},
    "whole": {"preprocessing": [ORIENT, RESIZE], "inferer": None},
    "two resamplings": {"preprocessing": [ORIENT, SPACE, RESIZE | {"spatial_size": [20, 20, 8]}]},
}


def assert_monais(mask, expected):
    assert len(np.unique(expected)) > 2
    assert (mask != expected).sum() <= 0.001 * np.count_nonzero(expected)


@pytest.mark.parametrize("name", CHANGES)
def test_masks_are_those_of_monais_pipeline(name, network, tmp_path):
    scans = [
        save(blobs(0)[0], tmp_path / "plain.nii.gz"),
        save(blobs(1)[0], tmp_path / "oblique.nii.gz", OBLIQUE),
        save(blobs(2, (36, 40, 2))[0], tmp_path / "thin.nii.gz"),
    ]
    done = predict(packed(network, tmp_path, **CHANGES[name]), scans, tmp_path / "out", backend="torch")
    assert done.failures == ()
    for scan in scans:
        assert_monais(voxels_of(done.out / scan.name), monais_mask(network, scan, **CHANGES[name]))


def test_strips_and_openvino_change_no_mask(network, segmenter, cohort, monkeypatch):
    monkeypatch.setattr(slabs, "MOST_BYTES", 5000)
    scan = save(blobs(0, (50, 60, 24))[0], cohort / "large.nii.gz")
    for backend in ("torch", "openvino"):
        pytest.importorskip(backend)
        done = predict(segmenter, scan, backend, backend=backend)
        assert done.backend == backend
        assert_monais(voxels_of(done.out / scan.name), monais_mask(network, scan))


def test_one_channel_is_the_second_of_two_classes(cohort, tmp_path):
    torch.manual_seed(0)
    arguments = {"_target_": "UNet", **NETWORK, "out_channels": 1}
    network = registry.build(arguments).eval()
    changes = {"network": arguments, "classes": ["no", "yes"]}
    scan = cohort / "images/case0.nii.gz"
    predict(packed(network, tmp_path, **changes), scan, "out", backend="torch")
    expected = monais_mask(lambda x: torch.cat([0 * x, network(x)], 1), scan)
    assert 0.02 < expected.mean() < 0.98
    assert (voxels_of(tmp_path / "out/case0.nii.gz") != expected).sum() <= 0.001 * expected.sum()


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize("axes", ["LPS", "SAR", "ILP"])
def test_any_format_and_axis_order_gets_the_same_anatomy(segmenter, tmp_path, suffix, axes):
    first = save(blobs(0)[0], tmp_path / "first.nii.gz", OBLIQUE)
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(first), axes), other := tmp_path / f"other{suffix}")
    out = predict(segmenter, [first, other], tmp_path / "out", backend="torch").out

    scan, mask, reference = map(sitk.ReadImage, (other, out / "other.nii.gz", out / "first.nii.gz"))
    for trait in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(mask, trait)(), getattr(scan, trait)(), atol=1e-4)
    np.testing.assert_allclose(nibabel.load(out / "other.nii.gz").affine, read_scan(other).affine, atol=1e-4)
    moved = sitk.Resample(mask, reference, interpolator=sitk.sitkNearestNeighbor)
    assert_monais(sitk.GetArrayFromImage(moved), sitk.GetArrayFromImage(reference))

    (shapes := sitk.LabelShapeStatisticsImageFilter()).Execute(mask)
    volumes = [float(rows_of(out / "volumes.csv")[1][f"ml_{name}"]) for name in CONFIG["classes"][1:]]
    np.testing.assert_allclose(volumes, [shapes.GetPhysicalSize(n) / 1000 for n in (1, 2, 3)], rtol=1e-5)


def test_a_mask_has_both_of_its_scans_forms(segmenter, tmp_path):
    image = nibabel.Nifti1Image(blobs(0)[0], None)
    image.set_qform(AFFINE, "scanner")
    image.set_sform(OBLIQUE, "mni")
    image.to_filename(tmp_path / "a.nii")
    mask = nibabel.load(predict(segmenter, tmp_path / "a.nii", tmp_path / "out").out / "a.nii.gz")
    for form in ("get_qform", "get_sform"):
        np.testing.assert_equal(getattr(mask, form)(coded=True), getattr(image, form)(coded=True))


def test_a_tilted_grid_is_kept_and_no_qform_contradicts_it(tmp_path):
    tilted = AFFINE.copy()
    tilted[1, 2] = 0.7
    grid = ScanGrid((4, 5, 6), tilted)
    mask = nibabel.Nifti1Image.from_bytes(grid.image_of(np.ones(grid.shape, np.uint8)).to_bytes())
    np.testing.assert_allclose(mask.affine, tilted, atol=1e-6)
    assert (grid.is_sheared, mask.header["qform_code"], grid.millilitres(1000)) == (True, 0, pytest.approx(1.6))
    scan = read_scan(save(np.ones(grid.shape), tmp_path / "a.nii", tilted))
    assert ScanGrid.of(scan, Sample("a", tmp_path / "a.nii")).is_like(grid.shape, tilted)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classes": ["a", "b", "c"]}, "the network has 4 output channels, but classes lists 3"),
        (
            {"preprocessing": [step("Transposed", indices=[0, 2, 1, 3])]},
            "Transposed in preprocessing leaves the affine",
        ),
        ({"preprocessing": [step("monai.transforms.Flipd")]}, "preprocessing cannot be undone"),
        ({"inferer": {"_target_": "Flip"}}, "inferer: Flip is no inferer"),
        ({"inferer": CONFIG["inferer"] | {"roi_size": [8, 8]}}, "inferer: roi_size"),
        ({"task": None}, "has inferer, which only segmentation uses; add task: segmentation"),
        ({"task": None, "inferer": None}, "to pack one that segments, add task: segmentation"),
        (
            {"task": "segment"},
            "task must be one of classification, .*segmentation, not 'segment'",
        ),
    ],
)
def test_a_model_that_cannot_give_true_masks_is_not_packed(network, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        packed(network, tmp_path, **changes)
    assert not (tmp_path / "model").exists()


def test_tuning_keeps_a_layout_that_the_network_can_take():
    class Viewing(torch.nn.Conv3d):
        def forward(self, images):
            if not (output := super().forward(images)).is_contiguous():
                raise InputError("it calls view")
            return output

    network, images = Viewing(2, 4, 3), torch.rand(1, 2, 8, 8, 8)
    expected = network(images)
    PLAIN_CPU.tune(network, lambda: network(images))
    assert torch.equal(network(images), expected)
