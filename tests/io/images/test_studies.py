"""What lies beside the scans in a DICOM study."""

import numpy as np
import pytest
from pydicom import uid

from monai_ext.errors import InputError
from monai_ext.io import read_scan
from monai_ext.io.discovery.search import find_scans
from monai_ext.transforms import LoadImage
from tests.io.writers import AFFINE, VOXELS, assert_same_in_world, enhanced, save, slices

LOCALIZER = ["ORIGINAL", "PRIMARY", "LOCALIZER"]


def in_planes(*counts):
    series = {"SeriesInstanceUID": uid.generate_uid()}
    turned = [np.eye(4)[[*np.roll(range(3), turn), 3]] for turn in range(3)]
    return [s for count, axes in zip(counts, turned, strict=False) for s in slices(VOXELS[..., :count], axes, **series)]


def captures():
    images = slices(SOPClassUID=uid.SecondaryCaptureImageStorage)
    for image in images:
        del image.ImagePositionPatient, image.ImageOrientationPatient
    return images


def segmentation():
    image = enhanced()
    image.Modality, image.SOPClassUID = "SEG", uid.SegmentationStorage
    return [image]


OTHERS = {
    "one localizer": (lambda: slices(VOXELS[..., :1], ImageType=LOCALIZER), "a localizer"),
    "parallel localizers": (lambda: slices(ImageType=LOCALIZER), "a localizer"),
    "one image": (lambda: slices(VOXELS[..., :1]), "a single image"),
    "one image twice": (lambda: slices(VOXELS[..., :1]) * 2, "a single image"),
    "three planes": (lambda: in_planes(4, 1, 1), "a localizer in several planes"),
    "two planes": (lambda: in_planes(1, 1), "a localizer in several planes"),
    "captures": (captures, "a screen capture or dose report"),
    "dose": (lambda: slices(ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"]), "a screen capture or dose report"),
    "segmentation": (segmentation, "a DICOM SEG"),
}


@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize("case", OTHERS)
def test_what_is_no_scan_is_passed_over_and_refused_by_name(tmp_path, case, is_mixed):
    images, kind = OTHERS[case]
    scan = save(tmp_path / "study/ct", slices())
    other = save(scan if is_mixed else tmp_path / "study/other", images(), "x{}")
    with pytest.warns(UserWarning, match=f"passed over 1 DICOM series, each {kind}, such as that of .*x0"):
        assert find_scans(tmp_path) == [scan]
    assert_same_in_world(read_scan(tmp_path / "study"), VOXELS, AFFINE)
    assert_same_in_world(LoadImage(ensure_channel_first=True)(tmp_path / "study"), VOXELS, AFFINE)
    with pytest.raises(InputError, match=f"this is {kind}, not a scan"):
        read_scan(other / "x0" if is_mixed else other)


def test_a_study_without_a_scan_says_what_it_holds(tmp_path):
    save(tmp_path, [*captures(), *segmentation()])
    with pytest.raises(InputError, match="no scan, only a DICOM SEG and a screen capture"):
        read_scan(tmp_path)


@pytest.mark.filterwarnings("error::UserWarning")
def test_scans_that_look_a_little_like_those_are_found(tmp_path):
    save(tmp_path / "captured", slices(SOPClassUID=uid.SecondaryCaptureImageStorage))
    for number, image in enumerate(slices()):
        save(tmp_path / "spread" / str(number), [image])
    save(tmp_path / "stray", in_planes(4, 1))
    (save(tmp_path / "cut", slices(VOXELS[..., :2])) / "1.dcm").write_bytes(bytes(128) + b"DICM")
    assert [path.name for path in find_scans(tmp_path)] == ["captured", "cut", "spread", "stray"]
    for name in ("captured", "spread"):
        assert_same_in_world(read_scan(tmp_path / name), VOXELS, AFFINE)


def test_load_image_reads_a_localizer_that_is_named(tmp_path):
    save(tmp_path, slices(ImageType=LOCALIZER))
    assert_same_in_world(LoadImage(ensure_channel_first=True)(tmp_path), VOXELS, AFFINE)
