"""Which of a sample's unfinished volumes must be finished for a step that is not ours."""

import sys
from collections.abc import Collection, Hashable
from typing import Any

from monai import transforms as monai
from monai.utils.profiling import WorkflowProfiler

from monai_ext.transforms.deferred.volume import finished

# By exact class, since a subclass or a step of the user's own may read any key.
_READ_THEIR_KEYS = (monai.Lambdad, monai.RandLambdad, monai.Identityd, monai.ToNumpyd, monai.SqueezeDimd)
_READ_NO_VALUE = (monai.DeleteItemsd, monai.SelectItemsd)


def keys_read_by(step: Any, keys: Collection[Hashable]) -> Collection[Hashable]:
    """Of a sample's ``keys``, those whose values the step may read or write."""
    if type(step) in _READ_NO_VALUE:
        return ()
    return [key for key in step.keys if key in keys] if type(step) in _READ_THEIR_KEYS else keys


def finished_for(step: Any, data: Any) -> Any:
    """As `finished`, but the volumes that the step will not touch stay as they are."""
    if type(step) not in _READ_THEIR_KEYS + _READ_NO_VALUE:
        return finished(data)
    if type(data) is list:
        return [finished_for(step, item) for item in data]
    if type(data) is not dict:
        return finished(data)
    return data | {key: finished(data[key]) for key in keys_read_by(step, data)}


def is_profiled() -> bool:
    """MONAI's profiler times each transform's ``__call__``, so every step must be called and must finish its work."""
    return (trace := sys.gettrace()) is not None and isinstance(getattr(trace, "__self__", None), WorkflowProfiler)
