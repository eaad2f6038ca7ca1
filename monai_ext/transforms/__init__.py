"""Dict-based spatial transforms on the compiled kernel. Every other name is that of ``monai.transforms``."""

from monai_ext._monai.fall_through import fall_through as _fall_through
from monai_ext.transforms.affine import Affined, RandAffined
from monai_ext.transforms.compose import Compose, OneOf, RandomOrder, SomeOf
from monai_ext.transforms.crop import (
    CenterScaleCropd,
    CenterSpatialCropd,
    CropForegroundd,
    RandScaleCropd,
    RandSpatialCropd,
    SpatialCropd,
)
from monai_ext.transforms.crop_samples import (
    RandCropByLabelClassesd,
    RandCropByPosNegLabeld,
    RandSpatialCropSamplesd,
    RandWeightedCropd,
)
from monai_ext.transforms.distortion import GridDistortiond, RandGridDistortiond
from monai_ext.transforms.elastic import Rand2DElasticd, Rand3DElasticd
from monai_ext.transforms.flip import Flipd, Orientationd, RandAxisFlipd, RandFlipd, RandRotate90d, Rotate90d
from monai_ext.transforms.invert import Invertd
from monai_ext.transforms.load import LoadImaged
from monai_ext.transforms.pad import BorderPadd, DivisiblePadd, ResizeWithPadOrCropd, SpatialPadd
from monai_ext.transforms.pending import apply_pending
from monai_ext.transforms.rotate import RandRotated, Rotated
from monai_ext.transforms.spacing import ResampleToMatchd, Spacingd, SpatialResampled
from monai_ext.transforms.warp import RandWarpd
from monai_ext.transforms.zoom import RandZoomd, Resized, Zoomd

__all__ = [
    "Affined",
    "BorderPadd",
    "CenterScaleCropd",
    "CenterSpatialCropd",
    "Compose",
    "CropForegroundd",
    "DivisiblePadd",
    "Flipd",
    "GridDistortiond",
    "Invertd",
    "LoadImaged",
    "OneOf",
    "Orientationd",
    "Rand2DElasticd",
    "Rand3DElasticd",
    "RandAffined",
    "RandAxisFlipd",
    "RandCropByLabelClassesd",
    "RandCropByPosNegLabeld",
    "RandFlipd",
    "RandGridDistortiond",
    "RandRotate90d",
    "RandRotated",
    "RandScaleCropd",
    "RandSpatialCropSamplesd",
    "RandSpatialCropd",
    "RandWarpd",
    "RandWeightedCropd",
    "RandZoomd",
    "RandomOrder",
    "ResampleToMatchd",
    "ResizeWithPadOrCropd",
    "Resized",
    "Rotate90d",
    "Rotated",
    "SomeOf",
    "Spacingd",
    "SpatialCropd",
    "SpatialPadd",
    "SpatialResampled",
    "Zoomd",
    "apply_pending",
]

for _name in [name for name in __all__ if name.endswith("d")]:
    for _alias in (f"{_name[:-1]}D", f"{_name[:-1]}Dict"):
        globals()[_alias] = globals()[_name]
        __all__ += [_alias]

__getattr__ = _fall_through(__name__)
