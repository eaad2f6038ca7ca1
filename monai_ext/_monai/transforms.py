"""The inner parts of MONAI's transforms that ours read, replace or imitate."""

import functools
import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from monai import transforms as monai
from monai.transforms.lazy import functional

from monai_ext._monai.bundles import hide_from_bundles

# The methods of each class that a user's subclass may have replaced, which must then be called.
BIAS_FIELD_HOOKS = ("_generate_random_field",)
HOLE_HOOKS = ("_transform_holes",)
NORMALISING_HOOKS = ("_normalize", "_mean", "_std")
PERCENTILE_HOOKS = ("_normalize",)
STD_SHIFT_HOOKS = ("_stdshift",)

NOTED_WHILE_RUNNING = {"_tracing", "_cached_grid"}

log_pending, log_applied = functional._log_pending_info, functional._log_applied_info
shifter_of = attrgetter("_shifter")
loader_of = attrgetter("_loader")

_APPLYING = re.compile(r"applying transform <?(?:[\w<>]+\.)*(\w+)")


def change_holes(transform: Any, array: Any) -> Any:
    """What a coarse dropout or shuffle makes of the array, to which it may write."""
    return transform._transform_holes(array)


@hide_from_bundles
class RandAffine(monai.RandAffine):
    """MONAI's, but its identity grid of 16 bytes for each output voxel is built only when something reads it."""

    @functools.cached_property
    def _cached_grid(self) -> Any:
        return self._init_identity_cache(False)


def defer_grid(transform: Any, is_dynamic: bool) -> None:
    """For one of MONAI's ``RandAffine`` that was built lazy, and so has no grid and has not warned of its size."""
    if not isinstance(transform, RandAffine):
        transform.__class__ = RandAffine
    if is_dynamic:
        transform._init_identity_cache(False)
    else:
        del transform._cached_grid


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
