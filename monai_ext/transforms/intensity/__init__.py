"""Intensity transforms. Every other name is that of ``monai.transforms.intensity``."""

from monai_ext._monai.fall_through import monais_names

__getattr__ = monais_names(__name__)
