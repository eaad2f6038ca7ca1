"""From a sample to the tensor that the network sees, in the same way for training and prediction."""

import torch
from monai.data import MetaTensor

from monai_ext.cohort.loading import ScanError, load_sample
from monai_ext.cohort.regions_of_interest import ROI, bounds_of
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.images.nifti import FORM_CODES
from monai_ext.models.config import ModelConfig
from monai_ext.models.field_of_view import cut_out
from monai_ext.models.pipeline import Pipeline


class Preprocessing(Pipeline):
    def __init__(self, config: ModelConfig, *, trust: bool, stored: bool = False) -> None:
        super().__init__("preprocessing", config.preprocessing or [], trust=trust, stored=stored)
        self._config = config

    def read(self, sample: Sample) -> MetaTensor:
        """Load a scan, which may hold NaN only if a step replaces that."""
        return read_input(sample, self._config, allow_nan=self.fills_nan)

    def in_view(self, scan: MetaTensor, name: str) -> MetaTensor:
        """The part of a scan that the steps get."""
        try:
            return cut_out(scan, self._config.field_of_view) if self._config.field_of_view else scan
        except InputError as error:
            raise ScanError(f"{name}: {error}") from error

    def ready(self, scan: MetaTensor, name: str, keep_history: bool = False) -> MetaTensor:
        """Transform a scan to one finite float32 image, whose ``tracked`` says whether its affine came through."""
        image, *others = self(self.in_view(scan, name), name)
        if others:
            raise InputError("preprocessing turns a scan into several images; it must give one")
        # A copy, because a crop may be a view that keeps the whole scan in memory.
        voxels = image.as_tensor().to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        if not voxels.numel() or not voxels.isfinite().all():
            raise ScanError(f"{name}: preprocessing leaves it empty or not finite; is the scan blank?")
        meta = {"filename_or_obj": name, "tracked": "original_affine" in image.meta}
        meta |= {
            code: scan.meta[code] for code in FORM_CODES if code in scan.meta
        }  # Pictures name sides only if they are set.
        history = image.applied_operations if keep_history else None
        return MetaTensor(voxels, affine=image.affine, meta=meta, applied_operations=history)


def read_input(sample: Sample, config: ModelConfig, *, allow_nan: bool = False) -> MetaTensor:
    """The whole scan, with the place of any region of interest in its metadata."""
    if config.roi_column and not sample.roi:
        raise ScanError(f"{sample.name}: its row names no mask for the region of interest")
    scan = load_sample(sample, allow_nan=allow_nan, suv=config.suv)
    if sample.roi:
        scan.meta[ROI] = bounds_of(sample.roi, scan, sample.name)
    return scan
