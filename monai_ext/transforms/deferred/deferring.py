"""What lets our transforms hand each other unfinished volumes, and everyone else finished tensors."""

import functools
import inspect
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext._monai.drift import has_changed
from monai_ext._monai.transforms import NOTED_WHILE_RUNNING
from monai_ext.registry import register
from monai_ext.transforms.deferred.handing import is_profiled
from monai_ext.transforms.deferred.volume import Volume, finished

DataDict = dict[Hashable, Any]
Options = Mapping[str, Any]  # The arguments of an array transform's call, beside the array, that are not None.
KEY = "img"  # What messages call that array.

MonaiTransform: Any = object  # Stands, for the type checker, for the class that follows among the bases.


class Deferring(MonaiTransform):
    """Put this before the MONAI class among the bases, and write `_defer` in place of ``__call__``."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Register each of our classes, and give it a ``__call__`` that shows the arguments that it really takes."""
        super().__init_subclass__(**kwargs)
        after_us = cls.__mro__[cls.__mro__.index(Deferring) + 1 :]
        if not (cls.__module__.startswith("monai_ext.") and any("__call__" in vars(base) for base in after_us)):
            return

        def __call__(self: Deferring, *args: Any, **kwargs: Any) -> Any:
            return self._call(*args, **kwargs)

        call: Any = _handed_back(cls.__name__) if has_changed(cls.__name__) else __call__
        shown = inspect.signature(cls._defer)
        call.__signature__ = _monais_signature(cls) if "args" in shown.parameters else shown  # type: ignore[arg-type]
        cls.__call__, cls._own_call = call, __call__
        if cls.__module__.startswith("monai_ext.apps."):  # A config names these by MONAI's dotted path.
            hide_from_bundles(cls)
        elif cls.__name__[0] != "_":
            register(cls)

    def _defer(self, *args: Any, **kwargs: Any) -> Any:
        """As MONAI's ``__call__``, but a `Volume` may stand for any array that it takes or returns."""
        raise NotImplementedError

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        """A call from other code."""
        return finished(self._defer(*args, **kwargs))

    def _by_monai(self, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*finished(args), **kwargs)


def _handed_back(name: str) -> Any:
    """A ``__call__`` for a class whose original has changed in an untested MONAI."""

    @functools.cache
    def warn() -> None:
        warnings.warn(f"{name} has changed in this MONAI, so its own slower code runs; upgrade monai_ext", stacklevel=2)

    def __call__(self: Deferring, *args: Any, **kwargs: Any) -> Any:
        warn()
        return self._by_monai(*args, **kwargs)

    return __call__


def defers(transform: Any) -> bool:
    """False for other code, and for a user's subclass of ours that has a ``__call__`` of its own."""
    return isinstance(transform, Deferring) and type(transform).__call__ is type(transform)._own_call


def for_randomize(transform: Any, image: Any) -> Any:
    """MONAI's ``randomize`` reads only the image's shape. A subclass's own may read the voxels."""
    needs_only_shape = isinstance(image, Volume) and not overrides(transform, "randomize")
    return image.voxels.source if needs_only_shape else finished(image)


def call_unfinished(transform: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    """Call any transform on data that may hold unfinished volumes. The result may hold some too."""
    if defers(transform) and not is_profiled():
        return transform._defer(data, *args, **kwargs)
    return transform(finished(data), *args, **kwargs)


def survey(transform: Any, sample: dict) -> None:
    """Have a sampler count now what its draws will need, so that a cache can keep the counts."""
    if hasattr(transform, "_survey"):
        transform._survey(sample)


def keep_monais_mode(transform: Any) -> None:
    """Have one of ours use MONAI's default mode for label maps too, and align corners as MONAI 1.6 does."""
    for name, value in (("_default_mode", None), ("_stretches", False)):
        if getattr(transform, name, value) is not value:
            setattr(transform, name, value)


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
