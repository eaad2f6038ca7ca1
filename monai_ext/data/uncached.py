"""Datasets that run all their steps on every read."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import monai.data
import monai.transforms
import numpy as np
from monai.config import DtypeLike

from monai_ext._monai.datasets import DatasetHooks
from monai_ext.data.mask_transform import MaskTransform
from monai_ext.transforms import Compose, LoadImage
from monai_ext.transforms.deferred.deferring import call_unfinished, defers, recast
from monai_ext.transforms.deferred.randomness import Drawing, drawing
from monai_ext.transforms.deferred.volume import finished


class ForBatch(int):
    """An index from our loader, whose collation finishes a sample by writing it into the batch."""


class Dataset(DatasetHooks):
    """Run ``transform`` on an item of ``data`` at each read.

    >>> from monai_ext.transforms import LoadImaged
    >>> Dataset([{"image": "head.nii.gz"}], LoadImaged("image", ensure_channel_first=True))[0]["image"].ndim
    4
    """

    def __init__(self, data: Sequence, transform: Sequence[Callable] | Callable | None = None) -> None:
        is_composed = isinstance(transform, monai.transforms.Compose)
        super().__init__(data, transform if is_composed else Compose(transform))

    def _read(self, index: int) -> Any:
        if type(index) is ForBatch:  # The batch's other samples are read first, perhaps into the same buffer.
            return finished(self._unfinished(int(index)), only_borrowed=True)
        return finished(self._unfinished(index))

    def _unfinished(self, index: int) -> Any:
        return call_unfinished(self.transform, self.data[index])


class ImageDataset(monai.data.ImageDataset, Drawing):
    """Load each of ``image_files``, with its mask or label, and run array transforms on them.

    >>> from monai_ext.transforms import EnsureChannelFirst
    >>> image, label = ImageDataset(["head.nii.gz"], labels=[1], transform=EnsureChannelFirst())[0]
    >>> image.ndim, label
    (4, 1)
    """

    def __init__(  # type: ignore[no-untyped-def]
        self,
        image_files: Sequence[str],
        seg_files: Sequence[str] | None = None,
        labels: Sequence[float] | None = None,
        transform: Callable | None = None,
        seg_transform: Callable | None = None,
        label_transform: Callable | None = None,
        image_only: bool = True,
        transform_with_metadata: bool = False,
        dtype: DtypeLike = np.float32,
        reader: monai.data.ImageReader | str | None = None,
        *args,
        **kwargs,
    ) -> None:
        transforms = (transform, seg_transform, label_transform)
        settings: Any = (image_only, transform_with_metadata, dtype, reader)
        super().__init__(image_files, seg_files, labels, *transforms, *settings, *args, **kwargs)
        self.loader: Any = LoadImage(reader, image_only, dtype, *args, **kwargs)

    def __getitem__(self, index: int) -> Any:
        own = _after_draw(self)
        if all(step is None or defers(step) for step in (self.transform, self.seg_transform, self.loader)):
            own.loader = functools.partial(call_unfinished, self.loader)
        if self.seg_transform is not None:
            own.seg_transform = MaskTransform(self.seg_transform, self.transform)
        with _seed_lock(self, own.seg_transform):
            return finished(super(ImageDataset, own).__getitem__(index))


class ArrayDataset(monai.data.ArrayDataset, Drawing):
    """Run a chain of array transforms on each image, and another on its mask. Their random crops and motions agree.

    >>> from monai_ext.transforms import Compose, RandGaussianNoise, RandSpatialCrop
    >>> for_image = Compose([RandGaussianNoise(), RandSpatialCrop(16)])
    >>> image, mask = ArrayDataset([sample["image"]], for_image, [sample["label"]], RandSpatialCrop(16))[0]
    >>> image.affine.equal(mask.affine)
    True
    """

    def __getitem__(self, index: int) -> Any:
        if not isinstance(self.dataset, monai.data.ZipDataset):
            drawing(self)
            return super().__getitem__(index)
        own, (images, masks, *labels) = _after_draw(self), self.dataset.data
        own.dataset, masks = recast(self.dataset), recast(masks)
        own.dataset.data = [images, masks, *labels]
        if masks.transform is not None:
            masks.transform = MaskTransform(masks.transform, images.transform)
        with _seed_lock(self, masks.transform):
            return super(ArrayDataset, own).__getitem__(index)


def _after_draw(dataset: Any) -> Any:
    """Draw the seed for one read, and return a copy of the dataset that keeps that seed."""
    with drawing(dataset):
        dataset.randomize()
        own = recast(dataset)
    own.randomize = lambda: None
    return own


def _seed_lock(dataset: Any, mask_transform: Any) -> Any:
    """A lock for paired steps, or another thread could seed them again between an image and its mask."""
    return drawing(dataset) if mask_transform is not None and mask_transform.pairs else contextlib.nullcontext()
