"""Along which of the world's axes a mirrored scan with its mask could be another scan of the same data."""

import re
from collections.abc import Sequence

import numpy as np

from monai_ext.segmentation.training.targets import MaskTarget

_SIDE = re.compile(r"(?i:left|right)|(?<![A-Za-z])(?i:[lr]t?)(?![A-Za-z])|(?<=[a-z])[LR](?![a-z])")
_USUAL = 0.8  # The share of the scans from which a class's side is taken for a rule.
_APART = 0.5  # In standard deviations of the classes' voxels.


def mirrored_axes(names: Sequence[str], targets: Sequence[MaskTarget]) -> list[int]:
    """Leave out an axis along which a class keeps to one side of the scan, or of another class.

    Left and right may also be classes by their names, or in crops of one side each, where two classes never meet.
    """
    absent = np.full((2, 3), np.nan)
    found = np.array([[(own.offset, own.spread) if own else absent for own in target.classes] for target in targets])
    offsets, spreads = (np.pad(part, [(0, 0), (1, 0), (0, 0)]) for part in np.moveaxis(found, 2, 0))  # The middle too.
    is_sided, never_meet = np.zeros(3, bool), False
    for number in range(1, offsets.shape[1]):
        gaps, least = offsets[:, :number] - offsets[:, [number]], _APART * (spreads[:, :number] + spreads[:, [number]])
        meetings = np.isfinite(gaps).sum(0)
        one_way = np.maximum((gaps > least).sum(0), (gaps < -least).sum(0))
        is_sided |= ((one_way >= _USUAL * meetings) & (meetings > 0)).any(0)
        never_meet |= not meetings.all()
    is_sided[0] |= never_meet or any(map(_SIDE.search, names))
    return np.flatnonzero(~is_sided).tolist()
