"""What lets our transforms hand each other unfinished volumes, and everyone else finished tensors."""

import functools
import inspect
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import torch

from monai_ext._monai.drift import has_changed
from monai_ext._monai.transforms import NOTED_WHILE_RUNNING
from monai_ext.transforms.deferred.volume import Volume, finished

MonaiTransform: Any = object  # Stands, for the type checker, for the class that follows among the bases.
Function = TypeVar("Function", bound=Callable[..., Any])


class Deferring(MonaiTransform):
    """Put this before the MONAI class among the bases, and write `_defer` in place of ``__call__``."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Give each of our classes a ``__call__`` that shows the arguments that it really takes."""
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("monai_ext.") and any("__call__" in vars(base) for base in _after_us(cls)):
            shown = inspect.signature(cls._defer)
            call: Any = FunctionType(_CALL, globals(), "__call__")
            call.__signature__ = _monais_signature(cls) if "args" in shown.parameters else shown  # type: ignore[arg-type]
            cls.__call__ = call  # type: ignore[method-assign]
            if has_changed(cls.__name__):
                cls._defer = _handed_back(cls.__name__)  # type: ignore[method-assign]

    def _defer(self, *args: Any, **kwargs: Any) -> Any:
        """As MONAI's ``__call__``, but a `Volume` may stand for any array that it takes or returns."""
        raise NotImplementedError

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return finished(self._defer(*args, **kwargs))

    def _by_monai(self, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*finished(args), **kwargs)

    def _shown(self, image: Any) -> Any:
        """For MONAI's ``randomize``, which reads only the shape. A subclass's own may read the voxels."""
        needs_only_shape = isinstance(image, Volume) and not overrides(self, "randomize")
        return image.voxels.source if needs_only_shape else finished(image)


_CALL = Deferring.__call__.__code__


def _handed_back(name: str) -> Any:
    """A `_defer` for a class whose original has changed in an untested MONAI."""

    @functools.cache
    def warn() -> None:
        warnings.warn(f"{name} has changed in this MONAI, so its own slower code runs; upgrade monai_ext", stacklevel=2)

    def _defer(self: Deferring, *args: Any, **kwargs: Any) -> Any:
        warn()
        return self._by_monai(*args, **kwargs)

    return _defer


def _after_us(cls: type) -> tuple[type, ...]:
    return cls.__mro__[cls.__mro__.index(Deferring) + 1 :]


def defers(transform: Any) -> bool:
    """False for other code, and for a user's subclass of ours that has a ``__call__`` of its own."""
    return getattr(type(transform).__call__, "__code__", None) is _CALL


def call_unfinished(transform: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    """Call any transform on data that may hold unfinished volumes. The result may hold some too."""
    return transform._defer(data, *args, **kwargs) if defers(transform) else transform(finished(data), *args, **kwargs)


def in_full_precision(function: Function) -> Function:
    """A transform may be called within a network's autocast, which would round its grids and filters to 16 bits."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not (torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")):
            return function(*args, **kwargs)
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            return function(*args, **kwargs)

    return call  # type: ignore[return-value]


def survey(transform: Any, sample: dict) -> None:
    """Have a sampler count now what its draws will need, so that a cache can keep the counts."""
    if hasattr(transform, "_survey"):
        transform._survey(sample)


def keep_true_corners(transform: Any) -> None:
    """Have one of ours align corners as MONAI 1.6 does, whichever version is installed."""
    if getattr(transform, "_stretches", False):
        transform._stretches = False


def keep_default_mode(transform: Any) -> None:
    """Have one of ours that was given no mode use MONAI's default for label maps too."""
    if getattr(transform, "_default_mode", None) is not None:
        transform._default_mode = None


def recast(instance: Any, kind: type | None = None) -> Any:
    """A shallow copy. As our ``kind``, it takes the place of an object that a constructor of MONAI's has made."""
    copy: Any = object.__new__(kind or type(instance))
    vars(copy).update(vars(instance))
    return copy


def noted_while_running() -> set[str]:
    """The attributes that a transform changes as it runs, and that say nothing of what it does."""
    return {"_examined", "_claims", *NOTED_WHILE_RUNNING}


def overrides(transform: Any, *names: str) -> bool:
    """Whether a user's subclass has its own version of one of these methods, which must then be called."""
    methods = (getattr(type(transform), name, None) for name in names)
    return any(method and not method.__module__.startswith(("monai.", "monai_ext.")) for method in methods)


def call_arguments(transform: Deferring, args: tuple, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Read a call by the signature of MONAI's: the data, and those of the other arguments that are not None."""
    signature = _monais_signature(type(transform))  # type: ignore[arg-type]
    if len(args) == 1 and kwargs.keys() <= signature.parameters.keys():
        return args[0], {name: value for name, value in kwargs.items() if value is not None}
    bound = signature.bind(transform, *args, **kwargs)
    _, (_, data), *others = (dict(zip(signature.parameters, bound.args, strict=False)) | bound.kwargs).items()
    return data, {name: value for name, value in others if value is not None}


@functools.cache
def _monais_signature(cls: type) -> inspect.Signature:
    return inspect.signature(super(Deferring, cls).__call__)  # type: ignore[misc]
