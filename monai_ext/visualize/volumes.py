"""Log one case to the Volumes tab from any loop."""

import copy
import threading
import warnings
from collections.abc import Sequence
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.visualize.inputs.classes import ClassNames
from monai_ext.visualize.overlay import Overlay
from monai_ext.visualize.record.case import DEFAULT_BYTES, checked_budget, volume_record
from monai_ext.visualize.record.format import as_summary
from monai_ext.visualize.record.tags import free_tag

_one_at_a_time = threading.Lock()
_last_job: list[Future[None]] = []


def add_record(writer: Any, tag: str, record: bytes, step: int) -> None:
    writer._get_file_writer().add_summary(as_summary(tag, record), step)


@hide_from_bundles
def add_volume(
    writer: Any,
    tag: str,
    image: Any,
    step: int,
    *,
    label: Any = None,
    prediction: Any = None,
    heatmap: Any = None,
    affine: Any = None,
    name: str = "",
    class_names: ClassNames = None,
    window: str | Sequence[float] | None = None,
    convention: str = "radiological",
    channels: Sequence[int] | None = None,
    background: bool | None = None,
    max_bytes: int = DEFAULT_BYTES,
    wait: bool = True,
) -> Future[None]:
    """Log one 3D case, with no batch axis, to TensorBoard's Volumes tab.

    Args:
        writer: a ``SummaryWriter``.
        tag: one that no scalar or picture of the run has.
        image: of shape (I, J, K) or (C, I, J, K), in any form that `Overlay` takes. (1, H, W) is a 2D image.
        step: its place on the tab's slider.
        label: a label map, or a mask for each class. Masks may overlap.
        prediction: a label map, masks, probabilities or logits.
        heatmap: one channel, which is stretched over the image if it is coarser.
        affine: takes the image's (i, j, k, 1) to RAS millimetres. By default the image's own.
        name: the case's name, which the tab shows.
        class_names: by class number, so a list starts with the background. Or one for each channel.
        window: the one that the tab starts with: (black, white), or one of `Overlay`'s presets for CT.
        convention: ``radiological`` has the patient's right on the left, ``neurological`` on the right.
        channels: which of the image's to log. By default the first four.
        background: whether channel 0 of masks or scores is the background. By default the values tell.
        max_bytes: the record's budget, which the image and heat map are made to fit. Label maps stay exact.
        wait: with False, return once the case is checked and copied, and leave the rest to another thread.

    Returns:
        A future that is done once the record is written. Wait for it before closing the writer.

    Example:
        >>> from torch.utils.tensorboard import SummaryWriter
        >>> with SummaryWriter("runs/first") as writer:
        ...     written = add_volume(writer, "val/case", sample["image"], 1, label=sample["label"], name="head")
    """
    max_bytes, step = checked_budget(max_bytes), int(step)
    is_slice = len(shape := np.shape(image)) == 3 and shape[0] == 1 and not isinstance(image, SpatialImage)
    overlay = Overlay(
        image,
        label,
        prediction,
        affine=affine,
        heatmap=heatmap,
        title=name,
        class_names=class_names,
        window=window,
        convention=convention,
        channels=channels,
        background=background,
        spatial_dims=2 if is_slice else 3,
    )
    pool = ThreadPoolExecutor(1, "monai_ext-volume")
    with _one_at_a_time:
        futures.wait(_last_job)  # Keeps the steps in order, and no more than one copy waiting.
        write, case = (_write, overlay) if wait else (_write_or_warn, copy.deepcopy(overlay))
        job = pool.submit(write, writer, tag, case, step, max_bytes)
        _last_job[:] = [job]
    pool.shutdown(wait=False)
    if wait:
        job.result()
    return job


def _write(writer: Any, tag: str, overlay: Overlay, step: int, max_bytes: int) -> None:
    add_record(writer, free_tag(writer, tag), volume_record(overlay, max_bytes), step)
    writer.flush()


def _write_or_warn(writer: Any, tag: str, overlay: Overlay, step: int, max_bytes: int) -> None:
    try:
        _write(writer, tag, overlay, step, max_bytes)
    except Exception as error:  # The caller may never look at the future.
        warnings.warn(f"cannot log the volume {tag!r} ({type(error).__name__}: {error})", stacklevel=1)
        raise
