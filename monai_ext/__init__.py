"""Fast training pipelines, truthful TensorBoard handlers, and 3D classification and segmentation for MONAI.

Every subpackage of MONAI resolves under this one. Importing this package loads neither torch nor MONAI; its
subpackages do, when they are first used.
"""

from monai_ext._monai.fall_through import stand_for_monai as _stand_for_monai
from monai_ext.registry.components import register_on_demand as _register_on_demand

_register_on_demand(
    "monai_ext.transforms", "monai_ext.handlers", "monai_ext.inferers", "monai_ext.classification.network"
)

__getattr__ = _stand_for_monai()
