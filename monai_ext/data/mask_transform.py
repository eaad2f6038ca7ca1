"""Keep a mask aligned with its image where a dataset gives each a chain of its own.

MONAI gives both chains one seed, from which a ``Compose`` draws a seed for each random step in turn. So a step that
only one chain has, such as noise, changes the seeds of all that follow it.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from monai import transforms as monai
from monai.utils import MAX_SEED

from monai_ext.data._cache.split import CHOOSERS
from monai_ext.errors import InputError
from monai_ext.transforms.deferred.randomness import seeded_state
from monai_ext.transforms.label_maps import array_is_mask

_INTENSITY = (monai.RandSimulateLowResolution, monai.RandSmoothFieldAdjustContrast, monai.RandImageFilter)
_INTENSITY += (monai.RandSmoothFieldAdjustIntensity,)  # type: ignore[assignment]


class _Place(NamedTuple):
    """``path`` counts the random steps before this one in each ``Compose`` around it, which decides its seed."""

    step: Any
    path: tuple[int, ...]
    choices: tuple[tuple["_Place", int], ...]  # Each `OneOf` or the like around it, and its index in that.


class MaskTransform(monai.Randomizable):
    """A mask's chain, in which each random step that moves voxels draws as the image's step of that class does."""

    def __init__(self, transform: Any, image_transform: Any) -> None:
        self.transform, self._seed = transform, 0
        self.pairs = _pairs(image_transform, transform)

    def set_random_state(self, seed: Any = None, state: Any = None) -> "MaskTransform":
        if isinstance(self.transform, monai.Randomizable):
            self.transform.set_random_state(seed=seed)
        self._seed = seed
        self._align()  # A step that both chains share must be ready for the image too.
        return self

    def __call__(self, *args: Any) -> Any:
        self._align()
        token = array_is_mask.set(True)
        try:
            # MONAI's datasets pass this, and a subclass may require it.
            return self.transform(*args, **{"lazy": None} if isinstance(self.transform, monai.LazyTrait) else {})
        finally:
            array_is_mask.reset(token)

    def _align(self) -> None:
        for image, mask in self.pairs:
            if image.path == mask.path and image.step is not mask.step and not isinstance(mask.step, CHOOSERS):
                continue
            seed = self._seed
            for before in image.path:
                seed = _drawn_seeds(seed, before + 1)[1]
            if isinstance(mask.step, CHOOSERS):  # It draws its choice after the seeds of its steps.
                count = sum(isinstance(step, monai.Randomizable) for step in image.step.transforms)
                mask.step.R = _drawn_seeds(seed, count)[0]
            else:
                mask.step.set_random_state(seed=seed)


def _drawn_seeds(seed: int, count: int) -> tuple[np.random.RandomState, int]:
    """The state of a ``Compose`` that has seeded this many steps, and the seed of the last."""
    state = seeded_state(seed)
    for _ in range(count):
        seed = int(state.randint(MAX_SEED, dtype="uint32"))
    return state, seed


def _pairs(image_transform: Any, mask_transform: Any) -> list[tuple[_Place, _Place]]:
    """The n-th step of a class goes with the n-th of that class, if both chains have equally many."""
    by_class: dict[str, tuple[list[_Place], list[_Place]]] = defaultdict(lambda: ([], []))
    for side, transform in enumerate((image_transform, mask_transform)):
        for place in _moving(_Place(transform, (), ())):
            by_class[type(place.step).__name__][side].append(place)
    pairs = []
    for name, (of_image, of_mask) in by_class.items():
        for image, mask in zip(of_image, of_mask, strict=True) if len(of_image) == len(of_mask) else ():
            if _odds(image) != _odds(mask):
                raise InputError(
                    f"the image and its mask would be moved apart, since their transforms choose {name} in different "
                    "ways; give both the same OneOf, SomeOf or RandomOrder, and put the image's own steps outside it"
                )
            pairs += [(one, other) for (one, _), (other, _) in zip(image.choices, mask.choices, strict=True)]
            pairs += [(image, mask)] if isinstance(mask.step, monai.Randomizable) else []
    return pairs


def _moving(place: _Place) -> Iterator[_Place]:
    """The steps that may move voxels at random, or that are chosen at random. A user's own counts as one."""
    step, before = place.step, 0
    if isinstance(step, monai.Compose):
        for index, inner in enumerate(step.transforms):
            choice = ((place, index),) if isinstance(step, CHOOSERS) else ()
            yield from _moving(_Place(inner, (*place.path, before), place.choices + choice))
            before += isinstance(inner, monai.Randomizable)
    elif isinstance(step, monai.Randomizable):
        is_intensity = any(kind.__module__ == "monai.transforms.intensity.array" for kind in type(step).__mro__)
        if not (is_intensity or isinstance(step, _INTENSITY)):
            yield place
    elif place.choices and isinstance(step, monai.LazyTrait):
        yield place


def _odds(place: _Place) -> list[Any]:
    names = ("weights", "min_num_transforms", "max_num_transforms", "replace")
    return [
        (type(step).__name__, len(step.transforms), index, [np.ravel(getattr(step, n, 0)).tolist() for n in names])
        for (step, _, _), index in place.choices
    ]
