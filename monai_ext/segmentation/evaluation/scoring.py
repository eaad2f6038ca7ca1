"""Scoring each scan's mask. The masks come from a model, or from another tool's folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.loading import ScanError, costing_one_scan, load_sample, without_name
from monai_ext.cohort.samples import Sample
from monai_ext.kernels.regions import Region, surface_distances
from monai_ext.metrics.overlap import dice_of
from monai_ext.metrics.surfaces import hausdorff_of, share_within
from monai_ext.models.training_fingerprints import fingerprint_of
from monai_ext.segmentation.evaluation.partial_surfaces import distances_between, labelled_surface
from monai_ext.segmentation.masks import Classes, read_label_map, read_mask
from monai_ext.segmentation.predictor import MaskPredictor, Prepared, mask_cells
from monai_ext.tasks.predictor import Predictor, Result
from monai_ext.tasks.task import Task

MEASURES = ("dice", "hd95", "surface_dice")


class _Case(NamedTuple):
    sample: Sample
    grid: ScanGrid
    truth: np.ndarray
    fingerprint: str
    doubts: tuple[str, ...]
    prepared: Prepared | None = None
    error: str = ""
    """Why the model cannot take the scan."""


class _Prediction(NamedTuple):
    labels: np.ndarray
    mask: str = ""
    doubts: tuple[str, ...] = ()
    error: str = ""
    agreement: float | None = None


class MaskScorer(Predictor[_Case, _Prediction]):
    """With no ``segmenting``, a sample's second mask is the prediction."""

    verbs = ("Scoring", "Scored")

    def __init__(self, task: Task, labels: LabelSet, segmenting: MaskPredictor | None) -> None:
        super().__init__(task, segmenting.pool if segmenting else None)
        self.labels, self._tolerance, self._segmenting = labels, float(task.options.tolerance), segmenting
        self.settings = {
            "model": "masks",
            **(segmenting or self).settings,
            "tolerance": self._tolerance,
            "classes": ascii(labels if labels.regions or labels.ignore else labels.by_value),
        }
        if labels.structures or labels.optional:
            self.settings["the structures"] = ascii([labels.structures, labels.optional])
        self.has_agreement = bool(segmenting and segmenting.has_agreement)
        self.columns = ["mask", *score_columns(labels), *["agreement"] * self.has_agreement]

    def start(self, trials: Iterable[_Case], count: int, threads: int) -> int | None:
        prepared = (trial.prepared for trial in trials if trial.prepared)
        return self._segmenting.start(prepared, count, threads) if self._segmenting else None

    def prepare(self, sample: Sample) -> _Case:
        model = self._segmenting.pool.model if self._segmenting else None
        scan = model.preprocessing.read(sample) if model else load_sample(sample, allow_nan=True)
        grid = ScanGrid.of(scan, sample)
        truth = read_label_map(sample.masks[0], grid, sample.name, self.labels)
        case = _Case(sample, grid, truth.labels, fingerprint_of(scan), truth.doubts)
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
            return _Prediction(np.zeros_like(prepared.truth), error=without_name(error, name))

    def finish(self, prepared: _Case, output: _Prediction) -> tuple[Result, Sequence[bytes]]:
        values = case_scores(output.labels, prepared.truth, self.labels, prepared.grid, self._tolerance)
        values |= {"mask": output.mask, "fingerprint": prepared.fingerprint, "agreement": output.agreement}
        doubts = tuple(dict.fromkeys(prepared.doubts + output.doubts))
        if not self._segmenting or output.error:
            return Result(values, doubts, output.error), []
        content, more = self._segmenting.format.encoded(output.labels, prepared.grid, prepared.sample.name)
        return Result(values, doubts + more), [content]

    def files_of(self, sample: Sample, key: str) -> Sequence[Path]:
        return self._segmenting.files_of(sample, key) if self._segmenting else ()

    def cells(self, values: Mapping[str, Any]) -> list[object]:
        return mask_cells(values["mask"], [*score_numbers(values), *[values.get("agreement")] * self.has_agreement])

    def _prediction(self, case: _Case) -> _Prediction:
        sample = case.sample
        if self._segmenting and case.prepared:
            (labels, agreement), path = self._segmenting.run(case.prepared), self._segmenting.paths[sample]
            return _Prediction(labels, f"{path.parent.name}/{path.name}", case.prepared.doubts, agreement=agreement)
        if len(sample.masks) < 2:
            raise ScanError(f"{sample.name}: {case.error or 'the folder has no mask of its name'}")
        mask = read_mask(sample.masks[1], case.grid, sample.name, replace(self.labels, ignore=None))
        faults = {mask.strays: "it counts as background", mask.lacking: "that class counts as empty"}
        doubts = (f"{fault}; {outcome}" for fault, outcome in faults.items() if fault)
        return _Prediction(mask.labels, str(sample.masks[1]), (*doubts, *mask.doubts))


def score_columns(labels: LabelSet) -> list[str]:
    return [f"{measure}_{name}" for measure in MEASURES for name in labels.names[1:]]


def score_numbers(case: Mapping[str, Any]) -> list[float | None]:
    """From `case_scores`, in the order of `score_columns`."""
    return [number for measure in MEASURES for number in case[measure]]


def case_scores(
    predicted: np.ndarray, truth: np.ndarray, label_set: LabelSet, grid: ScanGrid, tolerance: float = 2.0
) -> dict[str, Any]:
    """What `summary_of` takes of one case, from two label maps on its grid. Ignored voxels count in no score.

    ``labelled`` and ``predicted`` have each class's millilitres.
    """
    true = Classes(truth, label_set)
    if ignored := true.ignored:
        predicted = predicted.copy(order="K")
        predicted[ignored.box][ignored.inside] = 0
    scores = [
        (*_scores(one, other, ignored, grid, tolerance), _millilitres(other, grid), _millilitres(one, grid))
        for one, other in zip(Classes(predicted, label_set), true, strict=True)
    ]
    values: dict[str, Any] = dict(zip([*MEASURES, "labelled", "predicted"], zip(*scores, strict=True), strict=True))
    return values | {"diagonal": grid.diagonal}


def _millilitres(region: Region | None, grid: ScanGrid) -> float:
    return grid.millilitres(region.size) if region else 0.0


def _scores(
    predicted: Region | None, true: Region | None, ignored: Region | None, grid: ScanGrid, tolerance: float
) -> list[float | None]:
    if not (predicted and true):
        return [0.0, grid.diagonal, 0.0] if predicted or true else [None] * len(MEASURES)
    dice, axes = dice_of(predicted, true), grid.affine[:3, :3]
    if ignored:
        found, known = (labelled_surface(region, ignored) @ axes.T for region in (predicted, true))
        if not (len(found) and len(known)):  # Scribbles show no true surface to measure from.
            return [dice, grid.diagonal, 0.0] if len(known) else [dice, None, None]
        distances = distances_between(found, known)
    else:
        distances = surface_distances(predicted, true, axes)
    return [dice, hausdorff_of(distances, 95), share_within(distances, tolerance)]
