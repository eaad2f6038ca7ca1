"""What MONAI's samplers draw their patches' centres from, without listing every voxel as they do."""

from typing import Any

import torch
from monai.utils import fall_back_tuple

from monai_ext.transforms._patches.weighted import weight_sums, weighted_centres
from monai_ext.transforms.deferred.geometry import Shape, as_shape
from monai_ext.transforms.deferred.volume import as_volume
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.pending import resolve_sample


def patch_size(cropper: Any, shape: Shape) -> Shape:
    return as_shape(fall_back_tuple(cropper.spatial_size, shape))


def as_mask(label: Any) -> Any:
    """For MONAI's own code, which negates the bits of a uint8 label and so finds background everywhere."""
    return label.bool() if isinstance(label, torch.Tensor) and label.dtype == torch.uint8 else label


def survey_weights(cropper: Any, weights: Any) -> None:
    voxels = _voxels(weights, "weight map")
    weight_sums(voxels, patch_size(cropper, voxels.shape[1:]))


def draw_by_weight(cropper: Any, weights: Any) -> None:
    voxels = _voxels(resolve_sample(weights, None), "weight map")
    if voxels.is_array:
        size = patch_size(cropper, voxels.shape[1:])
        cropper.centers = weighted_centres(voxels, size, cropper.num_samples, cropper.R)
    else:
        cropper.randomize(voxels.tensor())


def label_and_image(label: Any, image: Any) -> tuple[Voxels, Voxels | None]:
    label, image = _voxels(label, "label"), None if image is None else _voxels(image, "image")
    if image is not None and image.shape[1:] != label.shape[1:]:
        raise ValueError(f"the label's shape {label.shape} does not match the image's {image.shape}")
    return label, image


def _voxels(value: Any, role: str) -> Voxels:
    volume = as_volume(value)
    if volume is None or volume.rank < 1:
        raise ValueError(f"it needs a channel-first {role} to draw centres from, but got {value!r}")
    return volume.voxels


def outline(value: Any) -> Any:
    """Given the indices, MONAI reads only a shape."""
    volume = as_volume(value)
    return volume and _Outline((1, *volume.shape))


class _Outline:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
