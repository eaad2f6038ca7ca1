"""Everything in ``monai.transforms``."""

from typing import Any

import monai.transforms


def __getattr__(name: str) -> Any:
    return getattr(monai.transforms, name)
