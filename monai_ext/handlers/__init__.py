"""Everything in ``monai.handlers``."""

from typing import Any

import monai.handlers


def __getattr__(name: str) -> Any:
    return getattr(monai.handlers, name)
