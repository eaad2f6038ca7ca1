import gzip
import subprocess
import sys
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from monai.transforms import EnsureChannelFirst, LoadImage
from scipy.spatial.transform import Rotation

from monai_ext.errors import InputError
from monai_ext.io import read_scan
from monai_ext.io.discovery.search import find_scans
from monai_ext.io.images.grids import c_ordered
from tests.io.writers import save, slices, write_itk

AFFINE = np.array([[0, 2, 0, 5], [-1, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]], dtype=float)
VOXELS = np.random.default_rng(0).integers(0, 1000, (9, 8, 7)).astype(np.int16)
DICOM = bytes(128) + b"DICM"


def nifti_bytes(voxels=VOXELS, **fields):
    content = nib.Nifti1Image(voxels, AFFINE).to_bytes()
    header = nib.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + content[348:]


def read_bytes(tmp_path, content, name="scan.nii"):
    (tmp_path / name).write_bytes(content)
    return read_scan(tmp_path / name)


@pytest.mark.parametrize("seed", range(40))
def test_matches_nibabel(tmp_path, seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 7, random.choice([3, 4])))
    affine = nib.affines.from_matvec(
        Rotation.random(None, random).as_matrix() * random.uniform(0.3, 5, 3) * random.choice([-1, 1], 3),
        random.normal(0, 50, 3),
    )
    kind = [nib.Nifti1Image, nib.Nifti2Image][seed % 2]
    image = kind(random.normal(0, 300, shape), affine, kind.header_class(endianness=random.choice(["<", ">"])))
    image.set_data_dtype(random.choice(["u1", "i2", "u2", "i4", "f4", "f8"]))  # Integers get a slope and intercept.
    if random.random() < 0.5:
        image.set_qform(affine, 1)
        image.set_sform(None, 0)
    path = tmp_path / random.choice(["a.nii", "a.nii.gz"])
    image.to_filename(path)

    scan, expected = read_scan(path), nib.load(path)

    assert scan.is_contiguous()
    voxels = np.moveaxis(expected.get_fdata().reshape(*shape[:3], -1), -1, 0)
    np.testing.assert_array_equal(scan.numpy(), voxels.astype(np.float32), strict=True)
    np.testing.assert_array_equal(scan.affine, expected.affine)


def test_matches_monai_and_takes_no_second_channel_axis(tmp_path):
    scan = read_bytes(tmp_path, nifti_bytes())
    expected = LoadImage(ensure_channel_first=True)(tmp_path / "scan.nii")
    np.testing.assert_array_equal(EnsureChannelFirst()(scan).numpy(), expected.numpy(), strict=True)
    np.testing.assert_array_equal(scan.affine, expected.affine)
    assert scan.meta["filename_or_obj"] == expected.meta["filename_or_obj"]


@pytest.mark.parametrize(
    ("name", "store"),
    [
        ("a.Nii", bytes),
        ("a.NII.GZ", gzip.compress),
        ("not_zipped.nii.gz", bytes),
        ("zipped.nii", gzip.compress),
        ("members.nii.gz", lambda content: gzip.compress(content[:100]) + gzip.compress(content[100:])),
        ("padded.nii.gz", lambda content: gzip.compress(content) + bytes(512)),
        ("longer.nii.gz", lambda content: gzip.compress(content + bytes(9))),
    ],
)
def test_ways_of_storing(tmp_path, name, store):
    np.testing.assert_array_equal(read_bytes(tmp_path, store(nifti_bytes()), name)[0], VOXELS)


def test_colours_become_channels(tmp_path):
    colours = np.random.default_rng(0).integers(0, 255, (4, 5, 6, 3), dtype=np.uint8)
    voxels = colours.view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0]
    np.testing.assert_array_equal(read_bytes(tmp_path, nifti_bytes(voxels)), np.moveaxis(colours, -1, 0))


@pytest.mark.parametrize(("stored", "read"), [((4, 5), (1, 4, 5, 1)), ((4, 5, 6, 1, 3), (3, 4, 5, 6))])
def test_other_ranks(tmp_path, stored, read):
    voxels = np.arange(np.prod(stored), dtype=np.float32).reshape(stored)
    expected = np.moveaxis(voxels.reshape(*read[1:], -1), -1, 0)
    np.testing.assert_array_equal(read_bytes(tmp_path, nifti_bytes(voxels)), expected, strict=True)


def test_no_flipped_bit_gives_wrong_voxels(tmp_path):
    good = gzip.compress(nifti_bytes())
    for position in np.random.default_rng(0).integers(10 * 8, len(good) * 8, 100):
        bad = bytearray(good)
        bad[position // 8] ^= 1 << position % 8
        try:
            assert gzip.decompress(bad) == nifti_bytes()  # The bit was padding.
        except Exception:
            with pytest.raises(InputError, match=r"scan\.nii\.gz: "):
                read_bytes(tmp_path, bad, "scan.nii.gz")


@pytest.mark.parametrize("store", [bytes, gzip.compress])
@pytest.mark.parametrize("length", [70, 800])
def test_false_size_is_refused_before_allocating(tmp_path, store, length):
    content = store(nifti_bytes(dim=[3, length, length, length, 1, 1, 1, 1]))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"claims {length}x{length}x{length} voxels"):
            read_bytes(tmp_path, content)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.nii", b"", "is empty"),
        ("a.nii", b"<html>" * 100, "no NIfTI header"),
        ("a.nii", nifti_bytes()[:-1], "truncated"),
        ("a.nii.gz", gzip.compress(nifti_bytes())[:-20], "truncated"),
        ("a.nii.gz", gzip.compress(nifti_bytes())[:-8] + bytes(8), "checksum"),
        ("a.nii", nifti_bytes(dim=[3, 9, -8, 7, 1, 1, 1, 1]), "dim is"),
        ("a.nii", nifti_bytes(datatype=77), "header is invalid"),
        ("a.nii", nifti_bytes(vox_offset=np.nan), "vox_offset"),
        ("a.nii", nifti_bytes(srow_x=0), "singular"),
        ("a.nii", nifti_bytes(srow_x=np.nan), "not finite"),
        ("a.nii", nifti_bytes(sform_code=0, qform_code=1, quatern_b=3), "qform is no rotation"),
        ("a.nii", nifti_bytes(magic=b"ni1"), "two-file"),
        ("a.nii", nifti_bytes(VOXELS.astype(np.complex64)), "complex64"),
        ("a.nii", nifti_bytes(np.zeros((2, 2, 2, 2, 2), np.uint8)), "only one axis"),
        ("a.mnc", b"", "MINC is not supported"),
        ("IM0001", DICOM, "IM0001 is damaged"),
        ("a.pdf", b"%PDF", "no known scan format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_bytes(tmp_path, content, name)


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"gone\.nii: No such file"):
        read_scan(tmp_path / "gone.nii")


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"pixdim": 1}, "the sform is kept"),
        ({"srow_y": 0, "qform_code": 1}, "the qform is used"),
    ],
)
def test_doubtful_geometry_is_kept_with_a_warning(tmp_path, fields, warning):
    with pytest.warns(UserWarning, match=rf"scan\.nii: .*{warning}"):
        scan = read_bytes(tmp_path, nifti_bytes(**fields))
    np.testing.assert_allclose(scan.affine, AFFINE, atol=1e-6)


def test_unknown_orientation_warns(tmp_path):
    with pytest.warns(UserWarning, match="orientation is unknown"):
        scan = read_bytes(tmp_path, nifti_bytes(sform_code=0))
    np.testing.assert_array_equal(scan.affine, nib.load(tmp_path / "scan.nii").affine)


def test_search_skips_nothing_in_silence(tmp_path):
    for name in ["b.nii", "a/c.NII.gz", "a/c.json", "._b.nii", "d.nrrd", "series/1", "odd.vtk"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(DICOM if "series" in name else b"")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "dangling.nii").symlink_to("nowhere")

    with pytest.warns(UserWarning, match=r"left out 1 file.*odd\.vtk"):
        found = find_scans(tmp_path)

    assert found == [tmp_path / name for name in ["a/c.NII.gz", "b.nii", "d.nrrd", "dangling.nii", "series/1"]]
    with pytest.raises(InputError, match="series/1: 1 is damaged"):
        read_scan(found[-1])


def test_size_limit_holds_for_every_format(tmp_path, monkeypatch):
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(nifti_bytes()))
    paths = [tmp_path / "a.nii.gz", save(tmp_path / "series", slices(VOXELS))]
    for path in paths + [write_itk(tmp_path / name, VOXELS) for name in ("a.nrrd", "a.mha")]:
        monkeypatch.setenv("MONAI_EXT_MAX_VOXELS", "504")
        assert read_scan(path).numel() == 504
        monkeypatch.setenv("MONAI_EXT_MAX_VOXELS", "503")
        with pytest.raises(InputError, match=f"{path.name}: .*9x8x7 voxels, past the limit of 503; set MONAI_EXT_MAX"):
            read_scan(path)
    monkeypatch.setenv("MONAI_EXT_MAX_VOXELS", "lots")
    with pytest.raises(InputError, match="MONAI_EXT_MAX_VOXELS must be a whole number, not 'lots'"):
        read_scan(paths[0])


def test_a_scan_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.nii").open("wb") as file:
        file.write(nifti_bytes(VOXELS.astype(np.uint8), dim=[3, 1300, 1300, 1300, 1, 1, 1, 1]))
        file.truncate(352 + 1300**3)  # A hole, which takes no disk.
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="1300x1300x1300 voxels, past the limit of 2,147,483,648"):
            read_scan(tmp_path / "huge.nii")
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()
        (tmp_path / "huge.nii").unlink()


@pytest.mark.parametrize("seed", range(10))
def test_reordering_equals_numpys(seed):
    random = np.random.default_rng(seed)
    voxels = random.integers(0, 999, random.integers(1, 70, random.integers(1, 4)), np.int16).T
    result = c_ordered(voxels, np.float32, middle=random.integers(voxels.ndim))
    assert result.flags.c_contiguous
    np.testing.assert_array_equal(result, voxels.astype(np.float32), strict=True)


def test_heavy_libraries_wait_for_a_file_that_needs_them():
    code = "import sys, monai_ext.io.discovery.search, monai_ext.cohort.lists; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, encoding="utf-8", check=True
    ).stdout.split()
    assert not {"torch", "SimpleITK", "openpyxl"} & set(loaded)
