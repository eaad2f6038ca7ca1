"""Fast training pipelines, truthful TensorBoard handlers and 3D classification for MONAI.

Every subpackage of MONAI resolves under this one. Importing this package loads neither torch nor MONAI; its
subpackages do, when they are first used.
"""

from monai_ext._monai.fall_through import stand_for_monai as _stand_for_monai

__getattr__ = _stand_for_monai()
