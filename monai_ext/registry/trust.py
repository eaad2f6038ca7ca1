"""What a config from someone else may build: the components that are named here, and those of installed packages.

Each of these only computes on its input. Whatever a later MONAI adds needs trust until it has been read and listed.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from monai_ext.registry.signatures import package_of, parameters_of

# A transform's name stands for its dict form too.
_TRANSFORMS = """
Activations AddCoordinateChannels AddExtremePointsChannel AdjustContrast Affine ApplyPending ApplyTransformToPoints
AsChannelLast AsDiscrete BorderPad BoundingRect CastToType CenterScaleCrop CenterSpatialCrop ClassesToIndices
ClipIntensityPercentiles Compose ComputeHoVerMaps ConcatItems ConvertBoxToPoints ConvertPointsToBoxes
ConvertToMultiChannelBasedOnBratsClasses CopyItems Crop CropForeground CutMix CutOut DataStats Decollate DeleteItems
DetectEnvelope DistanceTransformEDT DivisiblePad Ensemble EnsureChannelFirst EnsureType FgBgToIndices FillHoles
FlattenSequence FlattenSubKeys Flip ForegroundMask FromMetaTensor GaussianSharpen GaussianSmooth GenerateHeatmap
GibbsNoise GridDistortion GridPatch GridSplit HistogramNormalize Identity ImageFilter IntensityRemap IntensityStats
Invert KSpaceSpikeNoise KeepLargestConnectedComponent LabelFilter LabelToContour LabelToMask Lambda MapLabelValue
MaskIntensity MeanEnsemble MedianSmooth MixUp NormalizeIntensity OneOf Orientation Pad ProbNMS Rand2DElastic
Rand3DElastic RandAdjustContrast RandAffine RandAxisFlip RandBiasField RandCoarseDropout RandCoarseShuffle RandCrop
RandCropByLabelClasses RandCropByPosNegLabel RandFlip RandGaussianNoise RandGaussianSharpen RandGaussianSmooth
RandGibbsNoise RandGridDistortion RandGridPatch RandHistogramShift RandIdentity RandImageFilter RandIntensityRemap
RandKSpaceSpikeNoise RandLambda RandRicianNoise RandRotate RandRotate90 RandScaleCrop RandScaleIntensity
RandScaleIntensityFixedMean RandShiftIntensity RandSimulateLowResolution RandSmoothDeform RandSmoothFieldAdjustContrast
RandSmoothFieldAdjustIntensity RandSpatialCrop RandSpatialCropSamples RandStdShiftIntensity RandWeightedCrop RandZoom
RandomOrder RemoveRepeatedChannel RemoveSmallObjects RepeatChannel ResampleToMatch Resize ResizeWithPadOrCrop Rotate
Rotate90 SavitzkyGolaySmooth ScaleIntensity ScaleIntensityFixedMean ScaleIntensityRange ScaleIntensityRangePercentiles
SelectItems ShiftIntensity SignalFillEmpty SobelGradients SomeOf Spacing SpatialCrop SpatialPad SpatialResample SplitDim
SqueezeDim StdShiftIntensity ThresholdIntensity ToDevice ToMetaTensor ToNumpy ToTensor TransformPointsImageToWorld
TransformPointsWorldToImage Transpose VoteEnsemble Zoom
"""
_NETWORKS = """
AHNet AttentionUnet AutoEncoder BasicUNet BasicUNetPlusPlus Classifier ConvNeXt ConvNeXtBase ConvNeXtLarge
ConvNeXtSmall ConvNeXtTiny ConvNeXtXLarge Critic DAF3D DenseNet DenseNet121 DenseNet169 DenseNet201 DenseNet264
Discriminator DynUNet EfficientNet EfficientNetBN FlexibleUNet FullyConnectedNet HighResNet MedNeXt NetAdapter Regressor
ResNet ResNetFeatures SENet SENet154 SEResNeXt101 SEResNeXt50 SEResNet101 SEResNet152 SEResNet50 SEResNext101
SEResNext50 SegResNet SegResNetDS SegResNetDS2 SegResNetVAE SwinUNETR UNETR UNet VNet VarAutoEncoder ViT
EfficientNetBNFeatures EfficientNetEncoder NaViT ResNetEncoder DiNTS TopologyInstance
resnet10 resnet101 resnet152 resnet18 resnet200 resnet34 resnet50
"""
_ALLOWED = {*(name + form for name in _TRANSFORMS.split() for form in ("", "d")), *_NETWORKS.split()}
_ALLOWED |= {"SimpleInferer", "SliceInferer", "SlidingWindowInferer", "SlidingWindowInfererAdapt"}
_ABSTRACT = ("Transform", "Trait", "Randomizable", "ThreadUnsafe", "BaseEncoder")

_ARRAYS = {"numpy.array": {"object", "dtype"}, "torch.as_tensor": {"data"}}
_NUMBERS = re.compile(r"bool|(float|u?int)\d+")

FETCHING_ARGUMENTS = ("pretrained", "pretrained_url")


def is_plain_array(name: str, arguments: Mapping[str, Any]) -> bool:
    """These dotted names need no trust: they are how a config holds an array of numbers."""
    is_known = name in _ARRAYS and arguments.keys() <= _ARRAYS[name]
    return is_known and bool(_NUMBERS.fullmatch(str(arguments.get("dtype", "bool"))))


def reason_to_distrust(kind: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> str | None:
    """Say why the component needs trust, or return None. A subclass needs it if its base among MONAI's does."""
    if kind == "handler":
        return "is a handler, which can write files"
    bases = [base.__name__ for base in getattr(factory, "__mro__", [factory]) if package_of(base) == "monai"]
    if package_of(factory) != "monai":  # Every transform has bases that do nothing.
        bases = [name for name in bases if not name.endswith(_ABSTRACT)]
    if bases and bases[0] not in _ALLOWED:
        return "is not among the components that are known to do nothing but compute"
    defaults = {name: p.default for name, p in parameters_of(factory).items() if p.default != p.empty}
    for name in FETCHING_ARGUMENTS:
        if {**defaults, **arguments}.get(name):
            return f"loads weights from elsewhere unless {name} is off"
    return None
