"""Save scans, and never one over another."""

import contextvars
import functools
import os
import socket
from collections.abc import Hashable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import nibabel
import numpy as np
from monai import transforms as monai
from monai.data import MetaTensor, NibabelWriter
from monai.utils import ImageMetaKey

from monai_ext.io.images.writing import write_nifti
from monai_ext.registry import register
from monai_ext.transforms.deferred.deferring import recast
from monai_ext.transforms.deferred.volume import as_volume
from monai_ext.transforms.label_maps import check_float32_holds
from monai_ext.transforms.output_names import Claims

_under_key = contextvars.ContextVar("under_key", default="")


class _Nifti(nibabel.Nifti1Image):
    def to_filename(self, filename: Any, **options: Any) -> None:
        if str(filename).endswith(".nii.gz"):
            write_nifti(self, Path(filename))
        else:
            nibabel.save(nibabel.Nifti1Image(self.dataobj, None, self.header), filename)


class _NiftiWriter(NibabelWriter):
    @classmethod
    def create_backend_obj(cls, *args: Any, **kwargs: Any) -> Any:
        return recast(super().create_backend_obj(*args, **kwargs), _Nifti)


@register
class SaveImage(monai.SaveImage):
    """Write an image to a file that is named after its source. Two sources that would get one name are refused.

    >>> import os
    >>> _ = SaveImage("saved", separate_folder=False, print_log=False)(sample["image"])
    >>> os.listdir("saved")
    ['head_trans.nii.gz']
    """

    @functools.wraps(monai.SaveImage.__init__, assigned=())  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._claims = Claims()

    def __call__(self, img: Any, meta_data: dict | None = None, filename: Any = None) -> Any:
        file = ((img.meta if isinstance(img, MetaTensor) else meta_data) or {}).get(ImageMetaKey.FILENAME_OR_OBJ)
        source = (
            f"an array of process {os.getpid()} on {socket.gethostname()}"
            if file is None
            else os.path.realpath(str(file))
        )
        source += _under_key.get()
        layout, own = self.folder_layout, recast(self)
        own.folder_layout = SimpleNamespace(
            filename=lambda **parts: self._claims.take(
                layout.filename(**parts), source, getattr(layout, "output_dir", None)
            )
        )
        own.fname_formatter = lambda meta, _: self.fname_formatter(meta, self)
        own.writers = [_NiftiWriter if writer is NibabelWriter else writer for writer in self.writers]
        saved = super(SaveImage, own).__call__(img, meta_data, filename)
        vars(self).update(vars(own), folder_layout=layout, fname_formatter=self.fname_formatter, writers=self.writers)
        return saved


@register
class SaveImaged(monai.SaveImaged):
    """Write images to files that are named after their sources. Two that would get one name are refused.

    >>> import os
    >>> _ = SaveImaged("label", output_dir="saved", separate_folder=False, print_log=False)(sample)
    >>> os.listdir("saved")
    ['mask_trans.nii.gz']
    """

    @functools.wraps(monai.SaveImaged.__init__, assigned=())  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.saver = saver = recast(self.saver, SaveImage)
        saver._claims = Claims()

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """A prediction has the file name of its image, so the key counts as part of the source."""
        sample = dict(data)
        for key, meta_key, postfix in self.key_iterator(sample, self.meta_keys, self.meta_key_postfix):
            if self.saver.init_kwargs["output_dtype"] is np.float32 and (volume := as_volume(sample[key])):
                check_float32_holds("SaveImaged", key, volume, "pass output_dtype=None")
            token = _under_key.set(f" under {key!r}")
            try:
                self.saver(sample[key], sample.get(f"{key}_{postfix}" if meta_key is None else meta_key))
            finally:
                _under_key.reset(token)
        return sample
