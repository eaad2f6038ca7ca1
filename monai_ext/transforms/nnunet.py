"""nnU-Net's preprocessing."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, MapTransform
from monai.utils import TraceKeys
from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from monai_ext.errors import InputError
from monai_ext.io.images.scans import stated_spacing
from monai_ext.registry.components import register
from monai_ext.transforms._resampling.resolve import one_by_one
from monai_ext.transforms._steps.step import Step, box, permutation, recorded_step
from monai_ext.transforms._steps.zooming import ZoomStep
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.wording import counted

_LEAST_SPREAD = 1e-8
_STEPS = 3


class _Scheme(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    scheme: Literal["zscore", "masked_zscore", "ct", "range", "rgb", "none"]
    window: tuple[FiniteFloat, FiniteFloat] = (-np.inf, np.inf)
    mean: FiniteFloat = 0
    std: FiniteFloat = 1


class _Resampling(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    order: Literal[0, 1, 2, 3, 4, 5]
    order_z: Literal[0, 1, 2, 3, 4, 5] = 0
    separate_z: bool | None = None
    anisotropy: FiniteFloat = 3

    def thick_axis(self, old: np.ndarray, new: np.ndarray) -> int | None:
        """The one coarsest axis of the first of these spacings that is anisotropic."""
        uneven = [spacing for spacing in (old, new) if spacing.max() / spacing.min() > self.anisotropy]
        candidates = uneven if self.separate_z is None else [old] * self.separate_z
        coarsest = np.flatnonzero(candidates[0] == candidates[0].max()).tolist() if candidates else []
        return coarsest[0] if len(coarsest) == 1 else None

    def orders(self, thick_axis: int | None) -> tuple[int, ...]:
        return tuple(self.order_z if axis == thick_axis else self.order for axis in range(3))


@register
class NnUNetPreprocessd(MapTransform, InvertibleTransform):
    """Crop a scan to what is not 0, normalise it, resample it and reorder its axes, as nnU-Net does.

    Its inverse resamples as nnU-Net does logits. `pack` writes the arguments from nnU-Net's plans.

    Args:
        keys: 3D images, channel first, with their affines.
        spacing: in mm, along the result's axes. With only two lengths, the first axis keeps its slices.
        normalisation: for each channel, a mapping with a ``scheme``: ``zscore``; ``masked_zscore``, which leaves out
            the zeros around the body; ``ct``, with a ``window``, a ``mean`` and a ``std``; ``range``, onto 0 to 1;
            ``rgb``, which divides by 255; or ``none``.
        axes: the scan's axis for each of the result's.
        resampling: the spline's ``order``, by default 3. If one axis is over ``anisotropy`` times as coarse as
            another, before or after, it gets ``order_z`` instead. Those are 3 and 0 by default. ``separate_z`` forces
            or forbids that.
        inverse_resampling: the same for the way back, with orders of 0 or 1. By default ``order`` is 1.
        allow_missing_keys: pass over keys that the data lacks.

    Example:
        >>> NnUNetPreprocessd("image", spacing=(8, 8, 8), normalisation=[{"scheme": "zscore"}])(sample)["image"].ndim
        4
    """

    def __init__(
        self,
        keys: KeysCollection,
        spacing: Sequence[float],
        normalisation: Sequence[Mapping[str, Any]],
        axes: Sequence[int] = (2, 1, 0),
        resampling: Mapping[str, Any] | None = None,
        inverse_resampling: Mapping[str, Any] | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        try:
            self._schemes = [_Scheme.model_validate(scheme) for scheme in normalisation]
            self._there = _Resampling.model_validate({"order": 3, **(resampling or {})})
            self._back = _Resampling.model_validate({"order": 1, **(inverse_resampling or {})})
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "normalisation"
            raise InputError(f"NnUNetPreprocessd: {where} is {fault['input']!r}: {fault['msg']}") from None
        if max(self._back.order, self._back.order_z) > 1:
            raise InputError(f"NnUNetPreprocessd: logits are resampled with order 0 or 1, not {inverse_resampling}")
        are_lengths = all(isinstance(mm, Real) and 0 < float(mm) < np.inf for mm in spacing)
        if sorted(axes) != [0, 1, 2] or len(spacing) not in (2, 3) or not are_lengths:
            raise InputError(f"NnUNetPreprocessd: {axes} is no order of three axes, or {spacing} is no spacing")
        self.spacing, self.axes = list(spacing), list(axes)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            image = result[key]
            if not isinstance(image, MetaTensor) or image.ndim != 4:
                raise InputError(f"NnUNetPreprocessd needs {key!r} as a 3D image, channel first, with its affine")
            if len(image) != len(self._schemes):
                raise InputError(f"it has {counted(len(image), 'channel')}, and the model takes {len(self._schemes)}")
            voxels = image.as_tensor().float().numpy(force=True)
            crop, inside = _crop_of(voxels)
            channels = _normalised(voxels[(slice(None), *inside)], self._schemes)
            zoom = self._zoom(crop.shape, stated_spacing(image))
            steps = [crop, zoom, permutation(zoom.shape, self.axes, [False] * 3)]
            info = {TraceKeys.CLASS_NAME: type(self).__name__, TraceKeys.ID: id(self), TraceKeys.TRACING: self.tracing}
            history = [*image.applied_operations, *(info | step.record(False) for step in steps)]
            result[key] = _after(image, one_by_one(Voxels.fresh(channels), steps[1:]), steps, history)
        return result

    def inverse(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            image, steps = result[key], list[Step]()
            for record in reversed(image.applied_operations[-_STEPS:]):
                steps += recorded_step(record).inverse(steps[-1].shape if steps else tuple(image.shape[1:]), np.eye(4))
            voxels = one_by_one(Voxels.of(image.as_tensor()), steps)
            result[key] = _after(image, voxels, steps, image.applied_operations[:-_STEPS])
        return result

    def _zoom(self, shape: tuple[int, ...], old: np.ndarray) -> ZoomStep:
        new = old.copy()
        new[self.axes[-len(self.spacing) :]] = self.spacing
        resized = tuple(max(round(length), 1) for length in (old / new * shape).tolist())
        thick_axis, back = self._there.thick_axis(old, new), self._back.orders(self._back.thick_axis(new, old))
        return ZoomStep.of(shape, resized, self._there.orders(thick_axis), thick_axis, back)


def _after(image: MetaTensor, voxels: Voxels, steps: Sequence[Step], history: list[Any]) -> MetaTensor:
    affine = np.linalg.multi_dot([image.affine.numpy(), *(step.matrix for step in steps)])
    meta = image.meta | {"affine": torch.from_numpy(affine)}
    return MetaTensor(voxels.tensor().to(image.device), meta=meta, applied_operations=history)


def _crop_of(voxels: np.ndarray) -> tuple[Step, list[slice]]:
    """A scan that is all 0 stays whole."""
    is_set, spans = np.asarray(voxels.any(0)), []
    for others in ((1, 2), (0, 2), (0, 1)):
        line = np.asarray(is_set.any(others))
        spans.append(slice(int(line.argmax()), len(line) - int(line[::-1].argmax())))
    return box(is_set.shape, [span.start for span in spans], [span.stop - span.start for span in spans]), spans


def _normalised(voxels: np.ndarray, schemes: Sequence[_Scheme]) -> np.ndarray:
    body = _body_in(voxels) if any(own.scheme == "masked_zscore" for own in schemes) else None
    channels = voxels.copy()
    for channel, own in zip(channels, schemes, strict=True):
        where: Any = body if own.scheme == "masked_zscore" else True
        shift, spread = own.mean, own.std
        if own.scheme == "ct":
            channel.clip(*own.window, out=channel)
        elif own.scheme.endswith("zscore"):
            values = channel if where is True else channel[where]
            shift, spread = (values.mean(), values.std()) if values.size else (0, 1)
        elif own.scheme == "range":
            shift, spread = channel.min(), np.ptp(channel)
        elif own.scheme == "rgb":
            if channel.min() < 0 or channel.max() > 255:
                raise InputError("the model takes colours from 0 to 255, and it has other values")
            shift, spread = 0, 255
        np.subtract(channel, shift, out=channel, where=where)
        np.divide(channel, max(spread, _LEAST_SPREAD), out=channel, where=where)
    return channels


def _body_in(voxels: np.ndarray) -> np.ndarray:
    """All but the zeros that are joined to the outside. SciPy's own filling of holes takes ten times as long."""
    from scipy import ndimage

    parts = ndimage.label(np.pad(~voxels.any(0), 1, constant_values=True))[0]
    return parts[1:-1, 1:-1, 1:-1] != parts[0, 0, 0]
