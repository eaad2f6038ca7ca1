"""Pictures as TensorBoard summaries, under the tags that MONAI gives them."""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.errors import InputError
from monai_ext.visualize.encode.gif import animation
from monai_ext.visualize.geometry.planes import evenly_spaced, slices
from monai_ext.visualize.inputs.arrays import locate, with_channels
from monai_ext.visualize.inputs.classes import classes_of, first_is_background, holds_classes, label_map
from monai_ext.visualize.inputs.window import grey_levels, rgb_levels
from monai_ext.visualize.render.palette import PALETTE, palette_indices

_LEAST_FRAMES = 48


def frame_axis(frame_dim: int) -> int:
    """Return the spatial axis that MONAI's ``frame_dim`` names."""
    if frame_dim not in range(-3, 5):
        raise InputError(f"frame_dim must be -3, -2 or -1 (or 2, 3 or 4, counting in NCHWD), not {frame_dim!r}")
    return frame_dim + 3 if frame_dim < 0 else max(frame_dim - 2, 0)


def plain_pictures(
    name: str,
    values: np.ndarray,
    affine: np.ndarray | None,
    background: bool | None,
    max_channels: int,
    axis: int,
    most: int | None = None,
) -> Iterator[tuple[str, np.ndarray | bytes]]:
    """Yield tags with pixels in 2D, or with a GIF in 3D.

    Args:
        values: of shape (H, W), (C, H, W) or (C, H, W, D).
        background: None for intensities. For classes, whether the first of several channels is the background.
        most: pixels for all the frames of one animation.
    """
    still = most and most // 3  # TensorBoard stores three bytes for each of its pixels.
    if values.ndim == 3 and len(values) == max_channels == 3:
        yield f"{name}_CHW", _within(np.moveaxis(rgb_levels(values), 0, -1)[None], still)[0]
        return
    channels = with_channels(values)
    if background is not None and len(channels) > 1 and max_channels == 1:
        channels = classes_of(channels, background)[None]
    colored = background is not None and len(channels) == 1
    channels = channels[:max_channels]
    for number, channel in enumerate(channels):
        levels = palette_indices(label_map(channel[None], True, predicted=False)) if colored else grey_levels(channel)
        if channel.ndim == 2:
            tag = f"{name}_HW" if values.ndim == 2 else f"{name}_HW_{number}"
            levels = _within(levels[None], still)[0]
            yield tag, PALETTE[levels] if colored else levels
        else:
            tag = f"{name}_HWD/image" if len(channels) == 1 else f"{name}_HWD/image/{number}"
            frames = _within(slices(levels, affine, axis, smooth=not colored), most)
            yield tag, animation(frames, PALETTE if colored else None)


def _within(frames: np.ndarray, most: int | None) -> np.ndarray:
    """Leave out frames evenly, and past some point rows and columns too."""
    count, rows, columns = frames.shape[:3]
    if most is None or count * rows * columns <= most:
        return frames
    scale = min(1.0, (most / min(count, _LEAST_FRAMES) / (rows * columns)) ** 0.5)
    sides = [max(int(side * scale), 1) for side in (rows, columns)]
    for axis, kept in enumerate([min(count, max(most // math.prod(sides), 1)), *sides]):
        frames = frames.take(evenly_spaced(kept, frames.shape[axis]), axis)
    return frames


def add_picture(writer: Any, tag: str, picture: np.ndarray | bytes, step: int) -> None:
    """Write the bytes of a PNG or GIF, or pixels of shape (row, column) or (row, column, 3)."""
    if isinstance(picture, np.ndarray):
        writer.add_image(tag, picture, step, dataformats="HWC"[: picture.ndim])
        return
    width, height = Image.open(io.BytesIO(picture)).size
    image = {"height": height, "width": width, "colorspace": 3, "encoded_image_string": picture}
    # As a dict, the summary suits tensorboardX's protocol buffers as well as TensorBoard's.
    writer._get_file_writer().add_summary({"value": [{"tag": tag, "image": image}]}, step)


@hide_from_bundles
def plot_2d_or_3d_image(
    data: Any,
    step: int,
    writer: Any,
    index: int = 0,
    max_channels: int = 1,
    frame_dim: int = -3,
    max_frames: int = 24,
    tag: str = "output",
) -> None:
    """Write one sample of a batch to TensorBoard: a picture in 2D, an animation in 3D.

    Replaces `monai.visualize.plot_2d_or_3d_image`, and keeps its arguments and tags. Outliers and NaN do not blacken
    the picture, segmentations are drawn in class colours, and a ``MetaTensor`` volume is drawn upright and in true
    proportion.

    Args:
        frame_dim: for a volume with an affine, the anatomical plane: -3 sagittal, -2 coronal, -1 axial.
        max_frames: has no effect, as in MONAI with PyTorch's writer.

    Example:
        >>> from torch.utils.tensorboard import SummaryWriter
        >>> with SummaryWriter("runs/first") as writer:
        ...     plot_2d_or_3d_image([sample["image"]], step=1, writer=writer, frame_dim=-1, tag="image")
    """
    axis = frame_axis(frame_dim)
    values, affine, *_ = locate(data[index])
    if values.ndim < 2:
        return
    values = values.reshape(-1, *values.shape[-3:]) if values.ndim > 4 else values
    channels = with_channels(values)
    background = first_is_background(channels, None) if holds_classes(channels) else None
    for name, picture in plain_pictures(tag, values, affine, background, max_channels, axis):
        add_picture(writer, name, picture, step)
