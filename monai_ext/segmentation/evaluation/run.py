"""Masks against the true ones, be they a model's or another tool's."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai_ext import distributed
from monai_ext.checks import check_outside
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.masked import masked_samples
from monai_ext.cohort.samples import Sample, named_apart
from monai_ext.cohort.sources import split_scored
from monai_ext.errors import InputError
from monai_ext.io.tables.predictions import CASES
from monai_ext.models.config import Labels, ModelConfig, read_config
from monai_ext.models.labels import label_set_of, listed_labels
from monai_ext.models.pool import Pool
from monai_ext.segmentation.evaluation.classes import agreed_labels, check_classes_occur, classes_in_truth
from monai_ext.segmentation.evaluation.other_tools import with_masks_from
from monai_ext.segmentation.evaluation.report import VIEW_CONFIG, report_of
from monai_ext.segmentation.evaluation.scoring import MaskScorer
from monai_ext.segmentation.evaluation.summary import summary_of
from monai_ext.segmentation.predictor import MaskPredictor
from monai_ext.tasks.evaluation import Evaluation, Report, Request
from monai_ext.tasks.predictor import Row
from monai_ext.tasks.task import Task


class MaskEvaluation(Evaluation):
    table = CASES
    more_tables = (VIEW_CONFIG,)
    template = "segmentation/evaluation/report.html.jinja"

    def __init__(self, task: Task, pool: Pool | None, request: Request) -> None:
        source, data, split, layout, out = request
        options = task.options
        tolerance, given = options.tolerance, options.classes
        if not 0 <= tolerance < math.inf:
            raise InputError(f"tolerance must be a length in mm, not {tolerance}")
        if pool and given:
            raise InputError(f"{source} names its own classes; --classes is for a folder of masks")
        for flag, is_given in ("tta", options.tta > 1), ("folds", options.folds), ("skip-air", options.skip_air):
            if is_given and not pool:
                raise InputError(f"{source} is a folder of masks; --{flag} is for a model")
        samples, named, self._folder = masked_samples(data, split, layout)
        self.split = samples[0].split if self._folder else split_scored(samples, split, data)
        self.task, self.pool, self.samples, self._out = task, pool, named_apart(samples), out
        config = read_config(options.config or {})
        if pool:
            classes = agreed_labels(_renamed(pool.model.config, config), named, data)
        else:
            check_outside(out, [source], "its files")
            self.samples = with_masks_from(source, self.samples)
            listed = listed_labels(config, given)
            if listed and named and named.ignore not in listed.known:
                listed = replace(listed, ignore=named.ignore)
            classes = listed or named or distributed.on_first(lambda: classes_in_truth(self.samples))
        distributed.on_first(lambda: _check_masks(self.samples, classes))
        segmenting = MaskPredictor(task, pool, self.samples, out / "masks") if pool else None
        self.predictor = MaskScorer(task, classes, segmenting)

    def figures(self, rows: Sequence[Row]) -> dict[str, Any]:
        names = self.predictor.labels.names[1:]
        agreements = [one for row in rows if (one := row.result.values.get("agreement")) is not None]
        return summary_of([row.result.values for row in rows], [row.sample.unit() for row in rows], names) | {
            "unusable": sum(bool(row.result.error) for row in rows),
            "tolerance": float(self.task.options.tolerance),
            "folder": self._folder,
            **{name: getattr(self.task.options, name) for name in ("tta", "folds", "skip_air")},
            "agreement": sum(agreements) / len(agreements) if agreements else None,
        }

    def report(self, rows: Sequence[Row], seen: Sequence[str], is_edited: Callable[[Path], bool]) -> Report:
        return report_of(self.predictor, rows, seen, is_edited, self._out)


def _renamed(own: ModelConfig, given: ModelConfig) -> LabelSet:
    """A model keeps its classes. Another site's contours may name them differently."""
    names = (given.labels or Labels()).model_dump(include={"structures", "optional"}, exclude_none=True)
    return label_set_of(own.model_copy(update={"labels": (own.labels or Labels()).model_copy(update=names)}))


def _check_masks(samples: Sequence[Sample], classes: LabelSet) -> None:
    check_classes_occur((sample.masks[0] for sample in samples), classes, "true")
    check_classes_occur((path for sample in samples for path in sample.masks[1:]), classes, "predicted")
