"""Small files that unpack to a great deal are refused before they take memory."""

import functools
import gzip
import tracemalloc
import zlib

import nibabel
import numpy as np
import pytest
from pydicom import uid

from monai_ext.errors import InputError
from monai_ext.io import read_scan
from monai_ext.io.discovery.search import find_scans
from monai_ext.transforms import LoadImage
from tests.io.images.test_itk import mha, nrrd
from tests.io.writers import VOXELS, enhanced, save, slices

MIB = 2**20
SIDE = 1300


@functools.cache
def mebibyte_of_zeros():
    """Raw deflate blocks that can be repeated."""
    deflater = zlib.compressobj(9, wbits=-15)
    return deflater.compress(bytes(MIB)) + deflater.flush(zlib.Z_FULL_FLUSH)


def followed_by_zeros(start, mebibytes, wbits=-15):
    deflater = zlib.compressobj(wbits=wbits)
    return deflater.compress(start) + deflater.flush(zlib.Z_FULL_FLUSH) + mebibyte_of_zeros() * mebibytes + b"\3\0"


def deflated(folder, image, mebibytes, last=b"\xe0\x7f\x10\x00OW"):
    image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    del image.PixelData
    name = f"{image.get('InstanceNumber', 0)}.dcm"
    path = save(folder, [image], name) / name
    content = path.read_bytes()
    start = 144 + int.from_bytes(content[140:144], "little")
    elements = zlib.decompress(content[start:], -15) + last + b"\0\0" + (mebibytes * MIB).to_bytes(4, "little")
    path.write_bytes(content[:start] + followed_by_zeros(elements, mebibytes))
    return path


def frames(folder):
    image = enhanced()
    image.Rows = image.Columns = image.NumberOfFrames = SIDE
    return deflated(folder, image, 2100)


def one_slice(folder):
    return deflated(folder, slices(Rows=60000, Columns=60000)[0], 2100)


def series(folder):
    for image in slices(Rows=25000, Columns=25000):
        deflated(folder, image, 600)
    return folder


def padded(folder):
    return deflated(folder, enhanced(), 200)


def other(name, content):
    return lambda folder: (folder / name).write_bytes(content()) and folder / name


def by_nibabel(header):
    header.set_data_dtype(np.uint8)
    header.set_data_shape([SIDE] * 3)
    return followed_by_zeros(header.binaryblock, 2100, 31)


SIZES = f"{SIDE} {SIDE} {SIDE}"
TOO_MANY, TOO_LONG = "past the limit of 2,147,483,648", "limit of 64 MiB"


@pytest.mark.parametrize("read", [read_scan, LoadImage()], ids=["read_scan", "LoadImage"])
@pytest.mark.parametrize(
    ("write", "limit"),
    [
        (frames, TOO_MANY),
        (series, TOO_MANY),
        (padded, TOO_LONG),
        (other("a.nii.gz", lambda: by_nibabel(nibabel.Nifti1Header())), TOO_MANY),
        (other("a.mgz", lambda: by_nibabel(nibabel.freesurfer.mghformat.MGHHeader())), TOO_MANY),
        (other("a.nrrd", lambda: nrrd("", followed_by_zeros(b"", 2100, 31), encoding="gz", sizes=SIZES)), TOO_MANY),
        (other("a.mha", lambda: mha("CompressedData = True\nCompressedDataSize = 9\n", sizes=SIZES)), TOO_MANY),
    ],
)
def test_the_search_and_the_refusal_inflate_little(tmp_path, write, limit, read):
    path = write(tmp_path)
    tracemalloc.start()
    try:
        assert find_scans(tmp_path) == [path]
        with pytest.raises(InputError, match=limit):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 60 * MIB
    finally:
        tracemalloc.stop()


def test_one_slice_is_checked_before_monai_gets_it(tmp_path):
    with pytest.raises(InputError, match=TOO_MANY):
        LoadImage()(one_slice(tmp_path))


def test_a_long_element_before_the_size(tmp_path):
    image = slices()[0]
    for tag in [tag for tag in image.keys() if tag.group > 8]:  # noqa: SIM118
        del image[tag]
    image.PixelData = b""
    with pytest.raises(InputError, match=TOO_LONG):
        read_scan(deflated(tmp_path, image, 2000, b"\x09\x00\x10\x10OB"))


def test_the_gzipped_header_of_a_pair(tmp_path):
    nibabel.Nifti1Pair(VOXELS, np.eye(4)).to_filename(tmp_path / "a.img.gz")
    header = tmp_path / "a.hdr.gz"
    extension = b"\1\0\0\0" + (200 * MIB).to_bytes(4, "little")
    header.write_bytes(followed_by_zeros(gzip.decompress(header.read_bytes())[:348] + extension, 200, 31))
    with pytest.raises(InputError, match=TOO_LONG):
        read_scan(header)
