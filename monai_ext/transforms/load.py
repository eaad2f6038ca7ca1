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

    Other formats, a ``reader`` that you name, and reader options that we lack go to MONAI's readers.

    >>> LoadImaged(["image", "label"], ensure_channel_first=True)  # doctest: +SKIP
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
