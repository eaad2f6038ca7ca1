"""MONAI's many names for interpolation and padding, in the kernel's terms."""

import functools
from enum import Enum
from typing import Any

from monai.transforms.utils import resolves_modes

Mode = str | int

SETTINGS = ("mode", "padding_mode", "align_corners")
DEFAULT_MODE = "default_mode"  # Among the notes of a step that was given no mode: the one that images get.

_KERNEL_MODES = {"bilinear": "linear", "nearest": "nearest", "nearest-exact": "nearest", "bicubic": "bicubic"}


def plain(setting: Any) -> Any:
    """An enum's value, or else the setting as it is."""
    return setting.value if isinstance(setting, Enum) else setting


@functools.cache
def sampling(mode: Mode, padding: str, align_corners: bool = False) -> tuple[Mode, str]:
    """Return the kernel's mode and padding; for a spline order, that order and SciPy's padding."""
    if mode in ("cubic", "vote"):
        return mode, padding
    _, resolved, resolved_padding, _ = resolves_modes(mode, padding, backend=None)
    resolved, padding = plain(resolved), plain(resolved_padding)
    if isinstance(resolved, int):
        return resolved, padding
    if resolved not in _KERNEL_MODES:
        raise ValueError(f"mode {mode!r} only resizes: choose 'bilinear', 'nearest' or a spline order from 0 to 5")
    return _KERNEL_MODES[resolved], "mirror" if padding == "reflection" and align_corners else padding


def degree(mode: Mode) -> float:
    """How smooth a result of `sampling` is. A spline counts for a little more than its namesake."""
    return mode + 0.5 if isinstance(mode, int) else {"nearest": 0, "vote": 0, "linear": 1}.get(mode, 3)
