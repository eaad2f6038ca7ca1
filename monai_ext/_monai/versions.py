"""What differs between the versions of MONAI that we support. Ours give the installed version's results."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import monai
import numpy as np
from monai import transforms
from monai.data import NibabelReader
from monai.transforms.spatial.functional import zoom
from monai.utils import MetaKeys
from packaging.version import Version

VERSION = Version(monai.__version__).release[:2]

UPDATES_PIXDIM = hasattr(MetaKeys, "PIXDIM")  # NIfTI's field of voxel sizes, which then follows the affine.
NORMALISING_INVERTS = issubclass(transforms.NormalizeIntensity, transforms.InvertibleTransform)
SPACING_UPDATES_META_DICTS = VERSION >= (1, 6)
ZOOM_PASSES_PAD_OPTIONS = "kwargs" in signature(zoom).parameters
LOW_RESOLUTION_ALIGNS_BOTH_WAYS = VERSION >= (1, 6)
COMPOSES_SHEARS = VERSION >= (1, 6)  # Before, one matrix holds all the coefficients.
# With align_corners=True, rotating or resampling stretches the voxels by up to half of one, and no affine says so.
ALIGNED_CORNERS_STRETCH = VERSION < (1, 6)


class OrderKeepingReader(NibabelReader):
    """Before 1.6, MONAI's copies the voxels into C order, which takes longer than reading them."""

    def _get_array_data(self, img: Any, *_: Any, **__: Any) -> np.ndarray:
        return np.asanyarray(img.dataobj)


def rotation_options(transform: Any) -> dict[str, Any]:
    """The order of the axes, for ``create_rotate``. Before 1.6 there is only one."""
    return {} if (order := getattr(transform, "rotate_order", "XYZ")) == "XYZ" else {"rotate_order": order}


def with_steady_defaults(config: Any) -> Any:
    """Spell out the default that MONAI changed in 1.5, so that a model's config means the same in every version."""
    if isinstance(config, list | tuple):
        return [with_steady_defaults(item) for item in config]
    if not isinstance(config, Mapping):
        return config
    crops = str(config.get("_target_")).rpartition(".")[2] in [f"CropForeground{end}" for end in ("d", "D", "Dict")]
    return ({"allow_smaller": False} if crops else {}) | {key: with_steady_defaults(v) for key, v in config.items()}
