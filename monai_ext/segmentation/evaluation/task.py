"""Scoring each scan's mask, as a task for a job. The masks come from a model, or from another tool's folder."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monai_ext.cohort.loading import ScanError, load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.jobs.task import Result
from monai_ext.kernels.regions import Region, StrayValue, surface_distances
from monai_ext.metrics.overlap import dice_of
from monai_ext.metrics.surfaces import hausdorff_of, share_within
from monai_ext.segmentation.grids import Classes, ScanGrid, read_mask
from monai_ext.segmentation.task import Columns, Prepared, Segmenting

MEASURES = ("dice", "hd95", "surface_dice")


class _Case(NamedTuple):
    sample: Sample
    grid: ScanGrid
    truth: Classes
    prepared: Prepared | None


class Scoring:
    """``classes`` has a name for each label value. With no ``segmenting``, a sample's second mask is the prediction."""

    title = "Scoring"

    def __init__(self, classes: Mapping[int, str], tolerance: float, segmenting: Segmenting | None) -> None:
        self.classes, self._tolerance, self._segmenting = classes, tolerance, segmenting
        source = segmenting.settings if segmenting else {"model": "masks"}
        self.settings: Mapping[str, Any] = {**source, "tolerance": tolerance, "classes": ascii(dict(classes))}
        titles = [f"{measure}_{name}" for measure in MEASURES for value, name in classes.items() if value]
        self.columns = Columns(titles, lambda values: [number for name in MEASURES for number in values[name]])

    def start(self, trials: Iterable[_Case], count: int, threads: int) -> int | None:
        prepared = (trial.prepared for trial in trials if trial.prepared)
        return self._segmenting.start(prepared, count, threads) if self._segmenting else None

    def prepare(self, sample: Sample) -> _Case:
        if not self._segmenting and len(sample.masks) < 2:
            raise ScanError(f"{sample.name}: the folder has no mask of its name")
        scan = self._segmenting.read(sample) if self._segmenting else load_sample(sample, allow_nan=True)
        grid = ScanGrid.of(scan, sample)
        truth = self._read(sample.masks[0], grid, sample.name)
        return _Case(sample, grid, truth, self._segmenting.preprocess(sample, scan, grid) if self._segmenting else None)

    def run(self, prepared: _Case) -> np.ndarray | None:
        return self._segmenting.run(prepared.prepared) if self._segmenting and prepared.prepared else None

    def write(self, prepared: _Case, output: np.ndarray | None, key: str) -> Result:
        sample, grid, truth, inner = prepared
        if self._segmenting and inner and output is not None:
            self._segmenting.files.write(sample, output, grid, key)
            path = self._segmenting.files.path_of(sample)
            mask, found = f"{path.parent.name}/{path.name}", Classes(output, self.classes)
        else:
            mask, found = str(sample.masks[1]), self._read(sample.masks[1], grid, sample.name)
        scores = [
            (*self._scores(predicted, true, grid), bool(true)) for predicted, true in zip(found, truth, strict=True)
        ]
        values = {name: [row[column] for row in scores] for column, name in enumerate([*MEASURES, "labelled"])}
        return Result({"mask": mask, **values}, inner.doubts if inner else ())

    def is_written(self, name: str, key: str) -> bool:
        return not self._segmenting or self._segmenting.is_written(name, key)

    def _read(self, path: Path, grid: ScanGrid, name: str) -> Classes:
        try:
            return Classes(read_mask(path, grid, name), self.classes)
        except StrayValue as error:
            count, last = len(self.classes), max(self.classes)
            known = f"0 to {last}" if count == last + 1 else ", ".join(map(str, self.classes))
            raise ScanError(f"{name}: {path} holds the value {error.args[0]:g}, and the classes are {known}") from None

    def _scores(self, predicted: Region | None, true: Region | None, grid: ScanGrid) -> list[float | None]:
        if not (predicted and true):
            return [0.0, math.inf, 0.0] if predicted or true else [None] * len(MEASURES)
        distances = surface_distances(predicted, true, grid.affine[:3, :3])
        return [dice_of(predicted, true), hausdorff_of(distances, 95), share_within(distances, self._tolerance)]
