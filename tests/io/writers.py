"""Scans in every format, written from voxels (i, j, k) and an affine to RAS by each format's own rules."""

import numpy as np
import SimpleITK
from nibabel.affines import apply_affine, from_matvec
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from scipy.spatial.transform import Rotation

from monai_ext.io.images.dicom import versions

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
AFFINE = from_matvec(np.diag([-0.5, -0.8, 2.0]), [10, 20, 30])
VOXELS = np.random.default_rng(0).integers(0, 1000, (6, 5, 4)).astype(np.int16)


def random_affine(random):
    axes = Rotation.random(None, random).as_matrix() * random.uniform(0.3, 4, 3) * random.choice([-1, 1], 3)
    return from_matvec(axes, random.normal(0, 50, 3))


def assert_same_in_world(scan, voxels, affine):
    """Each voxel of the scan lies on one of the original's, and has its value."""
    assert scan[0].numel() == voxels.size
    index = np.indices(scan.shape[1:]).reshape(3, -1).T
    source = apply_affine(np.linalg.inv(affine) @ scan.affine.numpy(), index)
    np.testing.assert_allclose(source, source.round(), atol=1e-3)
    assert source.round().min() == 0
    np.testing.assert_array_equal(scan.numpy()[0].ravel(), voxels[tuple(source.round().astype(int).T)])


def write_itk(path, voxels=VOXELS, affine=AFFINE, compress=False):
    image = SimpleITK.GetImageFromArray(np.swapaxes(voxels, 0, 2), isVector=voxels.ndim == 4)
    lps = FLIP @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    image.SetSpacing(spacing)
    image.SetDirection((lps[:3, :3] / spacing).ravel())
    image.SetOrigin(lps[:3, 3])
    SimpleITK.WriteImage(image, str(path), compress)
    return path


def dataset(**values):
    made = Dataset()
    made.update(values)
    return made


def slices(voxels=VOXELS, affine=AFFINE, **values):
    series = uid.generate_uid()
    return [
        _image(
            voxels[:, :, k].T, **{"SeriesInstanceUID": series, "InstanceNumber": k + 1, **_plane(affine, k), **values}
        )
        for k in range(voxels.shape[2])
    ]


def enhanced(voxels=VOXELS, affine=AFFINE, order=None, slopes=None):
    order = range(voxels.shape[2]) if order is None else order
    plane = _plane(affine, 0)
    shared = dataset(
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=plane["ImageOrientationPatient"])],
        PixelMeasuresSequence=[dataset(PixelSpacing=plane["PixelSpacing"])],
    )
    frames = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=_plane(affine, k)["ImagePositionPatient"])],
            PixelValueTransformationSequence=[dataset(RescaleSlope=slopes[k] if slopes else 1, RescaleIntercept=0)],
        )
        for k in order
    ]
    return _image(
        voxels.T[list(order)],
        SOPClassUID=uid.EnhancedCTImageStorage,
        SeriesInstanceUID=uid.generate_uid(),
        NumberOfFrames=len(frames),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )


def save(folder, datasets, name="{}.dcm"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, item in enumerate(datasets):
        versions.save(item, folder / name.format(number))
    return folder


def _plane(affine, k):
    lps = FLIP @ affine
    spacing = np.linalg.norm(lps[:3, :2], axis=0)
    values = {
        "ImagePositionPatient": (lps @ [0, 0, k, 1])[:3],
        "ImageOrientationPatient": (lps[:3, :2] / spacing).T.ravel(),
        "PixelSpacing": spacing[::-1],
    }
    return {name: [f"{number:.6f}" for number in vector] for name, vector in values.items()}


def _image(pixels, **values):
    image = dataset(SOPClassUID=uid.CTImageStorage)
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID, image.SOPInstanceUID = uid.ExplicitVRLittleEndian, uid.generate_uid()
    image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"
    image.Rows, image.Columns = pixels.shape[-2:]
    image.BitsAllocated, image.BitsStored, image.HighBit = 16, 16, 15
    image.PixelRepresentation = int(pixels.dtype.kind == "i")
    image.add_new("PixelData", "OW", pixels.tobytes())
    if pixels.ndim == 3:
        image.NumberOfFrames = len(pixels)
    image.update(values)
    return image
