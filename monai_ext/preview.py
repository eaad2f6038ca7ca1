"""See what a pipeline does to a scan before training on it."""

import copy
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import MetaTensor
from monai.transforms import EnsureChannelFirstd, LoadImaged
from monai.utils import TraceKeys
from nibabel.affines import from_matvec
from PIL import Image

from monai_ext import registry
from monai_ext._monai.versions import with_steady_defaults
from monai_ext.cohort.regions_of_interest import ROI, bounds_of
from monai_ext.cohort.samples import RoiMask
from monai_ext.errors import InputError
from monai_ext.io.documents import read_document
from monai_ext.io.images.origin import ORIGINS
from monai_ext.io.images.scans import read_scan_beside
from monai_ext.io.structures.label_maps import read_label
from monai_ext.models.config import read_config
from monai_ext.models.field_of_view import cut_out
from monai_ext.models.folder import is_model_folder
from monai_ext.models.steps import build_quietly, check_dict_transforms, failure_in, keep_monais_defaults, leaves_of
from monai_ext.registry.stored_code import add_archive
from monai_ext.visualize import Overlay, picture_grid
from monai_ext.visualize.encode.png import write_png
from monai_ext.visualize.inputs.arrays import Located, locate

__all__ = ["preview_pipeline"]

File = str | PathLike[str]

_MOST_SAMPLES = 64
_PANEL_SIZE = 190
# These choose the grid that the network works on. Every other step moves the anatomy within that grid.
_REGRIDDING = ("Orientation", "Spacing", "Resize", "SpatialResample", "ResampleToMatch")


def preview_pipeline(
    scan: File | Mapping[str, Any],
    out: File | None = None,
    *,
    label: File | None = None,
    pipeline: Callable[[Any], Any] | None = None,
    config: File | None = None,
    count: int = 5,
    seed: int = 0,
    trust: bool = False,
) -> Image.Image:
    """Draw a scan and ``count`` transformed samples of it. In a notebook, the picture shows itself.

    Samples are drawn as a network would get them, so a flip shows as mirrored anatomy under unchanged letters.
    The millimetres of a sample that has moved are the scan's at its middle only.

    Args:
        scan: goes through the pipeline under the key ``image``, loaded and channel first. Or a sample,
            which goes in as it is: a dict with an ``image`` and perhaps a ``label``, as file names or tensors.
        out: where to write the picture, a name that ends in ``.png``. Any file there but an unchanged
            preview is kept under another name.
        label: a mask to outline, under the key ``label``. The structures of an RTSTRUCT, a DICOM SEG or a Slicer
            segmentation become one label map.
        pipeline: a ``Compose`` or any other dict transform. A copy runs, so its own draws stay as they are.
        config: instead of that, a YAML or JSON file with a list of transforms, a single one, or a model's
            config, whose preprocessing and augmentation run. By default, a mild ``RandWarpd``.
        count: how many samples, from 1 to 64.
        seed: of the random transforms.
        trust: let a model's config import code and write files. A plain list outside a model folder always may.

    Returns:
        The picture.

    Raises:
        InputError: a file or argument is wrong, a step fails, or the steps leave the mask behind.

    Example:
        >>> picture = preview_pipeline("head.nii.gz", "preview.png", label="mask.nii.gz", count=2)
        >>> picture.mode
        'RGB'
    """
    if out is not None and Path(out).suffix.lower() != ".png":
        raise InputError(f"{out}: the picture is a PNG, so its name must end in .png")
    if not 1 <= count <= _MOST_SAMPLES:
        raise InputError(f"count must lie between 1 and {_MOST_SAMPLES}, not {count}")
    if pipeline is not None and config is not None:
        raise InputError("pass a pipeline or a config, not both")
    if pipeline is not None and not callable(pipeline):
        raise InputError(f"pipeline must be a transform, such as Compose([...]), not a {type(pipeline).__name__}")
    if isinstance(scan, Mapping):
        source = dict(scan) | ({} if label is None else {"label": read_label(label)})
    else:
        source = _read(scan, label, config)
    live = [] if pipeline is None else [copy.deepcopy(pipeline)]
    where = str(config) if config is not None else "the pipeline" if live else "the default pipeline"
    loaded = _loaded(source, live, where)
    steps = live or _built_steps(config, loaded, where, trust)
    seeded = registry.get("Compose")(steps).set_random_state(seed % 2**32)

    name = Path(str(loaded["image"].meta.get("filename_or_obj", "Input") if isinstance(scan, Mapping) else scan)).name
    pictures = [Overlay(*loaded.values(), title=name, channels=[0]).planes(size=_PANEL_SIZE)]
    for number, sample in enumerate(itertools.islice(_samples(seeded, source, where), count), start=1):
        pictures.append(_picture(sample, loaded["image"], f"Sample {number}"))
    picture = picture_grid(pictures)
    if out is not None:
        write_png(picture, Path(out))
    return picture


def _read(scan: File, label: File | None, config: File | None) -> dict[str, Any]:
    """A model's config says in which units its steps take a PET, and which box of the scan they get.

    Any other pipeline gets what `LoadImaged` gives.
    """
    document = None if config is None else read_document(Path(config))
    is_models = config is not None and isinstance(document, Mapping) and not _is_component(document)
    model = read_config(config) if config is not None and is_models else None
    image, origin = read_scan_beside(scan, None, suv=bool(model and model.suv))
    if model and model.roi_column:
        if label is None or not model.field_of_view:
            raise InputError(f"{config} has a region of interest, so it needs a field_of_view and the mask as --label")
        image.meta[ORIGINS] = (origin,)
        image.meta[ROI] = bounds_of(RoiMask(Path(label), tuple(model.roi_class or ())), image, str(scan))
        label = None
    source = {"image": cut_out(image, model.field_of_view) if model and model.field_of_view else image}
    return source | ({} if label is None else {"label": read_label(label, origin)})


def _loaded(source: dict[str, Any], steps: list[Any], where: str) -> dict[str, MetaTensor]:
    """Return the image and any label after only the pipeline's loading steps."""
    if "image" not in source:
        raise InputError(f"the sample needs the key image, but has {', '.join(map(str, source)) or 'none'}")
    loaders = itertools.takewhile(lambda step: isinstance(step, LoadImaged | EnsureChannelFirstd), leaves_of(steps))
    sample = next(_samples(registry.get("Compose")(list(loaders)), source, where))
    if getattr(sample["image"], "ndim", 0) not in (3, 4):
        raise InputError("the sample's image must be a 2D or 3D tensor with channels, or be loaded by the first step")
    return {
        key: value if isinstance(value, MetaTensor) else MetaTensor(value) for key, value in _arrays(sample).items()
    }


def _arrays(sample: Mapping[str, Any]) -> dict[str, Any]:
    """Return the image, and the label if it is a mask and not a class."""
    return {key: sample[key] for key in ("image", "label") if key == "image" or np.ndim(sample.get(key, 0)) > 1}


def _default_steps(loaded: dict[str, MetaTensor]) -> list[Any]:
    keys, fill = list(loaded), float(np.nanmin(loaded["image"].numpy()))
    motion = {"rotate_range": 0.3, "scale_range": [0.85, 1.15], "deform_range": [2, 8]}
    return [{"_target_": "RandWarpd", "keys": keys, "label_keys": keys[1:], "fill": fill, **motion}]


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


def _built_steps(config: File | None, loaded: dict[str, MetaTensor], where: str, trust: bool) -> list[Any]:
    steps, of_model = (_default_steps(loaded), False) if config is None else _configured(config, list(loaded))
    if trust and config is not None:
        add_archive(Path(config).parent, steps)
    try:
        built = build_quietly(with_steady_defaults(steps) if of_model else steps, trust=trust or not of_model)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    check_dict_transforms(where, leaves := list(leaves_of(built)))
    if of_model:
        keep_monais_defaults(leaves)
    return built


def _samples(pipeline: Any, source: dict[str, Any], where: str) -> Iterator[dict[str, Any]]:
    while True:
        try:
            result = pipeline(copy.deepcopy(source))
        except Exception as error:
            raise InputError(failure_in(where, error)) from error
        samples = result if isinstance(result, list) else [result]
        if not samples or not all(isinstance(sample, Mapping) and "image" in sample for sample in samples):
            raise InputError(f"{where} leaves no sample with the key image")
        yield from samples


def _picture(sample: Mapping[str, Any], scan: MetaTensor, title: str) -> Image.Image:
    """Draw the arrays as a network gets them. Drawing each by its own true affine would undo its rotation."""
    arrays = [np.asarray(value) for value in _arrays(sample).values()]
    if arrays[0].shape[1:] != arrays[-1].shape[1:]:
        shapes = " and ".join(str(array.shape[1:]) for array in arrays)
        raise InputError(f"the image and label come out with the shapes {shapes}; does every spatial step name both?")
    affines = [np.asarray(getattr(value, "affine", np.eye(4))) for value in _arrays(sample).values()]
    if not np.allclose(affines[0], affines[-1], atol=0.01):
        warnings.warn(
            "the image and label come out on different grids; does every spatial step name both?", stacklevel=2
        )
    history = getattr(sample["image"], "applied_operations", [])[len(scan.applied_operations) :]
    if (grid := _working_grid(scan.affine.numpy(), history)) is None:
        warnings.warn(
            "a step of MONAI's own changes the grid, so samples are drawn by their affines, which undoes flips and "
            "turns; import the pipeline's steps from monai_ext.transforms",
            stacklevel=2,
        )
        grid = affines[0]
    elif isinstance(sample["image"], MetaTensor):
        # The grid ignores crops and pads, so shift it until its centre lies at the sample's centre.
        middle = np.array([0.0, 0.0, 0.0, 1.0])
        middle[: arrays[0].ndim - 1] = (np.array(arrays[0].shape[1:]) - 1) / 2
        grid = from_matvec(grid[:3, :3], grid[:3, 3] + ((affines[0] - grid) @ middle)[:3])
    own = locate(scan)
    grid = grid if own.stated is None else own.affine @ np.linalg.inv(own.stated) @ grid
    image = Located(arrays[0], is_disoriented=own.is_disoriented)
    affine, dims = grid if own.anatomical else None, arrays[0].ndim - 1
    overlay = Overlay(image, *arrays[1:], affine=affine, title=title, channels=[0], spatial_dims=dims)
    return overlay.planes(size=_PANEL_SIZE)


def _working_grid(affine: np.ndarray, history: Sequence[Mapping[str, Any]]) -> np.ndarray | None:
    """Return the affine after only the regridding steps, or None if the history lacks a step's matrix."""
    for record in history:
        details = record.get(TraceKeys.EXTRA_INFO, {})
        if "pixdim" in details:
            affine = affine * [*(details["pixdim"] / np.linalg.norm(affine[:3, :3], axis=0)), 1]
        elif record[TraceKeys.CLASS_NAME].removesuffix("d") in _REGRIDDING:
            if "matrix" not in details:
                return None
            affine = affine @ details["matrix"]
    return affine
