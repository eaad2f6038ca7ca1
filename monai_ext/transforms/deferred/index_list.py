"""A list of voxel indices that is written out only on demand."""

from collections.abc import Callable

import numpy as np

from monai_ext.kernels import buffers


class VoxelSet:
    """Stands for a sorted list of flat indices, as far as MONAI's samplers read one: its length and one entry.

    It is no ``Sequence``, or they would turn it into an array.
    """

    def __init__(
        self, counts: np.ndarray, members: Callable[[int], np.ndarray], slab_size: int, most: int | None
    ) -> None:
        self._ends, self._members, self._slab_size = np.cumsum(counts), members, slab_size
        total = int(self._ends[-1])
        self._thinned = np.linspace(0, total - 1, most).round() if most and total > most else None

    def __len__(self) -> int:
        return int(self._ends[-1]) if self._thinned is None else len(self._thinned)

    def __getitem__(self, position: int) -> int:
        position = position if self._thinned is None else int(self._thinned[position])
        slab = int(self._ends.searchsorted(position, side="right"))
        return slab * self._slab_size + int(np.flatnonzero(self._members(slab))[position - self._ends[slab]])

    def listed(self) -> np.ndarray:
        """All the entries. A slab that holds none of them is not read."""
        out, starts = buffers.empty((len(self),), np.int64), np.append(0, self._ends)
        kept = None if self._thinned is None else self._thinned.astype(np.int64)
        places = starts if kept is None else kept.searchsorted(starts)
        for slab in np.flatnonzero(np.diff(places)).tolist():
            found, span = np.flatnonzero(self._members(slab)), slice(places[slab], places[slab + 1])
            np.add(found if kept is None else found[kept[span] - starts[slab]], slab * self._slab_size, out=out[span])
        return out
