import gzip
import pickle
from concurrent.futures import ThreadPoolExecutor

import monai.transforms
import nibabel as nib
import numpy as np
import pytest
import torch
from monai.data import NibabelReader, list_data_collate, set_track_meta
from PIL import Image
from pydicom.data import get_testdata_file

import monai_ext.transforms
from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.io import read_scan
from monai_ext.io.images.monai_readers import CheckedNiftiReader
from monai_ext.transforms import LoadImaged
from tests.data.cases import assert_same
from tests.io.writers import AFFINE, VOXELS, assert_same_in_world, enhanced, random_affine, save, slices, write_itk
from tests.versions import unless_older_monai

OPTIONS = [
    {},
    {"ensure_channel_first": True},
    {"image_only": False},
    {"dtype": None},
    {"dtype": np.float64, "simple_keys": True},
    {"dtype": torch.int32, "prune_meta_pattern": ".*_code$", "prune_meta_sep": " "},
    {"as_closest_canonical": True},
    {"squeeze_non_spatial_dims": True, "channel_dim": "no_channel"},
]
pytestmark = pytest.mark.filterwarnings("ignore:.*PydicomReader")


def load(source, library=None, **options):
    return (library.LoadImaged if library else LoadImaged)("image", **options)({"image": source})["image"]


def assert_same_as_monai(source, **options):
    mine, theirs = (kind("image", **options)({"image": source}) for kind in (LoadImaged, monai.transforms.LoadImaged))
    assert mine.keys() == theirs.keys()
    np.testing.assert_array_equal(mine["image"].numpy(), theirs["image"].numpy(), strict=True)
    assert mine["image"].is_contiguous() or not theirs["image"].is_contiguous()
    assert type(mine["image"]) is type(theirs["image"])
    meta, expected = getattr(mine["image"], "meta", {}), getattr(theirs["image"], "meta", {})
    assert list(meta) == list(expected)
    for key, value in expected.items():
        assert type(meta[key]) is type(value), key
        np.testing.assert_equal(np.asarray(meta[key]), np.asarray(value), err_msg=key)


def write_nifti(path, voxels=VOXELS, affine=AFFINE, **fields):
    content = nib.Nifti1Image(voxels, affine).to_bytes()
    header = nib.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(header.binaryblock + content[348:]))
    return path


@pytest.mark.parametrize("seed", range(64))
def test_nifti_gives_monais_voxels_and_metadata(tmp_path, seed):
    random = np.random.default_rng(seed)
    options = OPTIONS[seed % len(OPTIONS)]
    rank = 3 if "as_closest_canonical" in options else random.choice([2, 3, 3, 4, 5])
    kind = random.choice([nib.Nifti1Image, nib.Nifti2Image])
    order = "<" if options == {"dtype": None} else random.choice(["<", ">"])
    image = kind(
        random.normal(0, 300, random.integers(1, 6, rank) + (np.arange(rank) == 3) * (rank == 5)),
        None,
        kind.header_class(endianness=order),
    )
    image.set_data_dtype(random.choice(["u1", "i2", "i4", "f4", "f8"]))
    affine = random_affine(random)
    image.set_qform(affine, 1)
    image.set_sform(affine, int(random.choice([0, 2])))
    if seed % 3 == 0:
        image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"note"))
    path = tmp_path / random.choice(["a.nii", "a.nii.gz"])
    image.to_filename(path)
    assert_same_as_monai([path, path] if seed % 5 == 0 else path, **options)


@unless_older_monai("cannot add the channel axis without metadata")
def test_without_metadata_and_with_complex_voxels(tmp_path):
    assert_same_as_monai(write_nifti(tmp_path / "a.nii", VOXELS * np.complex64(1j)), dtype=None)
    set_track_meta(False)
    try:
        assert_same_as_monai(write_nifti(tmp_path / "a.nii"), ensure_channel_first=True)
    finally:
        set_track_meta(True)


@pytest.mark.parametrize("shape", [(5,), (4, 1, 1), (4, 3, 2)])
def test_result_is_the_callers_to_change(tmp_path, shape):
    path = write_nifti(tmp_path / "a.nii", np.ones(shape, np.float32))
    assert load(path).add_(1).sum() == 2 * load(path).sum() == 2 * np.prod(shape)


def test_the_rest_is_left_to_monai(tmp_path):
    np.save(tmp_path / "a.npy", VOXELS)
    Image.fromarray(VOXELS[..., 0].astype(np.uint8)).save(tmp_path / "a.png")
    nib.Nifti1Image(VOXELS, AFFINE).to_filename(tmp_path / "a.nii.bz2")
    for name in ("a.npy", "a.png", "a.nii.bz2"):
        assert_same_as_monai(tmp_path / name)
    assert_same_as_monai(get_testdata_file("CT_small.dcm", download=False))
    for library in (None, monai.transforms):
        with pytest.raises(FileNotFoundError, match=r"gone\.nii"):
            load(tmp_path / "gone.nii", library)


def test_a_reader_that_the_user_chooses_comes_first(tmp_path):
    path = write_nifti(tmp_path / "a.nii", pixdim=1, qform_code=1)
    assert_same_as_monai(path, reader="NibabelReader")
    assert_same_as_monai(path, mmap=False)
    loader = LoadImaged("image")
    loader.register(NibabelReader())
    np.testing.assert_array_equal(loader({"image": path})["image"].affine, load(path, monai.transforms).affine)


def test_a_valid_sform_is_kept(tmp_path):
    path = write_nifti(tmp_path / "a.nii", pixdim=1)
    assert not np.allclose(load(path, monai.transforms).affine, AFFINE)
    with pytest.warns(UserWarning, match=r"a\.nii: .*the sform is kept"):
        np.testing.assert_allclose(load(path).affine, AFFINE)


@pytest.mark.parametrize("qform_code", [0, 1])
def test_an_identity_sform_is_a_placeholder(tmp_path, qform_code):
    image = nib.Nifti1Image(np.random.default_rng(0).random((6, 7, 16), np.float32), np.eye(4))
    image.header.set_zooms((1, 1, 5))
    image.header["qform_code"] = qform_code
    image.to_filename(path := tmp_path / "a.nii")
    with pytest.warns(UserWarning, match="the sform is the identity"):
        loaded, spacing = load(path), read_scan(path).pixdim
    expected = load(path, monai.transforms)
    assert spacing.tolist() == [1, 1, 5]
    assert loaded.affine.equal(expected.affine)
    np.testing.assert_equal(loaded.meta["srow_z"], expected.meta["srow_z"])
    assert monai.transforms.Spacing(1)(loaded.reshape(1, 6, 7, 16)).shape == (1, 6, 7, 76)


def test_a_sheared_sform_is_kept_when_pixdim_is_rounded(tmp_path):
    sheared = AFFINE.copy()
    sheared[1, 2] = 0.7
    path = write_nifti(tmp_path / "a.nii", affine=sheared, pixdim=[1, 0.5, 0.8, 2.119 + 1e-4, 1, 1, 1, 1])
    assert not np.allclose(load(path, monai.transforms).affine, sheared, atol=1e-2)
    np.testing.assert_allclose(load(path).affine, sheared)


def test_bad_files_are_refused_by_name(tmp_path):
    path = write_nifti(tmp_path / "a.nii.gz")
    content = path.read_bytes()
    path.write_bytes(content[:-8] + bytes(4) + content[-4:])
    with pytest.raises(InputError, match=r"a\.nii\.gz: .*checksum"):
        load(path)
    with pytest.raises(InputError, match=r"b\.nii\.gz: .*claims 800x800x800"):
        load(write_nifti(tmp_path / "b.nii.gz", dim=[3, 800, 800, 800, 1, 1, 1, 1]))
    with pytest.raises(InputError, match=r"c\.nii: .*singular"):
        load(write_nifti(tmp_path / "c.nii", srow_x=0))


def test_rgb_and_mixed_case(tmp_path):
    colours = np.random.default_rng(0).integers(0, 255, (4, 5, 6, 3), dtype=np.uint8)
    path = write_nifti(tmp_path / "a.Nii", colours.view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0])
    image = load(path, ensure_channel_first=True)
    np.testing.assert_array_equal(image, np.moveaxis(colours, -1, 0))
    np.testing.assert_allclose(image.affine, AFFINE)


@pytest.mark.parametrize("direction", [1, -1])
def test_dicom_series_gives_monais_voxels_and_metadata(tmp_path, direction):
    affine = AFFINE @ np.diag([1, 1, direction, 1])
    save(tmp_path, slices(VOXELS, affine, RescaleSlope=2, RescaleIntercept=-1024, SliceThickness=2))
    mine, theirs = load(tmp_path), load(tmp_path, monai.transforms)
    np.testing.assert_array_equal(mine.numpy(), theirs.numpy(), strict=True)
    assert mine.meta.keys() == theirs.meta.keys()
    for key in mine.meta.keys() - {"spacing"}:
        np.testing.assert_equal(np.asarray(mine.meta[key]).tolist(), np.asarray(theirs.meta[key]).tolist(), key)
    np.testing.assert_allclose(mine.meta["spacing"], [0.5, 0.8, 2])
    assert_same_in_world(load(tmp_path, ensure_channel_first=True), VOXELS * 2 - 1024, affine)


@pytest.mark.parametrize("step", [1, -1])
def test_multi_frame_dicom_keeps_its_geometry_and_frame_order(tmp_path, step):
    path = save(tmp_path, [enhanced(order=range(4)[::step])]) / "0.dcm"
    np.testing.assert_array_equal(load(path), VOXELS[..., ::step])
    assert_same_in_world(load(path, ensure_channel_first=True), VOXELS, AFFINE)
    assert load(path, monai.transforms, reader="PydicomReader").shape != VOXELS.shape


def test_tilted_gantry_gives_a_sheared_affine(tmp_path):
    sheared = AFFINE.copy()
    sheared[1, 2] = 0.7
    assert_same_in_world(load(save(tmp_path, slices(VOXELS, sheared)), ensure_channel_first=True), VOXELS, sheared)


def test_dicom_with_no_true_grid_is_refused(tmp_path):
    series = slices()
    save(tmp_path / "gap", series[:1] + series[2:])
    assert load(tmp_path / "gap", monai.transforms).pixdim[2] == 3
    with pytest.raises(InputError, match="gap: a slice is missing"):
        load(tmp_path / "gap")
    save(tmp_path / "two", [*slices(VOXELS + 1), *series])
    with pytest.raises(InputError, match="two: this folder holds 2 DICOM series"):
        load(tmp_path / "two")
    for name in (series[0].SeriesInstanceUID, f"{series[0].SeriesInstanceUID}.120240101"):
        np.testing.assert_array_equal(load(tmp_path / "two", series_name=name), VOXELS)
    with pytest.raises(InputError, match=r"no DICOM series 1\.2, only"):
        load(tmp_path / "two", series_name="1.2")


def test_every_volume_format_loads_stacks_and_collates(tmp_path):
    affine = random_affine(np.random.default_rng(5))
    affine[:3, 2] *= np.sign(np.linalg.det(affine))
    itk = [write_itk(tmp_path / name, VOXELS, affine) for name in ("a.nrrd", "a.mha")]
    dicom = [
        save(tmp_path / "a/b", slices(VOXELS, affine)).parent,
        save(tmp_path, [enhanced(VOXELS, affine)]) / "0.dcm",
    ]
    for path in itk + dicom:
        assert load(path, dtype=None).dtype == torch.int16
        assert_same_in_world(load(path, ensure_channel_first=True), VOXELS, affine)
    assert list_data_collate([{"image": load(path)} for path in dicom])["image"].shape == (2, *VOXELS.shape)
    np.testing.assert_array_equal(load(itk, ensure_channel_first=True), [VOXELS, VOXELS])
    with pytest.raises(InputError, match=r"b\.mha and .*a\.nrrd lie on different grids"):
        load([itk[0], write_itk(tmp_path / "b.mha")])


def test_vector_and_flat_images(tmp_path):
    vectors = np.stack([VOXELS, -VOXELS], axis=-1)
    path = write_itk(tmp_path / "a.nrrd", vectors)
    np.testing.assert_array_equal(load(path), vectors)
    np.testing.assert_array_equal(load(path, ensure_channel_first=True), [VOXELS, -VOXELS])
    header = "NDims = 2\nDimSize = 3 2\nTransformMatrix = 1 0 0 1\nOffset = 4 5\nElementSpacing = 2 3\n"
    (tmp_path / "a.mha").write_bytes(f"{header}ElementType = MET_UCHAR\nElementDataFile = LOCAL\n\0\1\2\3\4\5".encode())
    flat = load(tmp_path / "a.mha")
    np.testing.assert_array_equal(flat, [[0, 3], [1, 4], [2, 5]])
    np.testing.assert_array_equal(flat.affine, [[-2, 0, -4], [0, -3, -5], [0, 0, 1]])


def test_survives_pickling_and_threads(tmp_path):
    path = write_nifti(tmp_path / "a.nii.gz")
    loader = pickle.loads(pickle.dumps(LoadImaged("image", ensure_channel_first=True)))
    counts = [1, 3] * 20
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda count: len(loader({"image": [path] * count})["image"]), counts)) == counts


def test_is_registered_and_needs_trust():
    config = {"_target_": "LoadImageD", "keys": "image"}
    assert type(registry.build(config)) is LoadImaged
    with pytest.raises(InputError, match="pass --trust"):
        registry.build(config, trust=False)


def test_cifti_is_told_by_its_header_and_not_its_name(tmp_path):
    axes = nib.cifti2.ScalarAxis(["a", "b"]), nib.cifti2.BrainModelAxis.from_mask(np.ones(3), name="cortex_left")
    nib.Cifti2Image(np.ones((2, 3), np.float32), axes).to_filename(tmp_path / "a.dscalar.nii")
    assert not CheckedNiftiReader(as_float32=True).verify_suffix(tmp_path / "a.dscalar.nii")
    (tmp_path / "label.nii").write_bytes(b"x" * 600)
    with pytest.raises(InputError, match=r"label\.nii: the file has no NIfTI header"):
        load(tmp_path / "label.nii")


@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "L"), ("a.PNG", "RGBA"), ("a.png", "I;16"), ("a.png", "1"), ("a.jpg", "RGB")]
)
@pytest.mark.parametrize("options", [{}, {"ensure_channel_first": True}, {"simple_keys": True}])
def test_pictures_give_monais_pixels_and_metadata(tmp_path, name, mode, options):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 14), np.uint8)
    picture = Image.fromarray(pixels * np.uint16(200)) if mode == "I;16" else Image.fromarray(pixels).convert(mode)
    picture.save(path := tmp_path / name)
    for source in (path, [path, path]):
        found, expected = (x.LoadImage(**options)(source) for x in (monai_ext.transforms, monai.transforms))
        assert_same(found, expected)


@pytest.mark.parametrize("steps", [[], ["EnsureChannelFirstd"], ["EnsureChannelFirstd", "Flipd"]])
def test_a_meta_dict_is_the_loaded_tensors_own(tmp_path, steps):
    path = write_nifti(tmp_path / "a.nii.gz")

    def rename(sample):
        sample["image"].meta["name"] = "first"
        return sample

    def loaded(x):
        chain = [x.LoadImaged("image", image_only=False), rename, *(getattr(x, name)("image") for name in steps)]
        return x.Compose(chain)({"image": [path, path]})

    found, expected = loaded(monai_ext.transforms), loaded(monai.transforms)
    assert found["image_meta_dict"]["name"] == "first"
    assert_same(found, expected)
