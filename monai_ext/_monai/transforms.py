"""The inner parts of MONAI's transforms that ours read, replace or imitate."""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from monai.transforms.lazy import functional

# The methods of each class that a user's subclass may have replaced, which must then be called.
BIAS_FIELD_HOOKS = ("_generate_random_field",)
HOLE_HOOKS = ("_transform_holes",)
NORMALISING_HOOKS = ("_normalize", "_mean", "_std")
PERCENTILE_HOOKS = ("_normalize",)
STD_SHIFT_HOOKS = ("_stdshift",)

NOTED_WHILE_RUNNING = {"_tracing"}

log_pending, log_applied = functional._log_pending_info, functional._log_applied_info
shifter_of = attrgetter("_shifter")
loader_of = attrgetter("_loader")

_APPLYING = re.compile(r"applying transform <?(?:[\w<>]+\.)*(\w+)")


def change_holes(transform: Any, array: Any) -> Any:
    """What a coarse dropout or shuffle makes of the array, to which it may write."""
    return transform._transform_holes(array)


def set_loader(transform: Any, loader: Any) -> None:
    transform._loader = loader


def split_steps(splitter: Any, shape: Any, size: Any) -> Any:
    """How many voxels apart the patches of a ``GridSplit`` begin."""
    return splitter._get_params(shape, size)[1]


def keyed_slices(crop: Any, holding: Callable[[Any], Any]) -> Any:
    """The box of a ``SpatialCropd`` whose arguments may be keys. ``holding`` gives the sample to look each up in."""
    given = (crop._roi_center, crop._roi_size, crop._roi_start, crop._roi_end)
    return crop.cropper.compute_slices(*(crop._resolve_roi_param(v, holding(v)) for v in given), crop._roi_slices)


def failure_of(transform: Any) -> RuntimeError:
    """What an error is wrapped in, once for each Compose that it passes through."""
    return RuntimeError(f"applying transform {transform}")


def failed_step(error: BaseException) -> str | None:
    """The name of the class in a `failure_of`."""
    return found[1] if (found := _APPLYING.match(str(error))) else None
