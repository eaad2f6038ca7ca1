"""Scoring a segmenter on the scans that it does not train on, and choosing its post-processing on them."""

import copy
import math
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.samples import Sample
from monai_ext.metrics.overlap import dice_of
from monai_ext.models.model import ScanModel
from monai_ext.segmentation.evaluation.scoring import MEASURES, case_scores, score_columns, score_numbers
from monai_ext.segmentation.evaluation.summary import summary_of
from monai_ext.segmentation.inference.components import keep_largest
from monai_ext.segmentation.inference.segmenter import Segmenter, ready_of
from monai_ext.segmentation.logits import own_logits
from monai_ext.segmentation.masks import Classes, read_label_map
from monai_ext.segmentation.predictor import number_cells
from monai_ext.segmentation.training.patches import label_type
from monai_ext.segmentation.training.pictures import for_handlers
from monai_ext.segmentation.training.plan import TRAINED_PER_WATCHED
from monai_ext.tasks.validation import Batch, Validation

_MOST_LOGITS_TRIED = 2**23
_READINGS = 6  # What reading a scan and its mask, resampling the logits and scoring take, in readings of the scan.
_BLENDING = 1.5
_LEAST_GAIN = 1e-4


class MaskValidation(Validation):
    """An epoch is scored on a few preprocessed scans, and the finished network on all, on their own grids."""

    batch_size = 1
    in_pieces: Sequence[str] = ()
    """The classes that true masks often have several pieces of, which must never lose one."""

    def count(self, shapes: Sequence[Sequence[int]]) -> int:
        settings = self.task.config.training
        if settings.patience:
            return len(shapes)
        trained = settings.steps_per_epoch * settings.batch_size * math.prod(settings.patch_size)
        voxels = np.cumsum([math.prod(shape[1:]) for shape in shapes])
        return max(int(np.searchsorted(voxels, trained / TRAINED_PER_WATCHED)), 1)

    def step(self, model: ScanModel, batch: Batch) -> tuple[Any, Any]:
        labels, affine, truth = self.task.labels, batch["image"].affine[0], batch["label"].numpy()[0, 0]
        image = MetaTensor(batch["image"].as_tensor()[0], affine=affine, meta={"tracked": True})
        plain = copy.copy(model)
        plain.config = model.config.model_copy(update={"postprocessing": None, "largest_component": None})
        predicted = _segmented(plain, image, ScanGrid(truth.shape, affine.numpy()), batch["name"])
        shown = torch.from_numpy(predicted).to(label_type(labels.dtype))[None, None]
        return for_handlers(shown, batch, labels), self._dices(predicted, truth)

    def scores(self, steps: Sequence[Any]) -> dict[str, Any]:
        means = [mean for mean in _class_means(steps) if not math.isnan(mean)]
        return {"dice": float(np.mean(means)) if means else None, "count": len(steps)}

    def merit(self, metrics: Mapping[str, Any]) -> float:
        """The last epoch has the averaged weights, and is a better choice than the luckiest on a few scans."""
        return (metrics["dice"] or 0.0) if self.task.config.training.patience else metrics["epoch"]

    def held_out(self, model: ScanModel, sample: Sample, cached: Callable[[], Batch]) -> dict[str, Any]:
        labels, scan, exact = self.task.labels, model.preprocessing.read(sample), copy.copy(model)
        exact.hardware, grid = model.hardware._replace(precision="fp32"), ScanGrid.of(scan, sample)
        predicted = _segmented(
            exact, model.preprocessing.ready(scan, sample.name, keep_history=True), grid, sample.name
        )
        truth = read_label_map(sample.masks[0], grid, sample.name, labels).labels
        scores = case_scores(predicted, truth, labels, grid)
        return scores | {"largest": self._dices(keep_largest(predicted, labels, labels.names[1:]), truth)}

    def trial(self, model: ScanModel, sample: Sample, cached: Callable[[], Batch]) -> float:
        """A large scan's time is worked out from one window's, since an untrained network's mask is slow to score."""
        start, scan = time.perf_counter(), model.preprocessing.read(sample)
        if scan.numel() * self.task.outputs <= _MOST_LOGITS_TRIED:
            return super().trial(model, sample, cached)
        image = model.preprocessing.ready(scan, sample.name, keep_history=True)
        reading = time.perf_counter() - start
        segmenter = Segmenter(model, ready_of(image, ScanGrid.of(scan, sample), sample.name))
        window = segmenter.first_input()[:1]
        seconds = timeit.repeat(
            lambda: own_logits(model.output(window, sample.name), window, self.task.labels), number=1
        )
        return _READINGS * reading + _BLENDING * min(seconds) * segmenter.passes

    def scored(self, results: Any, targets: Sequence[Any]) -> dict[str, Any]:
        summary = summary_of(results, range(len(results)), self.task.labels.names[1:])
        return {name: summary[name] for name in (*MEASURES, "missed", "spurious")}

    def figures(self, samples: Sequence[Sample], results: Sequence[Any], targets: Sequence[Any]) -> dict[str, Any]:
        return summary_of(results, [sample.unit() for sample in samples], self.task.labels.names[1:])

    @property
    def columns(self) -> Sequence[str]:
        return score_columns(self.task.labels)

    def cells(self, sample: Sample, result: Any, target: Any) -> Sequence[object]:
        return number_cells(score_numbers(result))

    def fit(self, results: Sequence[Any], targets: Sequence[Any]) -> dict[str, Any]:
        """The scores are those from before this choice, which would flatter them."""
        if self.task.config.largest_component is None:
            plain, largest = (_class_means([result[key] for result in results]) for key in ("dice", "largest"))
            gains = zip(self.task.labels.names[1:], largest - plain, strict=True)
            chosen = [name for name, gain in gains if gain > _LEAST_GAIN and name not in self.in_pieces]
            self.task.update(largest_component=chosen)
        kept = self.task.config.largest_component
        return self.scored(results, targets) | {"count": len(results), "largest_component": kept}

    def remarks(self) -> list[str]:
        names = self.task.config.largest_component
        return [f"The model keeps only the largest component of: {', '.join(names)}."] if names else []

    def _dices(self, predicted: np.ndarray, truth: np.ndarray) -> list[float | None]:
        labels = self.task.labels
        counted = predicted if labels.ignore is None else predicted * (truth != labels.ignore)
        pairs = zip(Classes(counted, labels), Classes(truth, labels), strict=True)
        return [dice_of(*pair) if any(pair) else None for pair in pairs]


def _segmented(model: ScanModel, image: MetaTensor, grid: ScanGrid, name: str) -> np.ndarray:
    return Segmenter(model, ready_of(image, grid, name)).labels(lambda images: model.output(images, name))


def _class_means(dices: Sequence[Sequence[float | None]]) -> np.ndarray:
    return np.ma.masked_invalid(np.array(dices, float)).mean(0).filled(math.nan)
