"""Spatial and intensity transforms on compiled kernels. Every other name is that of ``monai.transforms``."""

# ruff: noqa: F403
from monai.transforms import MapTransform as _MapTransform

from monai_ext._monai.fall_through import fall_through as _fall_through
from monai_ext.registry.components import is_registered as _is_registered
from monai_ext.transforms.affine import *
from monai_ext.transforms.axes import *
from monai_ext.transforms.channel_keys import *
from monai_ext.transforms.channel_scaling import *
from monai_ext.transforms.components import *
from monai_ext.transforms.compose import *
from monai_ext.transforms.copy_items import *
from monai_ext.transforms.crop import *
from monai_ext.transforms.crop_samples import *
from monai_ext.transforms.discrete import *
from monai_ext.transforms.distortion import *
from monai_ext.transforms.elastic import *
from monai_ext.transforms.ensure import *
from monai_ext.transforms.flip import *
from monai_ext.transforms.grid_patches import *
from monai_ext.transforms.guarded import CLASSES as _GUARDED
from monai_ext.transforms.indices import *
from monai_ext.transforms.intensity.blur import *
from monai_ext.transforms.intensity.contrast import *
from monai_ext.transforms.intensity.histogram import *
from monai_ext.transforms.intensity.holes import *
from monai_ext.transforms.intensity.noise import *
from monai_ext.transforms.intensity.normalise import *
from monai_ext.transforms.intensity.resolution import *
from monai_ext.transforms.intensity.scale import *
from monai_ext.transforms.intensity.shift import *
from monai_ext.transforms.intensity.smooth_field import *
from monai_ext.transforms.invert import *
from monai_ext.transforms.lazy_helpers import *
from monai_ext.transforms.load import *
from monai_ext.transforms.nnunet import *
from monai_ext.transforms.pad import *
from monai_ext.transforms.pending import apply_pending as apply_pending
from monai_ext.transforms.relabelling import *
from monai_ext.transforms.rotate import *
from monai_ext.transforms.save import *
from monai_ext.transforms.spacing import *
from monai_ext.transforms.warp import *
from monai_ext.transforms.zoom import *

_FUNCTIONS = {"apply_pending", "apply_pending_transforms", "apply_pending_transforms_in_order"}
_FUNCTIONS |= {"apply_transform", "execute_compose"}

# Of all that those modules hold, the registered classes stay. Type checkers read the imports above.
_OURS = dict(_GUARDED)
for _name, _value in [item for item in globals().items() if item[0][0] != "_"]:
    if _is_registered(_value) or _name in _FUNCTIONS:
        _OURS[_name] = _value
    elif getattr(_value, "__name__", "") != f"{__name__}.{_name}":  # Python has put each submodule here.
        del globals()[_name]
for _name in [name for name in _OURS if name.endswith("d") and issubclass(_OURS[name], _MapTransform)]:
    _OURS |= dict.fromkeys((f"{_name[:-1]}D", f"{_name[:-1]}Dict"), _OURS[_name])
globals().update(_OURS, __all__=list(_OURS))

__getattr__ = _fall_through(__name__)
