"""The call behind each picture of the gallery, by section. The amounts are larger than one would train with."""

# These arrange, undo, feed or retype, and change no picture.
_UNSEEN = {"ApplyPendingd", "Compose", "Invertd", "LoadImaged", "OneOf", "RandomOrder", "SomeOf"}
_UNSEEN |= {"Activationsd", "AsDiscreted", "KeepLargestConnectedComponentd"}
_UNSEEN |= {"CopyItemsd", "OnChannelsd", "ToTensord"}
_UNSEEN |= {"CastToTyped", "EnsureChannelFirstd", "EnsureTyped", "SaveImaged", "ScaleChannelsd", "SplitDimd"}
_UNSEEN |= {"NnUNetPreprocessd"}
_UNSEEN |= {"ConvertToMultiChannelBasedOnBratsClassesd", "MapLabelValued", "FillHolesd"}
_UNSEEN |= {"ClassesToIndicesd", "FgBgToIndicesd"}
_UNSEEN |= {"GridPatchd", "GridSplitd", "RandGridPatchd"}

# The section whose transforms leave the anatomy in place, so that a result is drawn by its own affine.
REGRIDDING = "Grid"

CALLS = {
    "Motion": [
        "Affined(keys, rotate_params=(0, 0, 0.4), scale_params=(1.2, 1.2, 1.2), mode=modes, padding_mode='zeros')",
        "RandAffined(keys, prob=1, rotate_range=[0.4] * 3, shear_range=[0.2] * 3, mode=modes, padding_mode='zeros')",
        "Rotated(keys, angle=(0.5, 0, 0), mode=modes, padding_mode='zeros')",
        "RandRotated(keys, range_z=(0.3, 0.8), prob=1, mode=modes)",
        "Zoomd(keys, zoom=1.6, mode=('trilinear', 'nearest-exact'))",
        "RandZoomd(keys, prob=1, min_zoom=0.5, max_zoom=0.8, mode=('trilinear', 'nearest-exact'))",
    ],
    "Deformation": [
        "RandWarpd(keys, label_keys='label', rotate_range=0.3, deform_range=(12, 12))",
        "Rand3DElasticd(keys, sigma_range=(8, 8), magnitude_range=(700, 700), prob=1, mode=modes)",
        "Rand2DElasticd(keys, spacing=(30, 30), magnitude_range=(4, 4), prob=1, mode=modes)",
        "GridDistortiond(keys, num_cells=4, distort_steps=[(1.4, 0.6, 0.6, 1.4, 1)] * 3, mode=modes)",
        "RandGridDistortiond(keys, num_cells=4, prob=1, distort_limit=0.3, mode=modes)",
    ],
    "Axes": [
        "Flipd(keys, spatial_axis=0)",
        "RandFlipd(keys, prob=1, spatial_axis=2)",
        "RandAxisFlipd(keys, prob=1)",
        "Transposed(keys, indices=(0, 2, 1, 3))",
        "Rotate90d(keys, k=1, spatial_axes=(0, 1))",
        "RandRotate90d(keys, prob=1, spatial_axes=(1, 2))",
    ],
    REGRIDDING: [
        "Orientationd(keys, axcodes='PIR')",
        "Spacingd(keys, pixdim=(2, 2, 8), mode=modes)",
        "Resized(keys, spatial_size=(32, 32, 32), mode=('area', 'nearest-exact'))",
        "SpatialResampled(keys, mode=modes, dst_keys='to')(\n"
        "    {**sample, 'to': sample['image'].affine * torch.tensor([5, 5, 5, 1])}\n)",
        "ResampleToMatchd(keys, 'other', mode=modes)(\n    {**sample, 'other': Spacing((8, 2, 2))(sample['image'])}\n)",
    ],
    "Crop": [
        "SpatialCropd(keys, roi_start=(90, 110, 50), roi_end=(180, 215, 130))",
        "CenterSpatialCropd(keys, roi_size=(128, 128, 96))",
        "CenterScaleCropd(keys, roi_scale=0.6)",
        "RandSpatialCropd(keys, roi_size=(128, 128, 128))",
        "RandScaleCropd(keys, roi_scale=0.6)",
        "CropForegroundd(keys, source_key='image')",
    ],
    "Several crops": [
        "RandSpatialCropSamplesd(keys, roi_size=(96, 96, 96), num_samples=4)",
        "RandWeightedCropd(keys, w_key='label', spatial_size=(96, 96, 96), num_samples=4)",
        "RandCropByPosNegLabeld(keys, 'label', spatial_size=(96, 96, 96), pos=1, neg=1, num_samples=4)",
        "RandCropByLabelClassesd(keys, 'label', (96, 96, 96), ratios=[0, 1, 1], num_classes=3, num_samples=4)",
    ],
    "Pad": [
        "SpatialPadd(keys, spatial_size=(280, 280, 280), mode='reflect')",
        "BorderPadd(keys, spatial_border=30)",
        "DivisiblePadd(keys, k=128)",
        "ResizeWithPadOrCropd(keys, spatial_size=(280, 128, 128))",
    ],
    "Intensity": [
        "ScaleIntensityd('image', minv=100, maxv=250)",
        "RandScaleIntensityd('image', factors=(-0.5, -0.4), prob=1)",
        "ScaleIntensityRanged('image', a_min=150, a_max=230, b_min=0, b_max=255, clip=True)",
        "ScaleIntensityRangePercentilesd('image', lower=85, upper=99, b_min=0, b_max=255, clip=True)",
        "NormalizeIntensityd('image', subtrahend=100, divisor=0.5, nonzero=True)",
        "ShiftIntensityd('image', offset=80)",
        "RandShiftIntensityd('image', offsets=(-90, -60), prob=1)",
        "StdShiftIntensityd('image', factor=1.5, nonzero=True)",
        "RandStdShiftIntensityd('image', factors=(-2, -1), prob=1, nonzero=True)",
        "AdjustContrastd('image', gamma=3)",
        "RandAdjustContrastd('image', prob=1, gamma=(0.3, 0.5))",
        "RandGaussianNoised('image', prob=1, std=30, sample_std=False)",
        "RandBiasFieldd('image', prob=1, coeff_range=(-0.6, 0.6))",
        "RandHistogramShiftd('image', num_control_points=4, prob=1)",
        "RandSmoothFieldAdjustIntensityd('image', sample['image'].shape[1:], (6, 6, 6), mode='trilinear', prob=1)",
        "RandSmoothFieldAdjustContrastd('image', sample['image'].shape[1:], (6, 6, 6), mode='trilinear', prob=1)",
        "RandCoarseDropoutd('image', holes=80, spatial_size=20, fill_value=0, prob=1)",
        "RandCoarseShuffled('image', holes=40, spatial_size=30, prob=1)",
        "GaussianSmoothd('image', sigma=3)",
        "RandGaussianSmoothd('image', sigma_x=(4, 6), prob=1)",
        "GaussianSharpend('image', sigma1=1, sigma2=1, alpha=8)",
        "RandGaussianSharpend('image', prob=1)",
        "RandSimulateLowResolutiond('image', prob=1, zoom_range=(0.15, 0.2))",
    ],
}


def name_in(call: str) -> str:
    return call.partition("(")[0]


def without_a_picture(names: set[str]) -> set[str]:
    """An array form shares the picture of its dict form."""
    pictured = {name_in(call) for calls in CALLS.values() for call in calls}
    return {name for name in names - pictured - _UNSEEN if f"{name}d" not in names}
