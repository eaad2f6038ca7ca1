"""Find a user's steps that draw random numbers without being ``Randomizable``, so that no cache keeps one draw."""

import inspect
import random
import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose, RandomizableTrait

from monai_ext.data._cache.bytecode import LibraryName
from monai_ext.data._cache.split import CHOOSERS
from monai_ext.data.fingerprint import Inspection

_DRAWS = re.compile(
    r"(numpy\.)?random\.(?!seed|[gs]et_?state)\w+|numpy\.random\.\w+\.default_rng|scipy\.stats\..*\.rvs"
    r"|torch\.(rand(n|int|perm)?(_like)?|normal|bernoulli|multinomial|poisson)"
)
_GENERATORS = (np.random.RandomState, np.random.Generator, random.Random, torch.Generator, *CHOOSERS)


class RandomSteps:
    """The steps that draw random numbers. Answers are pickled, so that spawned workers split the chain alike."""

    __slots__ = ("_answers",)

    def __init__(self, answers: Iterable[tuple[Any, bool]] = ()) -> None:
        self._answers = {id(step): (step, draws) for step, draws in answers}

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomSteps, (list(self._answers.values()),)

    def __contains__(self, step: Any) -> bool:
        if id(step) not in self._answers:
            source = None if getattr(step, "is_cacheable", False) else _source_of_draws(step)
            self._answers[id(step)] = step, bool(source)
            if source:
                warnings.warn(
                    f"{type(step).__name__} uses {source}, so it and the steps after it run on every read. "
                    "To cache its first result, set its attribute is_cacheable to True",
                    stacklevel=2,
                )
        return self._answers[id(step)][1]


def _source_of_draws(step: Any) -> str | None:
    found = Inspection(step)
    read = [value for own, reads in found.functions.items() if own.__name__ != "__init__" for value in reads.values]
    names = [value.dotted for value in read if isinstance(value, LibraryName)]
    names += [
        f"{value.__module__}.{value.__name__}"
        for value in read
        if inspect.isroutine(value) and hasattr(value, "__module__")
    ]
    held = [type(value).__name__ for value, _ in found.seen.values() if _is_generator(value)]
    return next(iter([*filter(_DRAWS.fullmatch, names), *held]), None)


def _is_generator(value: Any) -> bool:
    return isinstance(value, _GENERATORS) or (isinstance(value, RandomizableTrait) and not isinstance(value, Compose))
