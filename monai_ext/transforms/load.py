"""Load scans from the paths in a sample."""

from __future__ import annotations

import numpy as np
from monai import transforms as monai
from monai.config import DtypeLike, KeysCollection
from monai.data import ImageReader, ITKReader, NibabelReader

from monai_ext.io.monai_readers import CheckedNiftiReader, CheckedVolumeReader
from monai_ext.registry import register

_NIFTI_OPTIONS = {"channel_dim", "as_closest_canonical", "squeeze_non_spatial_dims"}
_VOLUME_OPTIONS = {"series_name"}


@register
class LoadImaged(monai.LoadImaged):
    """Load NIfTI, DICOM volumes, NRRD and MetaImage with their true geometry, or refuse them with the cause.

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

    def __init__(  # type: ignore[no-untyped-def]
        self,
        keys: KeysCollection,
        reader: type[ImageReader] | str | None = None,
        dtype: DtypeLike = np.float32,
        meta_keys: KeysCollection | None = None,
        meta_key_postfix: str = "meta_dict",
        overwriting: bool = False,
        image_only: bool = True,
        ensure_channel_first: bool = False,
        simple_keys: bool = False,
        prune_meta_pattern: str | None = None,
        prune_meta_sep: str = ".",
        allow_missing_keys: bool = False,
        expanduser: bool = True,
        *args,
        **kwargs,
    ) -> None:
        super().__init__(
            keys,
            reader,
            dtype,
            meta_keys,
            meta_key_postfix,
            overwriting,
            image_only,
            ensure_channel_first,
            simple_keys,
            prune_meta_pattern,
            prune_meta_sep,
            allow_missing_keys,
            expanduser,
            *args,
            **kwargs,
        )
        if reader is not None or args:
            return
        readers = self._loader.readers
        ours: list[ImageReader] = []
        if kwargs.keys() <= _VOLUME_OPTIONS:
            has_itk = any(isinstance(known, ITKReader) for known in readers)  # MONAI then prefers it to pydicom.
            ours.append(CheckedVolumeReader(**kwargs, like_pydicom=not has_itk))
        if kwargs.keys() <= _NIFTI_OPTIONS | _VOLUME_OPTIONS:
            options = {name: kwargs[name] for name in kwargs.keys() & _NIFTI_OPTIONS}
            ours.append(CheckedNiftiReader(as_float32=dtype is np.float32, **options))
        # Readers are tried from the last. NibabelReader ends MONAI's own; those after it are the user's choice.
        place = next((i + 1 for i, known in enumerate(readers) if isinstance(known, NibabelReader)), len(readers))
        readers[place:place] = ours
