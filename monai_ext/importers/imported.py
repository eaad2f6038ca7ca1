"""What an importer finds."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from monai_ext.models.config import ModelConfig


class Imported(NamedTuple):
    source: str
    """What messages call the config."""
    config: ModelConfig
    weights: Path
    notes: Sequence[str] = ()
    key: str | None = None
    """The checkpoint's entry to take, unless the user names one."""
