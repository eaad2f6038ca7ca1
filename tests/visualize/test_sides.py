"""Whichever of MONAI's readers loads a scan, a marker on the patient's left is drawn there, or no side is claimed."""

import locale

import monai
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import monai_ext
from monai_ext.cohort.loading import load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.handlers._state.samples import item_of
from monai_ext.io import read_scan
from monai_ext.preview import preview_pipeline
from monai_ext.visualize import Overlay
from monai_ext.visualize.inputs.arrays import locate
from monai_ext.visualize.render.palette import PALETTE
from tests.viewer.records import MARKER, ball, random_grid, world


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (shape, affine) = tmp_path_factory.mktemp("sides"), random_grid(0)
    marker = ball(world(shape, affine), 8).astype(np.int16)
    nibabel.Nifti1Image(marker, affine).to_filename(folder / "a.nii")
    nibabel.Nifti1Image(marker, None).to_filename(folder / "bare.nii")
    image = sitk.DICOMOrient(sitk.ReadImage(folder / "a.nii"), "LPS")
    sitk.WriteImage(image, folder / "a.nrrd")
    (folder / "dicom").mkdir()
    (writer := sitk.ImageFileWriter()).KeepOriginalImageUIDOn()
    before = locale.setlocale(locale.LC_ALL)
    for number in range(image.GetDepth()):
        plane, place = image[:, :, number], image.TransformIndexToPhysicalPoint((0, 0, number))
        tags = {"0008|0060": "CT", "0020|000e": "1.2.3", "0020|0013": str(number), "0020|0037": r"1\0\0\0\1\0"}
        for tag, value in (tags | {"0020|0032": "\\".join(f"{at:.5f}" for at in place)}).items():
            plane.SetMetaData(tag, value)
        writer.SetFileName(str(folder / "dicom" / f"{number:02}.dcm"))
        writer.Execute(plane)
    locale.setlocale(locale.LC_ALL, before)  # That writer leaves the whole process in the C locale.
    return folder


@pytest.mark.parametrize("to_ras", [True, False])
@pytest.mark.parametrize(
    ("reader", "package", "file"),
    [("PydicomReader", "pydicom", "dicom"), ("ITKReader", "itk", "a.nii"), ("NrrdReader", "nrrd", "a.nrrd")],
)
def test_a_marker_lies_where_it_is_in_the_patient(files, reader, package, file, to_ras):
    pytest.importorskip(package)
    scan = monai.transforms.LoadImage(reader, ensure_channel_first=True, affine_lps_to_ras=to_ras)(files / file)
    assert scan.meta["space"] == ("RAS" if to_ras else "LPS")
    by_hand = monai.data.MetaTensor(scan.as_tensor(), affine=scan.affine)
    batched = item_of(monai.data.list_data_collate([scan, scan]), 1)
    for image, label in ((scan, scan), (scan, by_hand), (scan, scan.numpy()), (batched, batched)):
        overlay = Overlay(image, label)
        np.testing.assert_allclose(overlay._scene.focus("label").point, MARKER, atol=3)
        assert overlay._base.anatomical
    if not to_ras:
        upright = monai.transforms.LoadImage(reader, ensure_channel_first=True)(files / file)
        pictures = [
            preview_pipeline({"image": x}, pipeline=monai_ext.transforms.Flipd("image", 0), count=1)
            for x in (scan, upright)
        ]
        assert np.array_equal(*pictures)


@pytest.mark.filterwarnings("ignore:.*neither sform nor qform")
@pytest.mark.parametrize("library", [nibabel, monai, monai_ext, None])
def test_a_file_that_knows_no_sides_gets_a_note_and_no_letters(files, library):
    def load(path):
        if library in (monai, monai_ext):
            return library.transforms.LoadImage(ensure_channel_first=True)(path)
        return nibabel.load(path) if library else read_scan(path)

    bare, placed = Overlay(load(files / "bare.nii")), Overlay(load(files / "a.nii"))
    plane = bare._space(64).plane(2, 0)
    assert (bare._letters(plane), bare._caption(plane), bare._notes) == ("", "", ["Orientation unknown"])
    assert (placed._letters(plane), placed._notes) == ("APRL", [])
    if library in (monai, monai_ext):
        batch = monai.data.list_data_collate([load(files / "a.nii"), load(files / "bare.nii")])
        assert [locate(item_of(batch, index)).anatomical for index in (0, 1)] == [True, False]


def test_the_classes_of_a_whole_body_are_told_apart():
    color = pytest.importorskip("skimage.color")
    looks = color.rgb2lab(PALETTE[1:118])
    distances = np.linalg.norm(looks[:, None] - looks, axis=-1)[np.triu_indices(len(looks), 1)]
    assert distances.min() > 12


def test_a_medmnist_array_gets_no_letters():
    assert not locate(load_sample(Sample("a", np.ones((4, 4, 4))))).anatomical
