"""Spatial and intensity transforms on compiled kernels. Every other name is that of ``monai.transforms``."""

from monai.transforms import MapTransform as _MapTransform

from monai_ext._monai.fall_through import fall_through as _fall_through
from monai_ext.transforms.affine import Affine, Affined, RandAffine, RandAffined
from monai_ext.transforms.axes import SplitDim, SplitDimd, Transpose, Transposed
from monai_ext.transforms.channel_scaling import ScaleChannelsd
from monai_ext.transforms.components import KeepLargestConnectedComponent, KeepLargestConnectedComponentd
from monai_ext.transforms.compose import Compose, OneOf, RandomOrder, SomeOf
from monai_ext.transforms.crop import (
    CenterScaleCrop,
    CenterScaleCropd,
    CenterSpatialCrop,
    CenterSpatialCropd,
    CropForeground,
    CropForegroundd,
    RandScaleCrop,
    RandScaleCropd,
    RandSpatialCrop,
    RandSpatialCropd,
    SpatialCrop,
    SpatialCropd,
)
from monai_ext.transforms.crop_samples import (
    RandCropByLabelClasses,
    RandCropByLabelClassesd,
    RandCropByPosNegLabel,
    RandCropByPosNegLabeld,
    RandSpatialCropSamples,
    RandSpatialCropSamplesd,
    RandWeightedCrop,
    RandWeightedCropd,
)
from monai_ext.transforms.discrete import Activations, Activationsd, AsDiscrete, AsDiscreted
from monai_ext.transforms.distortion import GridDistortion, GridDistortiond, RandGridDistortion, RandGridDistortiond
from monai_ext.transforms.elastic import Rand2DElastic, Rand2DElasticd, Rand3DElastic, Rand3DElasticd
from monai_ext.transforms.ensure import (
    CastToType,
    CastToTyped,
    EnsureChannelFirst,
    EnsureChannelFirstd,
    EnsureType,
    EnsureTyped,
)
from monai_ext.transforms.flip import (
    Flip,
    Flipd,
    Orientation,
    Orientationd,
    RandAxisFlip,
    RandAxisFlipd,
    RandFlip,
    RandFlipd,
    RandRotate90,
    RandRotate90d,
    Rotate90,
    Rotate90d,
)
from monai_ext.transforms.grid_patches import (
    GridPatch,
    GridPatchd,
    GridSplit,
    GridSplitd,
    RandGridPatch,
    RandGridPatchd,
)
from monai_ext.transforms.guarded import CLASSES as _GUARDED
from monai_ext.transforms.intensity.blur import (
    GaussianSharpen,
    GaussianSharpend,
    GaussianSmooth,
    GaussianSmoothd,
    RandGaussianSharpen,
    RandGaussianSharpend,
    RandGaussianSmooth,
    RandGaussianSmoothd,
)
from monai_ext.transforms.intensity.contrast import (
    AdjustContrast,
    AdjustContrastd,
    RandAdjustContrast,
    RandAdjustContrastd,
)
from monai_ext.transforms.intensity.noise import RandBiasField, RandBiasFieldd, RandGaussianNoise, RandGaussianNoised
from monai_ext.transforms.intensity.normalise import NormalizeIntensity, NormalizeIntensityd
from monai_ext.transforms.intensity.resolution import RandSimulateLowResolution, RandSimulateLowResolutiond
from monai_ext.transforms.intensity.scale import (
    RandScaleIntensity,
    RandScaleIntensityd,
    ScaleIntensity,
    ScaleIntensityd,
    ScaleIntensityRange,
    ScaleIntensityRanged,
    ScaleIntensityRangePercentiles,
    ScaleIntensityRangePercentilesd,
)
from monai_ext.transforms.intensity.shift import (
    RandShiftIntensity,
    RandShiftIntensityd,
    RandStdShiftIntensity,
    RandStdShiftIntensityd,
    ShiftIntensity,
    ShiftIntensityd,
    StdShiftIntensity,
    StdShiftIntensityd,
)
from monai_ext.transforms.invert import Invert, Invertd
from monai_ext.transforms.load import LoadImage, LoadImaged
from monai_ext.transforms.pad import (
    BorderPad,
    BorderPadd,
    DivisiblePad,
    DivisiblePadd,
    ResizeWithPadOrCrop,
    ResizeWithPadOrCropd,
    SpatialPad,
    SpatialPadd,
)
from monai_ext.transforms.pending import apply_pending
from monai_ext.transforms.rotate import RandRotate, RandRotated, Rotate, Rotated
from monai_ext.transforms.save import SaveImage, SaveImaged
from monai_ext.transforms.spacing import (
    ResampleToMatch,
    ResampleToMatchd,
    Spacing,
    Spacingd,
    SpatialResample,
    SpatialResampled,
)
from monai_ext.transforms.warp import RandWarpd
from monai_ext.transforms.zoom import RandZoom, RandZoomd, Resize, Resized, Zoom, Zoomd

__all__ = [
    "Activations",
    "Activationsd",
    "AdjustContrast",
    "AdjustContrastd",
    "Affine",
    "Affined",
    "AsDiscrete",
    "AsDiscreted",
    "BorderPad",
    "BorderPadd",
    "CastToType",
    "CastToTyped",
    "CenterScaleCrop",
    "CenterScaleCropd",
    "CenterSpatialCrop",
    "CenterSpatialCropd",
    "Compose",
    "CropForeground",
    "CropForegroundd",
    "DivisiblePad",
    "DivisiblePadd",
    "EnsureChannelFirst",
    "EnsureChannelFirstd",
    "EnsureType",
    "EnsureTyped",
    "Flip",
    "Flipd",
    "GaussianSharpen",
    "GaussianSharpend",
    "GaussianSmooth",
    "GaussianSmoothd",
    "GridDistortion",
    "GridDistortiond",
    "GridPatch",
    "GridPatchd",
    "GridSplit",
    "GridSplitd",
    "Invert",
    "Invertd",
    "KeepLargestConnectedComponent",
    "KeepLargestConnectedComponentd",
    "LoadImage",
    "LoadImaged",
    "NormalizeIntensity",
    "NormalizeIntensityd",
    "OneOf",
    "Orientation",
    "Orientationd",
    "Rand2DElastic",
    "Rand2DElasticd",
    "Rand3DElastic",
    "Rand3DElasticd",
    "RandAdjustContrast",
    "RandAdjustContrastd",
    "RandAffine",
    "RandAffined",
    "RandAxisFlip",
    "RandAxisFlipd",
    "RandBiasField",
    "RandBiasFieldd",
    "RandCropByLabelClasses",
    "RandCropByLabelClassesd",
    "RandCropByPosNegLabel",
    "RandCropByPosNegLabeld",
    "RandFlip",
    "RandFlipd",
    "RandGaussianNoise",
    "RandGaussianNoised",
    "RandGaussianSharpen",
    "RandGaussianSharpend",
    "RandGaussianSmooth",
    "RandGaussianSmoothd",
    "RandGridDistortion",
    "RandGridDistortiond",
    "RandGridPatch",
    "RandGridPatchd",
    "RandRotate",
    "RandRotate90",
    "RandRotate90d",
    "RandRotated",
    "RandScaleCrop",
    "RandScaleCropd",
    "RandScaleIntensity",
    "RandScaleIntensityd",
    "RandShiftIntensity",
    "RandShiftIntensityd",
    "RandSimulateLowResolution",
    "RandSimulateLowResolutiond",
    "RandSpatialCrop",
    "RandSpatialCropSamples",
    "RandSpatialCropSamplesd",
    "RandSpatialCropd",
    "RandStdShiftIntensity",
    "RandStdShiftIntensityd",
    "RandWarpd",
    "RandWeightedCrop",
    "RandWeightedCropd",
    "RandZoom",
    "RandZoomd",
    "RandomOrder",
    "ResampleToMatch",
    "ResampleToMatchd",
    "Resize",
    "ResizeWithPadOrCrop",
    "ResizeWithPadOrCropd",
    "Resized",
    "Rotate",
    "Rotate90",
    "Rotate90d",
    "Rotated",
    "SaveImage",
    "SaveImaged",
    "ScaleChannelsd",
    "ScaleIntensity",
    "ScaleIntensityRange",
    "ScaleIntensityRangePercentiles",
    "ScaleIntensityRangePercentilesd",
    "ScaleIntensityRanged",
    "ScaleIntensityd",
    "ShiftIntensity",
    "ShiftIntensityd",
    "SomeOf",
    "Spacing",
    "Spacingd",
    "SpatialCrop",
    "SpatialCropd",
    "SpatialPad",
    "SpatialPadd",
    "SpatialResample",
    "SpatialResampled",
    "SplitDim",
    "SplitDimd",
    "StdShiftIntensity",
    "StdShiftIntensityd",
    "Transpose",
    "Transposed",
    "Zoom",
    "Zoomd",
    "apply_pending",
]

globals().update(_GUARDED)
__all__ += list(_GUARDED)
for _name in [name for name in __all__ if name.endswith("d") and issubclass(globals()[name], _MapTransform)]:
    for _alias in (f"{_name[:-1]}D", f"{_name[:-1]}Dict"):
        globals()[_alias] = globals()[_name]
        __all__ += [_alias]

__getattr__ = _fall_through(__name__)
