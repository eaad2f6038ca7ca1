"""A batch of predictions and labels, each as one-hot masks or as a label map, read into the region of each class."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.errors import InputError
from monai_ext.kernels.regions import Box, Region, StrayValue, boxes_of, region_of
from monai_ext.transforms.deferred.voxels import NUMPY_TYPES

ByMonai = Callable[[Any, Any], Any]


class NotMasks(InputError):
    """Channels that should be one-hot hold other values than 0 and 1."""

    def __init__(self, name: str, value: float) -> None:
        super().__init__(f"{name} holds {value:g}, where masks hold only 0 and 1; apply AsDiscrete first")
        self.name, self.value = name, value

    def __reduce__(self) -> Any:
        return type(self), (self.name, self.value)


class Pair(NamedTuple):
    """``numbers`` are the classes to score. A lone mask is class 1, whether or not the background is asked for."""

    y_pred: torch.Tensor
    y: torch.Tensor
    classes: int
    numbers: range

    @classmethod
    def of(cls, y_pred: Any, y: Any, classes: int | None, include_background: bool) -> "Pair | None":
        """Return None unless both are batches of 2D or 3D images whose channels match. MONAI handles the rest."""
        if not all(isinstance(x, torch.Tensor | np.ndarray) and x.ndim in (4, 5) and all(x.shape) for x in (y_pred, y)):
            return None
        y_pred, y = (torch.as_tensor(x).as_subclass(torch.Tensor).detach() for x in (y_pred, y))
        if y_pred.shape[0] != y.shape[0] or y_pred.shape[2:] != y.shape[2:]:
            raise InputError(f"y_pred has shape {tuple(y_pred.shape)} and y {tuple(y.shape)}; only channels may differ")
        is_lone = classes is None and y_pred.shape[1] == 1 and y.shape[1] <= 2
        classes = classes or max(y_pred.shape[1], y.shape[1])
        if {y_pred.shape[1], y.shape[1]} - {1, classes}:
            return None
        if is_lone or classes == 1:
            return cls(y_pred, y, 1, range(1, 2))
        return cls(y_pred, y, classes, range(0 if include_background else 1, classes))

    def regions(self) -> Iterator[tuple[tuple[int, int], Region | None, Region | None]]:
        """The place in the result, and the predicted and the true region, of each case and class."""
        for case in range(len(self.y)):
            found = self._regions("y_pred", self.y_pred[case]), self._regions("y", self.y[case])
            for column, (predicted, true) in enumerate(zip(*found, strict=True)):
                yield (case, column), predicted, true

    def one_hot(self) -> list[torch.Tensor]:
        """Both batches as one-hot masks, which MONAI's metrics need."""
        if self.classes == 1:
            return [self.y_pred[:, -1:], self.y[:, -1:]]
        numbers = torch.arange(self.classes, device=self.y.device).reshape(-1, *[1] * (self.y.ndim - 2))
        return [(x == numbers).float() if x.shape[1] == 1 else x for x in (self.y_pred, self.y)]

    def result(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self.y_pred.device)

    def empty(self) -> np.ndarray:
        return np.full((len(self.y), len(self.numbers)), np.nan)

    def _regions(self, name: str, case: torch.Tensor) -> Iterator[Region | None]:
        channels = (case if case.dtype in NUMPY_TYPES else case.float()).numpy(force=True)
        if len(channels) == 1:
            boxes = self._boxes(name, channels[0], max(self.classes, 2), is_label_map=True)
            yield from (region_of(channels[0], number, boxes[number]) for number in self.numbers)
        else:
            for number in self.numbers:
                yield region_of(channels[number], 1, self._boxes(name, channels[number], 2, is_label_map=False)[1])

    def _boxes(self, name: str, values: np.ndarray, count: int, is_label_map: bool) -> list[Box | None]:
        try:
            return boxes_of(values, count)
        except StrayValue as error:
            value = float(error.args[0])
            if not (is_label_map and value.is_integer()):
                raise NotMasks(name, value) from None
            advice = "for a label map, pass num_classes" if self.classes == 1 else f"there are {self.classes} classes"
            raise InputError(f"{name} holds the label {value:.0f}; {advice}") from None


def takes_label_maps(cls: Any) -> Any:
    """Give a subclass of one of MONAI's the keyword ``num_classes``."""
    construct = cls.__init__

    @signed_like(construct)
    def __init__(self: Any, *args: Any, num_classes: int | None = None, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        getattr(self, "metric_fn", self).num_classes = num_classes  # A handler passes it to its metric.

    cls.__init__ = __init__
    return cls


def call_like(original: Callable[..., Any], score: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Any:
    """Read a call by the signature of the installed MONAI's function, with ``num_classes`` added, and score it."""
    signature = inspect.signature(original)
    more = {} if "num_classes" in signature.parameters else {"num_classes": kwargs.pop("num_classes", None)}
    given = signature.bind(*args, **kwargs)
    given.apply_defaults()
    y_pred, y, options = given.arguments.pop("y_pred"), given.arguments.pop("y"), given.arguments
    return score(y_pred, y, lambda *pair: original(*pair, **options), options | more)


def signed_like(original: Callable[..., Any]) -> Callable[[Any], Any]:
    """Show MONAI's arguments and ``num_classes`` for a function that takes any."""

    def decorate(function: Any) -> Any:
        signature = inspect.signature(original)
        if "num_classes" not in signature.parameters:
            more = inspect.Parameter("num_classes", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=int | None)
            signature = signature.replace(parameters=[*signature.parameters.values(), more])
        function.__signature__ = signature
        return hide_from_bundles(function)

    return decorate


def is_special(options: Any) -> bool:
    """Whether the options ask for a feature that only MONAI's own code has."""
    return options.get("ignore_index") is not None or bool(options.get("per_component"))
