"""Scoring each scan's mask. The masks come from a model, or from another tool's folder."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monai_ext.cohort.loading import ScanError, costing_one_scan, load_sample, without_name
from monai_ext.cohort.samples import Sample
from monai_ext.io.images.writing import nifti_bytes
from monai_ext.kernels.regions import Region, surface_distances
from monai_ext.metrics.overlap import dice_of
from monai_ext.metrics.surfaces import hausdorff_of, share_within
from monai_ext.models.training_fingerprints import fingerprint_of
from monai_ext.segmentation.grids import ScanGrid
from monai_ext.segmentation.masks import Classes, read_mask
from monai_ext.segmentation.predictor import MaskPredictor, Prepared, mask_cells
from monai_ext.tasks.predictor import Predictor, Result
from monai_ext.tasks.task import Task

MEASURES = ("dice", "hd95", "surface_dice")


class _Case(NamedTuple):
    sample: Sample
    grid: ScanGrid
    truth: Classes
    fingerprint: str
    prepared: Prepared | None = None
    error: str = ""
    """Why the model cannot take the scan."""


class _Prediction(NamedTuple):
    regions: Iterable[Region | None]
    mask: str = ""
    labels: np.ndarray | None = None
    """A model's, which are to be written."""
    doubts: tuple[str, ...] = ()
    error: str = ""


class MaskScorer(Predictor[_Case, _Prediction]):
    """``classes`` has a name for each label value. With no ``segmenting``, a sample's second mask is the prediction."""

    verbs = ("Scoring", "Scored")

    def __init__(self, task: Task, classes: Mapping[int, str], segmenting: MaskPredictor | None) -> None:
        super().__init__(task, segmenting.pool if segmenting else None)
        self.classes, self._tolerance, self._segmenting = classes, float(task.options.tolerance), segmenting
        self.settings = {
            "model": "masks",
            **self.settings,
            "tolerance": self._tolerance,
            "classes": ascii(dict(classes)),
        }
        self.columns = [
            "mask",
            *(f"{measure}_{name}" for measure in MEASURES for value, name in classes.items() if value),
        ]

    def start(self, trials: Iterable[_Case], count: int, threads: int) -> int | None:
        prepared = (trial.prepared for trial in trials if trial.prepared)
        return self._segmenting.start(prepared, count, threads) if self._segmenting else None

    def prepare(self, sample: Sample) -> _Case:
        model = self._segmenting.pool.model if self._segmenting else None
        scan = model.preprocessing.read(sample) if model else load_sample(sample, allow_nan=True)
        grid = ScanGrid.of(scan, sample)
        truth = read_mask(sample.masks[0], grid, sample.name, self.classes).checked(sample.name)
        case = _Case(sample, grid, truth, fingerprint_of(scan))
        if not self._segmenting:
            return case
        try:
            with costing_one_scan(sample.name):
                return case._replace(prepared=self._segmenting.preprocess(sample, scan, grid))
        except ScanError as error:
            return case._replace(error=without_name(error, sample.name))

    def run(self, prepared: _Case) -> _Prediction:
        """A prediction that is missing or of no use counts as empty, or losing a bad one would raise the scores."""
        name = prepared.sample.name
        try:
            with costing_one_scan(name):
                return self._prediction(prepared)
        except ScanError as error:
            return _Prediction([None] * (len(self.classes) - 1), error=without_name(error, name))

    def finish(self, prepared: _Case, output: _Prediction) -> tuple[Result, Sequence[bytes]]:
        pairs = zip(output.regions, prepared.truth, strict=True)
        scores = [
            (*self._scores(predicted, true, prepared.grid), bool(true), bool(predicted)) for predicted, true in pairs
        ]
        values: dict[str, Any] = dict(zip([*MEASURES, "labelled", "predicted"], zip(*scores, strict=True), strict=True))
        values |= {"mask": output.mask, "diagonal": prepared.grid.diagonal, "fingerprint": prepared.fingerprint}
        contents = [] if output.labels is None else [nifti_bytes(prepared.grid.image_of(output.labels))]
        return Result(values, output.doubts, output.error), contents

    def files_of(self, sample: Sample, key: str) -> Sequence[Path]:
        return self._segmenting.files_of(sample, key) if self._segmenting else ()

    def cells(self, values: Mapping[str, Any]) -> list[object]:
        return mask_cells(values["mask"], (number for name in MEASURES for number in values[name]))

    def _prediction(self, case: _Case) -> _Prediction:
        sample = case.sample
        if self._segmenting and case.prepared:
            labels, path = self._segmenting.run(case.prepared), self._segmenting.paths[sample]
            return _Prediction(
                Classes(labels, self.classes), f"{path.parent.name}/{path.name}", labels, case.prepared.doubts
            )
        if len(sample.masks) < 2:
            raise ScanError(f"{sample.name}: {case.error or 'the folder has no mask of its name'}")
        regions, strays = read_mask(sample.masks[1], case.grid, sample.name, self.classes)
        return _Prediction(regions, str(sample.masks[1]), doubts=(f"{strays}; it counts as background",) * bool(strays))

    def _scores(self, predicted: Region | None, true: Region | None, grid: ScanGrid) -> list[float | None]:
        if not (predicted and true):
            return [0.0, grid.diagonal, 0.0] if predicted or true else [None] * len(MEASURES)
        distances = surface_distances(predicted, true, grid.affine[:3, :3])
        return [dice_of(predicted, true), hausdorff_of(distances, 95), share_within(distances, self._tolerance)]
