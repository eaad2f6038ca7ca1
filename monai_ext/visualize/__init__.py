"""Arrays and an affine to pictures, by way of ``inputs``, ``geometry``, ``render`` and ``encode``.

A name that is not defined here resolves to that of ``monai.visualize``.
"""

from monai_ext._monai.fall_through import fall_through as _fall_through
from monai_ext.visualize.overlay import Overlay
from monai_ext.visualize.render.layout import picture_grid
from monai_ext.visualize.summaries import plot_2d_or_3d_image
from monai_ext.visualize.volumes import add_volume

__all__ = ["Overlay", "add_volume", "picture_grid", "plot_2d_or_3d_image"]

__getattr__ = _fall_through(__name__)
