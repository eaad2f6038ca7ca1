"""What an importer finds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from monai_ext.models.config import ModelConfig


class Imported(NamedTuple):
    source: str
    """What messages call the config."""
    config: ModelConfig
    weights: Path | Callable[[torch.nn.Module], None]
    """A checkpoint, or what loads the weights into the built network."""
    notes: Sequence[str] = ()
    key: str | None = None
    """The checkpoint's entry to take, unless the user names one."""
