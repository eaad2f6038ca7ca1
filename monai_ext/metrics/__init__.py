"""How well predictions match labels. Every name of the package itself is that of ``monai.metrics``."""

from monai_ext._monai.fall_through import fall_through as _fall_through

__all__: list[str] = []

__getattr__ = _fall_through(__name__)
