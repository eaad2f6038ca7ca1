import gzip
import zlib

import numpy as np
import pytest
import SimpleITK

from monai_ext.errors import InputError
from monai_ext.io import read_scan
from monai_ext.io.discovery.search import find_scans
from tests.io.writers import AFFINE, FLIP, VOXELS, assert_same_in_world, random_affine, write_itk

RAW = VOXELS.tobytes(order="F")
RAS = "space: RAS\nspace directions: (0,2,0) (-1,0,0.5) (0,0,3)\nspace origin: (5,6,7)\n"
RAS_AFFINE = np.array([[0, -1, 0, 5], [2, 0, 0, 6], [0, 0.5, 3, 7], [0, 0, 0, 1]])
ZIPPED = zlib.compress(RAW)


def nrrd(fields="", data=RAW, space=RAS, encoding="raw", sizes="6 5 4", endian="little"):
    text = f"NRRD0004\ntype: short\ndimension: 3\nsizes: {sizes}\nendian: {endian}\nencoding: {encoding}\n"
    return f"{text}{space}{fields}\n".encode() + data


def mha(fields="", data=RAW, file="LOCAL", sizes="6 5 4", matrix="TransformMatrix = 1 0 0 0 1 0 0 0 1\n"):
    text = f"ObjectType = Image\nNDims = 3\nDimSize = {sizes}\n{matrix}{fields}ElementType = MET_SHORT\n"
    return f"{text}ElementDataFile = {file}\n".encode() + data


def zipped_mha(data=ZIPPED, size=None, **others):
    return mha(f"CompressedData = True\nCompressedDataSize = {size or len(data)}\n", data, **others)


def read_bytes(path, content):
    path.write_bytes(content)
    return read_scan(path)


@pytest.mark.parametrize("seed", range(24))
def test_reads_what_simpleitk_writes(tmp_path, seed):
    random = np.random.default_rng(seed)
    voxels = random.integers(0, 100, random.integers(2, 7, 3)).astype(random.choice(["u1", "i2", "i8", "f4", "f8"]))
    affine = random_affine(random)
    path = write_itk(tmp_path / f"é.{['nrrd', 'nhdr', 'mha', 'mhd'][seed % 4]}", voxels, affine, seed % 8 > 3)
    assert find_scans(tmp_path) == [path]
    assert_same_in_world(read_scan(path), voxels, affine)


@pytest.mark.parametrize(
    ("name", "content", "affine"),
    [
        ("a.NRRD", nrrd(), RAS_AFFINE),
        ("a.nrrd", nrrd(space=RAS.replace("RAS", "LPS")), FLIP @ RAS_AFFINE),
        ("a.nrrd", nrrd(space=RAS.replace("RAS", "LAS")), np.diag([-1, 1, 1, 1]) @ RAS_AFFINE),
        ("a.nrrd", nrrd(data=VOXELS.astype(">i2").tobytes(order="F"), endian="big"), RAS_AFFINE),
        ("a.nrrd", nrrd(data=" ".join(map(str, VOXELS.T.ravel())).encode(), encoding="ascii"), RAS_AFFINE),
        ("a.nrrd", nrrd(data=gzip.compress(RAW[:99]) + gzip.compress(RAW[99:]), encoding="gzip"), RAS_AFFINE),
        ("a.nrrd", nrrd("# data file: /a\nnote:=b: c\nnote:=d\n", b"").replace(b"\n", b"\r\n") + RAW, RAS_AFFINE),
        ("a.MHA", mha(), FLIP),
        ("a.mha", b"Gr\xf6\xdfe = gro\xdf\n" + mha(), FLIP),
        ("a.mha", mha(data=b"").replace(b"\n", b"\r\n") + RAW, FLIP),
        ("a.mha", mha("BinaryDataByteOrderMSB = True\n", VOXELS.astype(">i2").tobytes(order="F")), FLIP),
        ("a.mha", zipped_mha(), FLIP),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_headers_written_by_hand(tmp_path, name, content, affine):
    assert_same_in_world(read_bytes(tmp_path / name, content), VOXELS, affine)


@pytest.mark.parametrize("suffix", ["nrrd", "mha"])
def test_components_and_a_fourth_axis_become_channels(tmp_path, suffix):
    voxels = np.stack([VOXELS, -VOXELS], axis=-1)
    scan = read_scan(write_itk(tmp_path / f"vector.{suffix}", voxels))
    np.testing.assert_array_equal(scan, np.moveaxis(voxels, -1, 0))
    np.testing.assert_allclose(scan.affine, AFFINE)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(voxels.T, isVector=False), str(tmp_path / "series.mha"))
    np.testing.assert_array_equal(read_scan(tmp_path / "series.mha"), np.moveaxis(voxels, -1, 0))


@pytest.mark.parametrize("suffix", ["nrrd", "mha"])
def test_no_flipped_bit_gives_wrong_voxels(tmp_path, suffix):
    path = write_itk(tmp_path / f"a.{suffix}", compress=True)
    good, refusals = path.read_bytes(), []
    for position in np.random.default_rng(0).integers((len(good) - 180) * 8, len(good) * 8, 60):
        bad = bytearray(good)
        bad[position // 8] ^= 1 << position % 8
        try:
            np.testing.assert_array_equal(read_bytes(path, bad)[0], VOXELS)
        except InputError as error:
            refusals.append(str(error))
    assert len(refusals) > 50
    assert all(refusal.startswith(f"{path}: the file is ") for refusal in refusals)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.nrrd", b"", "no NRRD header"),
        ("a.mha", b"<html>", "no MetaImage header"),
        ("a.nrrd", b"NRRD0004\n", "NRRD header or data are invalid"),
        ("a.nrrd", nrrd()[:-1], "truncated"),
        ("a.mha", mha()[:-1], "truncated"),
        ("a.nrrd", nrrd(data=gzip.compress(RAW)[:-3], encoding="gzip"), "stream ends early"),
        ("a.nrrd", nrrd(sizes="800 800 800"), "claims 800x800x800 voxels"),
        ("a.nrrd", nrrd(data=gzip.compress(RAW), encoding="gz", sizes="800 800 800"), "claims 800x800x800 voxels"),
        ("a.mha", zipped_mha(sizes="6 5 5"), "claims 6x5x5 voxels"),
        ("a.mha", zipped_mha(size=50), "stream ends early"),
        ("a.mha", mha("CompressedData = True\n", ZIPPED), "lacks a valid CompressedDataSize"),
        ("a.mha", zipped_mha(size=-5), "lacks a valid CompressedDataSize"),
        ("a.mha", mha(sizes="4000 4000 4000"), "past the limit of 2,147,483,648"),
        ("a.mha", mha("ElementSpacing = 1 0 1\n"), "singular"),
        ("a.mha", mha(matrix="TransformMatrix = 1 0 0 1 0 0 0 0 1\n"), "singular"),
        ("a.nrrd", nrrd(encoding="bzip2"), "bzip2 encoding is not supported"),
        ("a.nrrd", nrrd("encoding: gzip\n"), "'encoding' twice"),
        ("a.nhdr", nrrd("data file: gone.raw\n", b""), "data file gone.raw is missing"),
        ("a.mhd", mha(file="LIST"), "not in one file"),
        ("a.nhdr", nrrd("data file: s%d.raw 1 4 1\n", b""), "not in one file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_bytes(tmp_path / name, content)


def test_a_space_with_time_is_refused_rather_than_mirrored(tmp_path):
    space = "space: right-anterior-superior-time\nspace directions: (1,0,0,0) (0,1,0,0) (0,0,1,0) (0,0,0,1)\n"
    with pytest.raises(InputError, match="its space is right-anterior-superior-time"):
        read_bytes(tmp_path / "a.nrrd", nrrd(space=space, sizes="6 5 2 2").replace(b"dimension: 3", b"dimension: 4"))


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        ("a.nrrd", nrrd(space="spacings: 1 2 3\n"), "orientation is unknown"),
        ("a.nrrd", nrrd(space=RAS.replace("RAS", "scanner-xyz")), "orientation is unknown"),
        ("a.mha", mha(matrix="AnatomicalOrientation = LPI\n"), "orientation is unknown"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_doubtful_geometry_warns(tmp_path, name, content, warning):
    with pytest.warns(UserWarning, match=f"{name}: .*{warning}"):
        read_bytes(tmp_path / name, content)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.nhdr", lambda file: nrrd(f"data file: {file}\n", b"")),
        ("a.nrrd", lambda file: nrrd(f"DataFile: {file}\n", b"")),
        ("a.mhd", lambda file: mha(data=b"", file=file)),
        ("a.mha", lambda file: mha(data=b"", file=file).replace(b"File =", b"File:")),
    ],
)
def test_a_header_reads_nothing_from_elsewhere_unannounced(tmp_path, name, header):
    (tmp_path / "other.raw").write_bytes(RAW)
    path = tmp_path / "scan" / name
    path.parent.mkdir()
    for file in ("../other.raw", tmp_path / "other.raw"):
        with pytest.raises(InputError, match=r"other\.raw, outside its own folder"):
            read_bytes(path, header(file))
    (path.parent / "link.raw").symlink_to(tmp_path / "other.raw")
    with pytest.warns(UserWarning, match=r"link\.raw is a link, so .*other\.raw is read"):
        np.testing.assert_array_equal(read_bytes(path, header("link.raw"))[0], VOXELS)


@pytest.mark.parametrize(
    "line",
    [
        "Offset = 1,5 2 3",
        "Position = 1 2",
        "ElementSpacing = 1 1 2,5",
        "TransformMatrix = 0 1 0 0 1 0 0 0 0 0 1 0 0 0 0 1",
    ],
)
def test_metaimage_geometry_that_would_be_misread_is_refused(tmp_path, line):
    key, _, value = line.partition(" = ")
    with pytest.raises(InputError, match=rf"a\.mha: the header's {key} is '{value}', not \d numbers"):
        read_bytes(tmp_path / "a.mha", mha(f"{line}\nCenterOfRotation = 0 0 0\n", matrix=""))


def test_metaimage_text_that_is_no_number_is_refused_without_a_false_cause(tmp_path):
    with pytest.raises(InputError, match=r"a\.mha: .* invalid: SimpleITK cannot parse them$"):
        read_bytes(tmp_path / "a.mha", mha("BinaryData = False\n", b"1 2 x 4\n", sizes="2 2 1"))
