"""The Decathlon's dataset on our cache, and the steps of DeepEdit and detection. Other names are ``monai.apps``'s.

Each step is also found where MONAI has it, such as in ``monai_ext.apps.deepedit.transforms``.
"""

from monai_ext._monai.fall_through import fall_through as _fall_through
from monai_ext.apps._boxes.coordinates import (
    AffineBoxToImageCoordinated,
    ClipBoxToImaged,
    ConvertBoxToStandardModed,
    StandardizeEmptyBoxd,
)
from monai_ext.apps._boxes.masks import BoxToMaskd, MaskToBoxd
from monai_ext.apps._boxes.moves import RandCropBoxByPosNegLabeld, RandFlipBoxd, RandRotateBox90d, RandZoomBoxd
from monai_ext.apps.decathlon import DecathlonDataset
from monai_ext.apps.deepedit_guidance import (
    AddGuidanceSignalDeepEditd,
    AddInitialSeedPointMissingLabelsd,
    FindAllValidSlicesMissingLabelsd,
)

__all__ = [
    "AddGuidanceSignalDeepEditd",
    "AddInitialSeedPointMissingLabelsd",
    "AffineBoxToImageCoordinated",
    "BoxToMaskd",
    "ClipBoxToImaged",
    "ConvertBoxToStandardModed",
    "DecathlonDataset",
    "FindAllValidSlicesMissingLabelsd",
    "MaskToBoxd",
    "RandCropBoxByPosNegLabeld",
    "RandFlipBoxd",
    "RandRotateBox90d",
    "RandZoomBoxd",
    "StandardizeEmptyBoxd",
]

__getattr__ = _fall_through(__name__)
