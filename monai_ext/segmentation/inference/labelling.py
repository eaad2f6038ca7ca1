"""From logits on the network's grid, block by block, to label values on the scan's."""

import functools
from collections.abc import Sequence

import numpy as np
import torch

from monai_ext.cohort.label_set import LabelSet
from monai_ext.transforms.inverse_argmax import InversePlan, Labeller


class Labelling:
    """Interpolates probabilities or logits. A region is one of two classes, whose other has a logit of 0."""

    def __init__(self, shape: Sequence[int], labels: LabelSet, inverse: InversePlan, of_logits: bool = False) -> None:
        self._labels, self._of_logits = labels, of_logits
        counts = [2] * labels.outputs if labels.regions else [labels.outputs]
        self._labellers = [Labeller(tuple(shape), count, inverse.steps) for count in counts]

    def add(self, sums: np.ndarray, corner: Sequence[int], weights: np.ndarray | None = None) -> None:
        """The logits are ``sums / weights``. Raises `FloatingPointError` unless they are finite."""
        activation = functools.partial(_scores, weights=weights, as_logits=self._of_logits)
        if not self._labels.regions:
            self._labellers[0].add(sums, corner, activation)
            return
        pair = np.zeros((2, *sums.shape[1:]), np.float32)
        for labeller, channel in zip(self._labellers, sums, strict=True):
            pair[1] = channel
            labeller.add(pair, corner, activation)

    def values(self) -> np.ndarray:
        first, *others = self._labellers
        values = values_of(first.labels(), self._labels)
        for value, labeller in zip(self._labels.values[2:], others, strict=False):
            np.copyto(values, value, where=labeller.labels().astype(bool))
        return values


def values_of(numbers: np.ndarray, labels: LabelSet) -> np.ndarray:
    """A map of class numbers, as one of label values."""
    is_same = labels.values == tuple(range(len(labels.values)))
    return numbers if is_same and not labels.regions else np.array(labels.values, labels.dtype)[numbers]


def _scores(
    table: np.ndarray, where: tuple[np.ndarray, ...], weights: np.ndarray | None, as_logits: bool
) -> np.ndarray:
    if weights is not None:
        table /= weights[where][:, None]
    return table if as_logits else torch.from_numpy(table).softmax(1).numpy()
