"""The Decathlon's dataset on our cache. Every other name is that of ``monai.apps``."""

from monai_ext._monai.fall_through import fall_through as _fall_through
from monai_ext.apps.decathlon import DecathlonDataset

__all__ = ["DecathlonDataset"]

__getattr__ = _fall_through(__name__)
