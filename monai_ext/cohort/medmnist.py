"""The scans in a MedMNIST file."""

import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import numpy as np

from monai_ext.checks import check_voxels
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError


def medmnist_samples(path: Path, splits: Collection[str], *, labelled: bool) -> list[Sample]:
    """Read only the wanted splits, so that training never so much as unpacks the test scans."""
    kinds = ("images", "labels") if labelled else ("images",)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            held = archive.files
            present = [split for split in splits if f"{split}_images" in held]
            arrays = {split: [_member(archive, f"{split}_{kind}", path) for kind in kinds] for split in present}
    except InputError:
        raise
    except (KeyError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a readable MedMNIST file: {error}") from error
    if not arrays:
        raise InputError(f"{path} has no {' or '.join(f'{split}_images' for split in splits)}; it holds {held}")

    samples = []
    for split, (images, *labels) in arrays.items():
        if images.ndim != 4 or 0 in images.shape[1:] or images.shape[-1] == 3 or images.dtype.kind not in "biuf":
            raise InputError(f"{path}: {split}_images is {images.dtype} {images.shape}, not a stack of 3D scans")
        if labelled and labels[0].shape not in ((len(images),), (len(images), 1)):
            raise InputError(f"{path}: {split}_labels has shape {labels[0].shape}, not one label for each scan")
        names = map(str, labels[0].ravel().tolist()) if labelled else [""] * len(images)
        for index, (image, label) in enumerate(zip(images, names, strict=True)):
            name = f"{path}:{split}/{index}"
            samples.append(Sample(name, image, label, split, name))
    return samples


def _member(archive: np.lib.npyio.NpzFile, name: str, path: Path) -> np.ndarray:
    """Read the header first, since a small file can unpack to any size."""
    with archive.zip.open(name if name in archive.zip.namelist() else f"{name}.npy") as stream:  # type: ignore[union-attr]
        is_first_version = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    check_voxels((*shape, dtype.itemsize) if dtype.kind in "SUV" else shape, f"{path}: {name} has")
    return archive[name]
