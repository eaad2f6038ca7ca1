"""A mask as the bytes of a NIfTI, a 3D Slicer segmentation, a DICOM SEG or an RTSTRUCT."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from monai_ext.checks import one_of
from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.loading import ScanError
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.images.formats import DICOM, format_of
from monai_ext.io.images.writing import nifti_bytes
from monai_ext.io.structures.names import NOTICE, plain, storable
from monai_ext.io.structures.slicer import slicer_bytes
from monai_ext.io.structures.structure_set import Colour, Segment
from monai_ext.segmentation.masks import Classes
from monai_ext.visualize.render.palette import PALETTE, cielab, palette_indices

_SUFFIXES = {"nifti": ".nii.gz", "nrrd": ".seg.nrrd", "seg": ".seg.dcm", "rtstruct": ".rtstruct.dcm"}
_SHEARED = "its slices are tilted, so ITK-based programs may refuse its mask, which is on the same grid"


class MaskFormat:
    def __init__(self, name: str, labels: LabelSet, model: str) -> None:
        """``model`` is its digest."""
        self.name, self.suffix = name, _SUFFIXES[one_of("format", name, _SUFFIXES)]
        self._labels, self._algorithm = labels, f"monai_ext model {model[:12]}"
        firsts: dict[str, str] = {}
        for own in labels.names[1:] if name != "nifti" else ():
            if (first := firsts.setdefault(plain(storable(own)), own)) != own:
                raise InputError(f"the classes {first!r} and {own!r} would have one name in a file of --format {name}")

    def check_scans(self, paths: Mapping[Sample, Path]) -> None:
        """A missing scan is left to fail in its row."""
        for sample, path in paths.items() if self.suffix.endswith(".dcm") else ():
            source = sample.source
            if not isinstance(source, Path) or (os.path.isfile(source) and format_of(source) not in (DICOM, None)):
                raise InputError(
                    f"{path} must refer to a DICOM series, and {sample.name} is not one; "
                    "predict on the series itself, or pass --format nifti or nrrd"
                )

    def encoded(self, labels: np.ndarray, grid: ScanGrid, name: str) -> tuple[bytes, tuple[str, ...]]:
        """The file's content, and any doubts about its use."""
        sheared = (_SHEARED,) * (grid.is_sheared and grid.header is None)
        if self.name == "nifti":
            return nifti_bytes(grid.image_of(labels)), sheared
        if self.name == "nrrd":
            about = f"{NOTICE} ({self._algorithm})"
            return slicer_bytes(
                self._segments(labels), self._labels.values[1:], grid.shape, grid.affine, about
            ), sheared
        from monai_ext.io.images.dicom.reading import stack_of
        from monai_ext.io.structures.derived import Source
        from monai_ext.io.structures.rtstruct_writing import rtstruct_bytes
        from monai_ext.io.structures.seg_writing import seg_bytes

        try:
            source = Source(stack_of(grid.origins[0].path))
        except InputError as error:
            raise ScanError(f"{name}: {error}") from error
        content = (seg_bytes if self.name == "seg" else rtstruct_bytes)(self._segments(labels), source, self._algorithm)
        unlinked = f"it has no {' or '.join(source.lacking)}, so other programs may not link its mask to it"
        return content, (unlinked,) * bool(source.lacking) + sheared * (self.name == "seg")

    def _segments(self, labels: np.ndarray) -> Iterator[Segment]:
        """In the colours of our pictures."""
        rgb = PALETTE[palette_indices(np.array(self._labels.values[1:]))]
        colours = map(Colour, rgb.tolist(), cielab(rgb).tolist())
        for name, colour, region in zip(self._labels.names[1:], colours, Classes(labels, self._labels), strict=True):
            yield Segment(name, colour, region)
