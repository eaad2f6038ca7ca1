"""What the values in a mask stand for."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LabelSet:
    names: tuple[str, ...]
    """The classes, from the background on."""
    values: tuple[int, ...]
    """What is written for each. Where regions overlap, the later one's value is written."""
    regions: tuple[tuple[int, ...], ...] | None = None
    """For classes that overlap: the values that each one after the background is made of."""
    ignore: int | None = None
    """In a true mask, the value of the voxels that nobody has labelled."""

    @property
    def members(self) -> tuple[tuple[int, ...], ...]:
        """The values that make up each class after the background."""
        return self.regions or tuple((value,) for value in self.values[1:])

    @property
    def outputs(self) -> int:
        """A network's channels: one sigmoid for each region, or else a softmax over all classes."""
        return len(self.regions or self.names)

    def membership(self) -> np.ndarray:
        """By label value, whether it is part of each class after the background."""
        table = np.zeros((max(*self.values, *sum(self.members, ()), self.ignore or 0) + 1, len(self.members)), bool)
        for number, values in enumerate(self.members):
            table[list(values), number] = True
        return table
