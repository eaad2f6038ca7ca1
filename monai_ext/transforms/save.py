"""Save scans, and never one over another."""

import contextvars
import functools
import hashlib
import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Hashable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import nibabel
from monai import transforms as monai
from monai.data import MetaTensor, NibabelWriter
from monai.utils import ImageMetaKey

from monai_ext.errors import InputError
from monai_ext.io.images.writing import write_nifti
from monai_ext.registry import register
from monai_ext.transforms.deferred.deferring import recast

_under_key = contextvars.ContextVar("under_key", default="")


class _Claims:
    """Which input each output name was given to. It lies in a temporary folder, so a loader's workers share it."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.gettempdir(), f"monai_ext-{secrets.token_hex(8)}")
        weakref.finalize(self, _remove, self._folder, os.getpid())

    def take(self, output: Any, source: str) -> Any:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        (claims := self._folder / _digest(os.path.realpath(output))).mkdir(exist_ok=True)
        (own := claims / _digest(source)).write_bytes(os.fsencode(source))
        if other := next((claim for claim in claims.iterdir() if claim != own), None):
            own.unlink()
            raise InputError(
                f"SaveImage would write both {os.fsdecode(other.read_bytes())} and {source} to {output}; pass "
                "data_root_dir to keep the inputs' folders, or give each key a step with its own output_postfix"
            )
        return output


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


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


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
        self._claims = _Claims()

    def __call__(self, img: Any, meta_data: dict | None = None, filename: Any = None) -> Any:
        file = ((img.meta if isinstance(img, MetaTensor) else meta_data) or {}).get(ImageMetaKey.FILENAME_OR_OBJ)
        source = f"an array of process {os.getpid()}" if file is None else os.path.realpath(str(file))
        source += _under_key.get()
        layout, own = self.folder_layout, recast(self)
        own.folder_layout = SimpleNamespace(
            filename=lambda **parts: self._claims.take(layout.filename(**parts), source)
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
        saver._claims = _Claims()

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """A prediction has the file name of its image, so the key counts as part of the source."""
        sample = dict(data)
        for key, meta_key, postfix in self.key_iterator(sample, self.meta_keys, self.meta_key_postfix):
            token = _under_key.set(f" under {key!r}")
            try:
                self.saver(sample[key], sample.get(f"{key}_{postfix}" if meta_key is None else meta_key))
            finally:
                _under_key.reset(token)
        return sample
