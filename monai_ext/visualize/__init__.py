"""Arrays and an affine to pictures. A name that is not defined here resolves to that of ``monai.visualize``."""

from typing import Any as _Any

import monai.visualize as _monai_visualize

from monai_ext.visualize._add_volume import add_volume
from monai_ext.visualize._layout import picture_grid
from monai_ext.visualize._overlay import Overlay
from monai_ext.visualize._summaries import plot_2d_or_3d_image

__all__ = ["Overlay", "add_volume", "picture_grid", "plot_2d_or_3d_image"]
__all__ += [name for name in vars(_monai_visualize) if not name.startswith("_") and name not in __all__]


def __getattr__(name: str) -> _Any:
    if name in __all__:
        return getattr(_monai_visualize, name)
    raise AttributeError(f"neither {__name__} nor monai.visualize has the name {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
