"""Load scans from their paths."""

import functools
import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.data import ImageReader, ITKReader, MetaTensor, NibabelReader, PILReader, get_track_meta
from monai.data.utils import is_no_channel
from monai.transforms.io.array import switch_endianness
from monai.utils import ImageMetaKey, MetaKeys, ensure_tuple

from monai_ext._monai.transforms import loader_of, set_loader
from monai_ext.io.images.monai_readers import CheckedNiftiReader, CheckedVolumeReader, DecodingSliceReader
from monai_ext.transforms._mixins.subclassing import extended
from monai_ext.transforms.deferred.deferring import Deferring, defers, recast
from monai_ext.transforms.deferred.volume import Volume, finished
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.ensure import EnsureChannelFirst
from monai_ext.transforms.label_maps import FLOAT32_EXACT, check_float32_holds, named_as_label

_NIFTI_OPTIONS = {"channel_dim", "as_closest_canonical", "squeeze_non_spatial_dims"}
_VOLUME_OPTIONS = {"series_name"}
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp")
_NARROW_TYPES = (np.uint8, np.int8, np.uint16, np.int16)  # float32 holds each of their values.


def _use_our_readers(loader: Any, given: dict[str, Any]) -> None:
    """Unless the caller has chosen or set up one of MONAI's."""
    if isinstance(loader, monai.LoadImaged):
        set_loader(loader, loader := recast(loader_of(loader), LoadImage))
    if given.get("reader") is None and "args" not in given:
        loader._add_our_readers(given["kwargs"])


def _wrapped_by_monai(ndim: int, meta: dict, *pruning: Any) -> Volume:
    return Volume(MetaTensor.ensure_torch_and_prune_meta(torch.empty((1,) * ndim), meta, *pruning))


@functools.cache
def _attributes(ndim: int, affine_rows: int, has_no_channel: bool) -> Any:
    """Those of a MetaTensor that was just loaded. To make one takes longer than to decode a small picture."""
    meta = {MetaKeys.AFFINE: np.eye(affine_rows), MetaKeys.ORIGINAL_CHANNEL_DIM: np.nan if has_no_channel else -1}
    return _wrapped_by_monai(ndim, meta).parts()[0]


class LoadImage(Deferring, monai.LoadImage):
    """Load one scan. It reads as `LoadImaged` does, and takes the same arguments but for those about keys.

    >>> LoadImage(ensure_channel_first=True)("head.nii.gz").ndim
    4
    """

    __init__ = extended(monai.LoadImage.__init__, _use_our_readers)

    def _add_our_readers(self, options: Mapping[str, Any]) -> None:
        readers = self.readers
        ours: list[ImageReader] = []
        if options.keys() <= _VOLUME_OPTIONS:
            has_itk = any(isinstance(known, ITKReader) for known in readers)  # MONAI then prefers it to pydicom.
            ours += [] if has_itk else [DecodingSliceReader()]
            ours.append(CheckedVolumeReader(**options, like_pydicom=not has_itk))
        if options.keys() <= _NIFTI_OPTIONS | _VOLUME_OPTIONS:
            for_nifti = {name: options[name] for name in options.keys() & _NIFTI_OPTIONS}
            ours.append(CheckedNiftiReader(as_float32=self.dtype is np.float32, **for_nifti))
        # Readers are tried from the last. NibabelReader ends MONAI's own; those after it are the user's choice.
        place = next((i + 1 for i, known in enumerate(readers) if isinstance(known, NibabelReader)), len(readers))
        readers[place:place] = ours

    def _defer(self, filename: Any, reader: ImageReader | None = None) -> Any:
        """The voxels of NIfTI, PNG and JPEG stay in the file's order and type, which the steps that follow can read."""
        last, names = self.readers[-1], ensure_tuple(filename)
        is_plain = self.dtype is np.float32 and get_track_meta() and reader is None and names
        if is_plain and isinstance(last, CheckedNiftiReader) and all(isinstance(n, str | os.PathLike) for n in names):
            names = tuple(os.path.expanduser(Path(name)) if self.expanduser else str(name) for name in names)
            if all(name.lower().endswith(_PICTURES) for name in names):
                pictures = next(known for known in self.readers if isinstance(known, PILReader))
                return self._as_stored(*pictures.get_data(pictures.read(names)), names[0])
            if last.verify_suffix(names):
                return self._as_stored(*last.as_stored(names), names[0])
        return self._by_monai(filename, reader)

    def _as_stored(self, array: np.ndarray, meta: dict, name: str) -> Any:
        meta = switch_endianness(meta) | {ImageMetaKey.FILENAME_OR_OBJ: name}
        array = array if array.dtype in _NARROW_TYPES else array.astype(np.float32, copy=False)
        voxels = Voxels(array, torch.float32)
        if self.simple_keys or self.pattern is not None:
            volume = _wrapped_by_monai(array.ndim, meta, self.simple_keys, self.pattern, self.sep).but(voxels)
        else:
            meta[MetaKeys.AFFINE] = affine = torch.as_tensor(meta.get(MetaKeys.AFFINE, np.eye(4)), dtype=torch.float64)
            attributes = _attributes(array.ndim, len(affine), is_no_channel(meta[MetaKeys.ORIGINAL_CHANNEL_DIM]))
            volume = Volume.assembled(voxels, attributes, meta, [])
        image = EnsureChannelFirst()._defer(volume, meta) if self.ensure_channel_first else volume
        return image if self.image_only else (image, image.meta)

    def _call(self, filename: Any, reader: ImageReader | None = None) -> Any:
        loaded = finished(self._defer(filename, reader))
        return loaded if self.image_only or not isinstance(loaded[0], MetaTensor) else (loaded[0], loaded[0].meta)


class LoadImaged(Deferring, monai.LoadImaged):
    """Load NIfTI, DICOM, NRRD, MetaImage, MGH and Analyze with their true geometry, or refuse them with the cause.

    Other formats, a ``reader`` that you name, and reader options that we lack go to MONAI's readers, unchecked.

    Args:
        keys: the entries that hold a path, or a list of paths to stack as channels.
        reader: one of MONAI's readers, as a name, class or instance, to use in place of ours.
        dtype: the type of the result, or None for the type that is stored.
        meta_keys: for each key, where its metadata go if ``image_only`` is off.
        meta_key_postfix: without ``meta_keys``, they go under the key, an underscore and this.
        overwriting: let the metadata replace an entry that is already there.
        image_only: keep the metadata on the ``MetaTensor`` alone, with no entry of their own.
        ensure_channel_first: move the channels to the first axis, or add one there.
        simple_keys: drop the metadata that the affine repeats, such as ``pixdim`` and ``srow_x``.
        prune_meta_pattern: a regular expression for metadata keys to drop.
        prune_meta_sep: what separates the levels of a nested key in that pattern.
        allow_missing_keys: pass over keys that a sample lacks.
        expanduser: read a leading ``~`` as the home folder.
        *args: for MONAI's readers.
        **kwargs: for the readers. Ours take ``channel_dim``, ``as_closest_canonical`` and ``squeeze_non_spatial_dims``
            for NIfTI, and ``series_name``, the UID of one of a folder's DICOM series.

    Raises:
        InputError: on a call, if a scan is damaged or too large, or its slices form no even grid.

    Example:
        >>> load = LoadImaged(["image", "label"], ensure_channel_first=True)
        >>> loaded = load({"image": "head.nii.gz", "label": "mask.nii.gz"})
        >>> loaded["image"].ndim, loaded["label"].unique().tolist()
        (4, [0.0, 1.0, 2.0])
    """

    __init__ = extended(monai.LoadImaged.__init__, _use_our_readers)

    def _defer(self, data: Mapping[Hashable, Any], reader: ImageReader | None = None) -> Any:
        loader = loader_of(self)
        if defers(loader):
            unfinished = recast(self, monai.LoadImaged)  # MONAI's code deals with the keys.
            set_loader(unfinished, _Unfinished(loader))
            sample = unfinished(data, reader)
        else:
            sample = self._by_monai(data, reader)
        for key in self.key_iterator(data):
            if named_as_label(key) and loader.dtype is np.float32 and _may_be_rounded(sample[key]):
                stored = Volume(_as_in_file(loader, data[key], reader))
                check_float32_holds("LoadImaged", key, stored, "pass dtype=None for this key")
        return sample


class _Unfinished:
    """A loader whose calls give volumes."""

    def __init__(self, loader: LoadImage) -> None:
        self.loader, self.image_only = loader, loader.image_only

    def __call__(self, filename: Any, reader: ImageReader | None) -> Any:
        return self.loader._defer(filename, reader)


def _may_be_rounded(loaded: Any) -> bool:
    source = (loaded if isinstance(loaded, Volume) else Volume(loaded)).voxels.source
    return source.dtype == np.float32 and source.size > 0 and source.max() >= FLOAT32_EXACT


def _as_in_file(loader: Any, path: Any, reader: ImageReader | None) -> Any:
    exact = recast(loader)
    exact.dtype, exact.image_only = None, True
    exact.readers = [
        CheckedNiftiReader(as_float32=False) if isinstance(r, CheckedNiftiReader) else r for r in loader.readers
    ]
    return exact(path, reader)
