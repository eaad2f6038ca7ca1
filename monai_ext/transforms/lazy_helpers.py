"""MONAI's ways to run or finish lazy steps with no `Compose`. Ours resolve as our `Compose` does."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from monai import transforms as monai
from monai.transforms.lazy import functional as monai_lazy

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext._monai.transforms import log_pending
from monai_ext.transforms.compose import Compose
from monai_ext.transforms.deferred.deferring import Deferring
from monai_ext.transforms.deferred.volume import finished
from monai_ext.transforms.pending import due_keys, joins_run, resolve_sample


class ApplyPending(Deferring, monai.ApplyPending):
    """Run the pending operations, inside a `Compose` or outside one.

    >>> from monai_ext.transforms import CenterSpatialCrop
    >>> ApplyPending()(CenterSpatialCrop(32, lazy=True)(sample["image"])).shape
    torch.Size([1, 32, 32, 32])
    """

    def _defer(self, data: Any) -> Any:
        return resolve_sample(data, None)


class ApplyPendingd(Deferring, monai.ApplyPendingd):
    """Run the pending operations of ``keys``, inside a `Compose` or outside one.

    >>> from monai_ext.transforms import CenterSpatialCropd
    >>> ApplyPendingd("image")(CenterSpatialCropd("image", 32, lazy=True)(sample))["image"].shape
    torch.Size([1, 32, 32, 32])
    """

    def _defer(self, data: Mapping[Hashable, Any]) -> Any:
        return resolve_sample(data, self.keys)


@hide_from_bundles
def apply_pending_transforms(
    data: Any, keys: tuple | None, overrides: dict | None = None, logger_name: bool | str = False
) -> Any:
    """Run the pending operations of a tensor, of the ``keys`` (None for all) of a dict, or of a list of those.

    >>> from monai_ext.transforms import CenterSpatialCropd
    >>> apply_pending_transforms(CenterSpatialCropd("image", 32, lazy=True)(sample), None)["image"].shape
    torch.Size([1, 32, 32, 32])
    """
    if logger_name is False:
        return finished(resolve_sample(data, keys, overrides))
    return Compose(overrides=overrides, log_stats=logger_name)._resolved(data, keys)


def apply_pending_transforms_in_order(
    transform: Any, data: Any, lazy: bool | None = None, overrides: dict | None = None, logger_name: bool | str = False
) -> Any:
    """Run the pending operations, unless the ``transform`` that comes next can add its own to them.

    >>> from monai_ext.transforms import CenterSpatialCrop, ScaleIntensity
    >>> waiting = CenterSpatialCrop(32, lazy=True)(sample["image"])
    >>> apply_pending_transforms_in_order(ScaleIntensity(), waiting).shape
    torch.Size([1, 32, 32, 32])
    """
    if joins_run(transform, lazy):
        return monai_lazy.apply_pending_transforms_in_order(transform, data, lazy, overrides, logger_name)
    log_pending(transform, data, "Apply pending transforms", lazy=lazy, logger_name=logger_name)
    return apply_pending_transforms(data, due_keys(transform), overrides, logger_name)


def apply_transform(
    transform: Callable,
    data: Any,
    map_items: bool | int = True,
    unpack_items: bool = False,
    log_stats: bool | str = False,
    lazy: bool | None = None,
    overrides: dict | None = None,
) -> Any:
    """Call one transform as a `Compose` would: on each item of a list, and after any operations that must run first.

    >>> from monai_ext.transforms import CenterSpatialCrop
    >>> len(apply_transform(CenterSpatialCrop(32), [sample["image"], sample["label"]]))
    2
    """
    if not joins_run(transform, lazy):
        data = apply_pending_transforms(data, due_keys(transform), overrides, log_stats)
    return monai.apply_transform(transform, data, map_items, unpack_items, log_stats, lazy, overrides)


def execute_compose(
    data: Any,
    transforms: Sequence[Any],
    map_items: bool | int = True,
    unpack_items: bool = False,
    start: int = 0,
    end: int | None = None,
    lazy: bool | None = False,
    overrides: dict | None = None,
    threading: bool = False,
    log_stats: bool | str = False,
) -> Any:
    """Run a list of transforms as a `Compose` of them would, and leave their seeds as they are.

    >>> from monai_ext.transforms import CenterSpatialCrop, Rotate
    >>> execute_compose(sample["image"], [Rotate(0.3), CenterSpatialCrop(32)], lazy=True).shape
    torch.Size([1, 32, 32, 32])
    """
    chain = Compose(None, map_items, unpack_items, log_stats, lazy, overrides)
    if threading:  # It seeds the copies of MONAI's random steps, which must differ from call to call.
        chain.set_random_state()
    chain.transforms = tuple(transforms)
    return chain(data, start, end, threading)
