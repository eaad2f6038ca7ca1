"""Names to components, and configs in MONAI's ``_target_`` form to objects."""

from monai_ext.registry.building import build
from monai_ext.registry.components import ENTRY_POINT_GROUP, KINDS, get, kind_of, names, register

__all__ = ["ENTRY_POINT_GROUP", "KINDS", "build", "get", "kind_of", "names", "register"]
