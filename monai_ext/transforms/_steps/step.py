"""What one transform does to one key, and how that is written into a MetaTensor's history."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

import numpy as np
from monai.utils import TraceKeys

from monai_ext.kernels.grid import Grid
from monai_ext.transforms._steps.modes import Mode, plain, sampling
from monai_ext.transforms.deferred.geometry import Shape, as_numbers, as_shape, reach, scale_shift
from monai_ext.transforms.deferred.voxels import Voxels

_KINDS: dict[str, type["Step"]] = {}
_IDENTITIES = {2: np.eye(3), 3: np.eye(4)}
_PAD_MODES = {"constant": "zeros", "edge": "border", "replicate": "border", "reflect": "reflection"}


@dataclass
class Step:
    """``output[index] = source[matrix @ index]``. Subclasses hold the steps that are more than a matrix.

    With no ``mode``, whole voxels move and keep their dtype. The settings bear MONAI's names and values, because
    ``Invertd`` edits ``mode`` and ``align_corners`` in the history.
    """

    matrix: np.ndarray
    source_shape: Shape
    shape: Shape
    mode: Mode | None = None
    padding_mode: str = "zeros"
    align_corners: bool = False
    fill: float = 0.0
    to_float: bool = False  # For a step with no mode that must still give float32.
    skipped: bool = False
    notes: dict[str, Any] = field(default_factory=dict)  # For the readers of MONAI's history, such as "cropped".

    deforms: ClassVar[bool] = False
    has_own_sampling: ClassVar[bool] = False  # Whether `compute` gives more than sampling through `matrix` would.

    def __init_subclass__(cls) -> None:
        _KINDS[cls.__name__] = cls

    @property
    def sampling(self) -> tuple[Mode, str]:
        return sampling("nearest" if self.mode is None else self.mode, self.padding_mode, self.align_corners)

    @property
    def gives_float32(self) -> bool:
        return self.to_float or (self.mode is not None and not getattr(self, "keeps_dtype", False))

    @property
    def pads(self) -> bool:
        """Whether the centre of some output voxel lies outside the source."""
        low, high = reach(self.matrix, self.shape)
        return not (low.min() > -0.501 and (high - self.source_shape).max() < -0.499)

    def grid(self) -> Grid | None:
        """How MONAI rounds the sampling coordinates when this step runs alone."""
        return None

    def spline_points(self) -> Any:
        """The coordinates that MONAI hands to SciPy, where their last bits decide ties."""
        return None

    def compute(self, voxels: Voxels) -> Voxels:
        raise NotImplementedError

    def inverse(self, shape: Shape, affine: np.ndarray) -> list["Step"]:
        """The steps that take a result back. It has this shape and affine, which may have changed since."""
        if (
            shape != self.shape
            and self.mode is None
            and sorted(self.shape) == sorted(self.source_shape)
            and not self.pads
        ):
            axes = self.matrix[:-1, :-1].round()
            back = permutation(shape, abs(axes).argmax(axis=1).tolist(), axes.sum(axis=1) < 0)
            return [back]
        self.check_result(shape)
        matrix = np.linalg.inv(self.matrix)
        if self.mode is None:
            return [Step(matrix.round(), shape, self.source_shape)]
        return [replace(self, matrix=matrix, source_shape=shape, shape=self.source_shape)]

    def check_result(self, shape: Shape) -> None:
        if shape != self.shape:
            raise ValueError(f"its shape is {shape}, but the transform gave {self.shape}")

    def as_affine(self, **changes: Any) -> "Step":
        """The plain step with this one's matrix and settings."""
        return Step(**{item.name: getattr(self, item.name) for item in fields(Step)} | changes)

    def record(self, is_lazy: bool) -> dict[str, Any]:
        """Its part of a history. Tensors there would slow down every copy and every hand-over from a worker."""
        values = {name: value for name, value in vars(self).items() if value is not None and name[0] != "_"}
        details = {**values.pop("notes"), **values, "matrix": self.matrix.tolist(), "step": type(self).__name__}
        return {
            TraceKeys.DO_TRANSFORM: not self.skipped,
            TraceKeys.ORIG_SIZE: self.source_shape,
            TraceKeys.LAZY: is_lazy,
            TraceKeys.EXTRA_INFO: details,
        }


_KINDS["Step"] = Step


def skip(shape: Shape, to_float: bool = False, **settings: Any) -> Step:
    return Step(_IDENTITIES[len(shape)].copy(), shape, shape, to_float=to_float, skipped=True, **settings)


def permutation(shape: Shape, axes: list[int], flips: Any) -> Step:
    """Output axis ``n`` runs along source axis ``axes[n]``, backwards where ``flips[n]``."""
    matrix = np.zeros((len(shape) + 1, len(shape) + 1))
    matrix[-1, -1] = 1
    for output, (axis, flip) in enumerate(zip(axes, flips, strict=True)):
        matrix[axis, output], matrix[axis, -1] = (-1, shape[axis] - 1) if flip else (1, 0)
    return Step(matrix, shape, tuple(shape[axis] for axis in axes))


def box(source_shape: Shape, start: Any, shape: Any, **settings: Any) -> Step:
    """Crop, and pad where the box reaches outside."""
    return Step(scale_shift(1, start), source_shape, as_shape(shape), **settings)


def pad_settings(mode: Any, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """A step's settings for one of the modes of ``np.pad`` or torch's pad, or None if no step can do it."""
    mode = plain(mode)
    fill = next(iter(options.values()), 0)
    has_one_fill = mode == "constant" and list(options) in (["value"], ["constant_values"]) and np.isscalar(fill)
    if mode not in _PAD_MODES or (options and not has_one_fill):
        return None
    return {"padding_mode": _PAD_MODES[mode], "align_corners": mode == "reflect", "fill": float(fill)}


def is_ours(record: Any) -> bool:
    details = record.get(TraceKeys.EXTRA_INFO) if isinstance(record, Mapping) else None
    return isinstance(details, Mapping) and details.get("step") in _KINDS


def recorded_step(record: Mapping[str, Any]) -> Step:
    """Read back what `Step.record` wrote."""
    details = record[TraceKeys.EXTRA_INFO]
    kind = _KINDS[details["step"]]
    step = kind(**{name: details[name] for name in kind.__dataclass_fields__ if name in details})
    step.matrix, step.align_corners = as_numbers(step.matrix), step.align_corners is True
    step.source_shape, step.shape = as_shape(step.source_shape), as_shape(step.shape)
    return step
