"""See what a pipeline does to a scan before training on it."""

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import MetaTensor
from monai.utils import TraceKeys
from nibabel.affines import from_matvec
from PIL import Image

from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.io.atomic import write_files
from monai_ext.io.documents import read_document
from monai_ext.io.images.scans import read_scan
from monai_ext.io.images.segments import read_label
from monai_ext.models.config import read_config
from monai_ext.models.folder import is_model_folder
from monai_ext.models.steps import build_quietly, check_dict_transforms, failure_in, keep_trained_numbers, leaves_of
from monai_ext.visualize import Overlay, picture_grid
from monai_ext.visualize.encode.png import png

__all__ = ["preview_pipeline"]

File = str | PathLike[str]

_MOST_SAMPLES = 64
_PANEL_SIZE = 190
# These choose the grid that the network works on. Every other step moves the anatomy within that grid.
_REGRIDDING = ("Orientationd", "Spacingd", "Resized", "SpatialResampled", "ResampleToMatchd")


def preview_pipeline(
    scan: File,
    out: File,
    *,
    label: File | None = None,
    config: File | None = None,
    count: int = 5,
    seed: int = 0,
    trust: bool = False,
) -> Image.Image:
    """Draw a scan and ``count`` transformed samples of it, and write the picture as a PNG.

    Samples are drawn as a network would get them, so a flip shows as mirrored anatomy under unchanged letters.
    The millimetres of a sample that has moved are the scan's at its middle only.

    Args:
        scan: goes through the pipeline under the key ``image``, loaded and channel first.
        out: a file name that ends in ``.png``. A file of that name is replaced.
        label: a mask to outline, under the key ``label``. The layers of a Slicer segmentation become one label map.
        config: a YAML or JSON file with a list of transforms, a single one, or a model's config, whose
            preprocessing and augmentation run. By default, a mild ``RandWarpd``.
        count: how many samples, from 1 to 64.
        seed: of the random transforms.
        trust: let a model's config import code and write files. A plain list outside a model folder always may.

    Returns:
        The picture that was written.

    Raises:
        InputError: a file or argument is wrong, a step fails, or the steps leave the mask behind.

    Example:
        >>> picture = preview_pipeline("head.nii.gz", "preview.png", label="mask.nii.gz", count=2)
        >>> picture.mode
        'RGB'
    """
    out = Path(out)
    if out.suffix.lower() != ".png":
        raise InputError(f"{out}: the picture is a PNG, so its name must end in .png")
    if not 1 <= count <= _MOST_SAMPLES:
        raise InputError(f"count must lie between 1 and {_MOST_SAMPLES}, not {count}")
    keys = ["image"] if label is None else ["image", "label"]
    source = {"image": read_scan(scan)} | ({} if label is None else {"label": read_label(label)})
    steps, of_model = (_default_steps(keys, source["image"]), False) if config is None else _configured(config, keys)
    where = "the default pipeline" if config is None else str(config)
    pipeline = registry.get("Compose")(_built(steps, where, of_model, trust)).set_random_state(seed % 2**32)

    pictures = [Overlay(*source.values(), title=Path(scan).name, channels=[0]).planes(size=_PANEL_SIZE)]
    for number, sample in enumerate(itertools.islice(_samples(pipeline, source, where), count), start=1):
        pictures.append(_picture(sample, source["image"], f"Sample {number}"))
    picture = picture_grid(pictures)
    write_files(out.parent, {out.name: png(picture, 6)})
    return picture


def _default_steps(keys: list[str], scan: MetaTensor) -> list[Any]:
    motion = {"rotate_range": 0.3, "scale_range": [0.85, 1.15], "deform_range": [2, 8]}
    return [
        {
            "_target_": "RandWarpd",
            "keys": keys,
            "label_keys": keys[1:],
            "fill": float(np.nanmin(scan.numpy())),
            **motion,
        }
    ]


def _configured(config: File, keys: list[str]) -> tuple[list[Any], bool]:
    """The steps, and whether they are a model's."""
    document, of_model = read_document(Path(config)), is_model_folder(Path(config).parent)
    if _is_component(document):
        steps = [document]
    elif isinstance(document, Mapping):
        sections, of_model = read_config(config), True
        steps = [*(sections.preprocessing or []), *(sections.augmentation or [])]
    else:
        steps = document
    if not isinstance(steps, list) or not steps:
        raise InputError(f"{config} has no transforms; list them, alone or under preprocessing or augmentation")
    for number, step in enumerate(steps, start=1):
        if not _is_component(step):
            raise InputError(f"{config}: step {number} should be a mapping with a _target_, not {step!r}")
    if "label" in keys and not _mentions_label(steps):
        raise InputError(
            f"{config} never names the key label, so the mask would not follow: write keys: [image, label]"
        )
    return steps, of_model


def _is_component(value: Any) -> bool:
    return isinstance(value, Mapping) and "_target_" in value


def _mentions_label(value: Any) -> bool:
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else None
    return value == "label" if items is None else any(map(_mentions_label, items))


def _built(steps: list[Any], where: str, of_model: bool, trust: bool) -> list[Any]:
    try:
        built = build_quietly(steps, trust=trust or not of_model)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    check_dict_transforms(where, leaves := list(leaves_of(built)))
    if of_model:
        keep_trained_numbers(leaves)
    return built


def _samples(pipeline: Any, source: dict[str, MetaTensor], where: str) -> Iterator[dict[str, Any]]:
    while True:
        try:
            result = pipeline({key: value.clone() for key, value in source.items()})
        except Exception as error:
            raise InputError(failure_in(where, error)) from error
        samples = result if isinstance(result, list) else [result]
        if not samples or not all(isinstance(sample, Mapping) and "image" in sample for sample in samples):
            raise InputError(f"{where} leaves no sample with the key image")
        yield from samples


def _picture(sample: Mapping[str, Any], scan: MetaTensor, title: str) -> Image.Image:
    """Draw the arrays as a network gets them. Drawing each by its own true affine would undo its rotation."""
    arrays = [np.asarray(sample[key]) for key in ("image", "label") if key in sample]
    if arrays[0].shape[1:] != arrays[-1].shape[1:]:
        shapes = " and ".join(str(array.shape[1:]) for array in arrays)
        raise InputError(f"the image and label come out with the shapes {shapes}; does every spatial step name both?")
    affines = [np.asarray(getattr(sample[key], "affine", np.eye(4))) for key in ("image", "label") if key in sample]
    if not np.allclose(affines[0], affines[-1], atol=0.01):
        warnings.warn(
            "the image and label come out on different grids; does every spatial step name both?", stacklevel=2
        )
    grid = _working_grid(scan.affine.numpy(), getattr(sample["image"], "applied_operations", []))
    if isinstance(sample["image"], MetaTensor):
        # The grid knows nothing of crops and pads. Its millimetres hold once its middle lies where the sample's does.
        middle = np.array([0.0, 0.0, 0.0, 1.0])
        middle[: arrays[0].ndim - 1] = (np.array(arrays[0].shape[1:]) - 1) / 2
        grid = from_matvec(grid[:3, :3], grid[:3, 3] + ((affines[0] - grid) @ middle)[:3])
    return Overlay(*arrays, affine=grid, title=title, channels=[0]).planes(size=_PANEL_SIZE)


def _working_grid(affine: np.ndarray, history: Sequence[Mapping[str, Any]]) -> np.ndarray:
    for record in history:
        details = record.get(TraceKeys.EXTRA_INFO, {})
        if "pixdim" in details:
            affine = affine * [*(details["pixdim"] / np.linalg.norm(affine[:3, :3], axis=0)), 1]
        elif record[TraceKeys.CLASS_NAME] in _REGRIDDING and "matrix" in details:
            affine = affine @ details["matrix"]
    return affine
