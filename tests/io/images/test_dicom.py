import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid
from pydicom.encaps import encapsulate

from monai_ext.errors import InputError
from monai_ext.io import read_scan
from monai_ext.io.discovery.search import find_scans
from monai_ext.io.images.dicom.pixels import pixels_of
from monai_ext.io.images.dicom.reading import stack_of, voxels_of
from monai_ext.io.images.dicom.versions import compressed_frames
from tests.io.writers import AFFINE, FLIP, VOXELS, assert_same_in_world, dataset, enhanced, random_affine, save, slices

LONG = np.random.default_rng(1).integers(-1000, 1000, (6, 5, 8)).astype(np.int16)


def sample_file(name):
    path = Path(pydicom.__file__).parent / "data" / "test_files" / name
    return path if path.exists() else None


def compress_with_gdcm(image, compressor, scratch):
    """Swap the pixels for those that an independent encoder makes of them."""
    frames = []
    for plane in image.pixel_array.reshape(-1, image.Rows, image.Columns):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(plane), str(scratch), True, compressor=compressor)
        encoded = pydicom.dcmread(scratch)
        frames += compressed_frames(encoded, 1)
    image.file_meta.TransferSyntaxUID = encoded.file_meta.TransferSyntaxUID
    assert image.file_meta.TransferSyntaxUID.is_compressed
    image.PixelData = encapsulate(frames)
    image["PixelData"].is_undefined_length = True
    return image


@pytest.mark.parametrize("seed", range(24))
def test_any_orientation_order_and_tilt(tmp_path, seed):
    random = np.random.default_rng(seed)
    voxels = random.integers(-1000, 1000, random.integers(2, 8, 3)).astype(np.int16)
    affine = random_affine(random)
    affine[:3, 2] += affine[:3, 1] * random.choice([0, 0.4])
    order = random.permutation(voxels.shape[2])
    if seed % 2:
        path = save(tmp_path, [enhanced(voxels, affine, order)]) / "0.dcm"
    else:
        series = slices(voxels, affine, InstanceNumber=1, SliceThickness=9)
        path = save(tmp_path, [series[k] for k in order], "IM{}")
    scan = read_scan(path)
    assert scan.is_contiguous()
    assert_same_in_world(scan, voxels, affine)


def test_axes_are_those_of_simpleitk(tmp_path):
    save(tmp_path, slices(VOXELS, random_affine(np.random.default_rng(3)), RescaleSlope=2, RescaleIntercept=-1024))
    expected = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    scan = read_scan(tmp_path)
    np.testing.assert_array_equal(scan[0], SimpleITK.GetArrayFromImage(expected).T)
    corner = (FLIP @ scan.affine.numpy() @ [5, 4, 3, 1])[:3]
    np.testing.assert_allclose(corner, expected.TransformIndexToPhysicalPoint((5, 4, 3)), atol=1e-3)


@pytest.mark.parametrize("is_enhanced", [False, True])
@pytest.mark.parametrize("how", ["plain", "implicit", "deflated", "RLE", "JPEG", "JPEG2000"])
def test_each_compression_with_a_slope_for_each_slice(tmp_path, how, is_enhanced):
    stored = np.random.default_rng(0).integers(-500, 500, (40, 36, 3)).astype(np.int16)
    slopes = [0.5, 2, 3]
    images = [enhanced(stored, slopes=slopes)] if is_enhanced else slices(stored, RescaleIntercept=0)
    for image, slope in zip(images, slopes, strict=False):
        image.PhotometricInterpretation = "MONOCHROME1"
        if not is_enhanced:
            image.RescaleSlope = slope
        if how == "RLE":
            image.compress(uid.RLELossless)
        elif how.startswith("JPEG"):
            compress_with_gdcm(image, how, tmp_path / "scratch.dcm")
        elif how != "plain":
            syntax = uid.ImplicitVRLittleEndian if how == "implicit" else uid.DeflatedExplicitVRLittleEndian
            image.file_meta.TransferSyntaxUID = syntax
    assert_same_in_world(read_scan(save(tmp_path / "series", images)), stored * slopes, AFFINE)


@pytest.mark.parametrize("name", ["bigendian", "implicit", "RLE", "jp2klossless", "jpeg_ls_lossless"])
def test_one_real_slice_in_other_encodings(tmp_path, name):
    voxels = voxels_of(stack_of(Path(shutil.copy(sample_file(f"MR_small_{name}.dcm"), tmp_path)), any_kind=True))
    np.testing.assert_array_equal(voxels[0, :, :, 0], pydicom.dcmread(sample_file("MR_small.dcm")).pixel_array.T)


def test_no_preamble_and_no_suffix(tmp_path):
    for number, image in enumerate(slices()):
        del image.file_meta
        with (tmp_path / str(number)).open("wb") as file:
            stream = pydicom.filebase.DicomFileLike(file)
            stream.is_implicit_VR = stream.is_little_endian = True
            pydicom.filewriter.write_dataset(stream, image)
    assert find_scans(tmp_path) == [tmp_path]
    assert_same_in_world(read_scan(tmp_path), VOXELS, AFFINE)


def test_colours_become_channels(tmp_path):
    colours = np.random.default_rng(0).integers(0, 255, (4, 5, 6, 3), dtype=np.uint8)
    series = slices()
    for image, plane in zip(series, colours, strict=True):
        image.update({"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0})
        image.update({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0})
        image.PixelData = plane.tobytes()
    np.testing.assert_array_equal(read_scan(save(tmp_path, series)), colours.T)


def test_slices_of_different_types_keep_their_values(tmp_path):
    voxels = VOXELS.astype(np.int32)
    voxels[..., 0] *= -1
    voxels[..., 3] += 40000
    series = slices(voxels.astype(np.int16))
    series[3].PixelRepresentation = 0
    assert_same_in_world(read_scan(save(tmp_path, series)), voxels, AFFINE)


def test_copies_reports_and_a_localizer_are_passed_over(tmp_path):
    series = slices()
    scout = slices(LONG[:3], np.eye(4)[[2, 0, 1, 3]], SeriesInstanceUID=series[0].SeriesInstanceUID)[0]
    scout.ImageType = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    save(tmp_path, [scout, *series, series[2]])
    for name in ("test-SR.dcm", "rtplan.dcm", "rtstruct.dcm"):
        shutil.copy(sample_file(name), tmp_path)
    (tmp_path / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    assert find_scans(tmp_path) == [tmp_path]
    assert_same_in_world(read_scan(tmp_path), VOXELS, AFFINE)


def test_each_series_of_a_tree_is_found_once(tmp_path):
    save(tmp_path / "alone/study/series", slices())
    save(tmp_path / "mixed", slices(VOXELS + 1), "a{}")
    save(tmp_path / "mixed", slices(VOXELS + 2, SeriesDescription="T2"), "b{}")
    save(tmp_path / "mixed", [enhanced(VOXELS + 3)], "c")
    save(tmp_path / "outer", slices(VOXELS + 4))
    save(tmp_path / "outer/inner", slices(VOXELS + 5))
    spread = slices(VOXELS + 6)
    save(tmp_path / "spread/1", spread[:2])
    save(tmp_path / "spread/2", spread[2:])
    for offset in (7, 8):
        save(tmp_path / f"twin{offset}", slices(VOXELS + offset, SeriesInstanceUID="1.2.3"))

    found = find_scans(tmp_path)

    names = "alone/study/series mixed/a0 mixed/b0 mixed/c outer/0.dcm outer/inner spread twin7 twin8"
    assert found == [tmp_path / name for name in names.split()]
    for offset, path in enumerate(found):
        assert_same_in_world(read_scan(path), VOXELS + offset, AFFINE)
    assert_same_in_world(read_scan(tmp_path / "alone"), VOXELS, AFFINE)
    with pytest.raises(InputError, match=r"mixed: this folder holds 3 DICOM series .*'T2' [\d.]+ from b0"):
        read_scan(tmp_path / "mixed")
    with pytest.raises(InputError, match=r"b2: this is one slice of a DICOM series; .* first file b0"):
        read_scan(tmp_path / "mixed/b2")


def test_half_a_series_is_never_taken_for_a_scan(tmp_path):
    series = slices()
    save(tmp_path / "1", series[:2])
    save(tmp_path / "2", [*series[2:], *slices()])
    with pytest.raises(InputError, match=r"2 DICOM series .* one is spread over several folders"):
        read_scan(find_scans(tmp_path)[0])


def moved(image, axis, mm):
    image.ImagePositionPatient[axis] = f"{image.ImagePositionPatient[axis] + mm:.4f}"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda s: s.pop(4), r"a slice is missing.*3\.dcm and 4\.dcm are 4 mm apart, and others 2 mm"),
        (lambda s: moved(s[7], 2, 0.7), r"uneven, from 2 mm .* to 2\.7 mm \(6\.dcm and 7\.dcm\)"),
        (lambda s: [moved(image, 2, 0.03 * k * k) for k, image in enumerate(s)], "gaps between slices are uneven"),
        (lambda s: moved(s[3], 0, 1), r"3\.dcm lies 1 mm to the side"),
        (lambda s: s.extend(slices(LONG, SeriesInstanceUID=s[0].SeriesInstanceUID)), "several volumes"),
        (lambda s: s[2].update({"PixelSpacing": [0.8, 0.6]}), r"2\.dcm differ in pixel spacing"),
        (lambda s: s[2].update({"ImageOrientationPatient": [0, 1, 0, 1, 0, 0]}), r"2\.dcm differ in orientation"),
        (lambda s: s[2].update({"ImageOrientationPatient": [0] * 6}), "not two perpendicular axes"),
        (lambda s: s[2].update({"ImagePositionPatient": [1, 2]}), r"2\.dcm has the ImagePositionPatient.*not 3"),
        (lambda s: s[2].update({"PixelSpacing": [0, 1]}), "not positive"),
        (lambda s: s[2].update({"Rows": 3}), r"differ in size: .*2\.dcm is 6x3"),
        (lambda s: s[2].pop("ImagePositionPatient"), r"2\.dcm has no ImagePositionPatient"),
        (lambda s: s[2].update({"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}), "Siemens mosaic"),
        (lambda s: [image.update({"Rows": 60000, "Columns": 60000}) for image in s], "past the limit"),
        (
            lambda s: [image.update({"Rows": 800, "Columns": 800}) for image in s],
            r"0\.dcm is damaged.*(less than|doesn't match the) expected",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_slices_that_form_no_grid(tmp_path, spoil, cause):
    series = slices(LONG)
    spoil(series)
    with pytest.raises(InputError, match=f"series: .*{cause}"):
        read_scan(save(tmp_path / "series", series))


def test_rounded_positions_are_even_enough(tmp_path):
    series = slices(LONG, np.diag([-1, -1, 0.625, 1]))
    for image in series:
        image.ImagePositionPatient = [round(value, 2) for value in image.ImagePositionPatient]
    np.testing.assert_allclose(read_scan(save(tmp_path, series)).pixdim, [1, 1, 0.625], atol=1e-3)


def test_frames_are_checked_like_slices(tmp_path):
    save(tmp_path, [enhanced(LONG, order=[0, 1, 3, 4]), enhanced()])
    with pytest.raises(InputError, match=r"missing.*0\.dcm, frame 2 and 0\.dcm, frame 3 are 4 mm apart"):
        read_scan(tmp_path / "0.dcm")
    del (dose := pydicom.dcmread(sample_file("rtdose.dcm"))).GridFrameOffsetVector
    with pytest.raises(InputError, match=r"has 15 frames but no position for each"):
        read_scan(save(tmp_path / "dose", [dose]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["{}.dcm", "IM{}"])
@pytest.mark.parametrize("compressor", [None, "JPEG", "JPEG2000"])
def test_a_last_slice_cut_anywhere_is_never_left_out(tmp_path, name, compressor):
    series = slices(np.random.default_rng(0).integers(0, 9, (32, 32, 3)).astype(np.int16))
    if compressor:
        compress_with_gdcm(series[2], compressor, tmp_path / "scratch.dcm")
    folder = save(tmp_path / "series", series, name)
    last = folder / name.format(2)
    content = last.read_bytes()
    for length in [*range(0, 900, 23), *range(900, len(content) - 8, 211)]:
        last.write_bytes(content[:length])
        assert find_scans(folder) == [folder], length
        with pytest.raises(InputError, match=f"series: .*{last.name}"):
            read_scan(folder)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["{}.dcm", "IM{}"])
@pytest.mark.parametrize("content", [bytes(2000), b"<html>" * 300, bytes(128) + b"DICM" + b"\xff" * 900], ids=len)
def test_a_last_slice_that_is_overwritten_is_never_left_out(tmp_path, name, content):
    (save(tmp_path, slices(), name) / name.format(3)).write_bytes(content)
    with pytest.raises(InputError, match=f": {name.format(3)} is "):
        read_scan(tmp_path)


def test_a_damaged_file_spoils_only_its_own_series(tmp_path):
    save(tmp_path, slices(), "a{}")
    save(tmp_path, slices(), "b{}")
    content = (tmp_path / "b3").read_bytes()
    (tmp_path / "b3").write_bytes(content[: content.index(b"\x28\x00\x10\x00US")])
    assert_same_in_world(read_scan(tmp_path / "a0"), VOXELS, AFFINE)
    with pytest.raises(InputError, match="b0: b3 is damaged"):
        read_scan(tmp_path / "b0")


def test_folder_without_images(tmp_path):
    with pytest.raises(InputError, match="holds no DICOM images"):
        read_scan(tmp_path)


def test_a_palette_gives_three_channels():
    image = pydicom.dcmread(sample_file("examples_palette.dcm") or pytest.skip("pydicom 2 does not ship the file"))
    red = np.frombuffer(image.RedPaletteColorLookupTableData, "<u2")
    pixels = pixels_of(image)
    assert pixels.shape == (1, image.Rows, image.Columns, 3)
    np.testing.assert_array_equal(pixels[0, ..., 0], red[image.pixel_array])


def test_a_modality_table_is_applied(tmp_path):
    table = dataset(ModalityLUTType="HU")
    table.add_new("LUTDescriptor", "US", [1000, 0, 16])
    table.add_new("LUTData", "US", list(range(0, 3000, 3)))
    assert_same_in_world(read_scan(save(tmp_path, slices(ModalityLUTSequence=[table]))), VOXELS * 3, AFFINE)
