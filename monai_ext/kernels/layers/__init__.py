"""The layers of a U-Net, on C-ordered float32 feature maps of shape (planes, rows, columns, channels).

But for an image's, the channels must be a multiple of `WIDTH`.
"""

from monai_ext.kernels._support.products import COLUMNS as WIDTH

__all__ = ["WIDTH"]
