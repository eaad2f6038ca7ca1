"""The one limit on the size of a volume, read or computed, which is checked before its memory is taken."""

import math
import os
from collections.abc import Sequence

from monai_ext.errors import InputError

_VARIABLE = "MONAI_EXT_MAX_VOXELS"
_DEFAULT = 2**31


def check_voxels(shape: Sequence[int], subject: str) -> None:
    """Refuse a shape with more voxels than the limit, in a message that goes on from ``subject``."""
    limit = os.environ.get(_VARIABLE) or str(_DEFAULT)
    if not limit.isdecimal():
        raise InputError(f"{_VARIABLE} must be a whole number, not {limit!r}")
    if math.prod(shape) > int(limit):
        size = "x".join(map(str, shape))
        raise InputError(f"{subject} {size} voxels, past the limit of {int(limit):,}; set {_VARIABLE} to raise it")
