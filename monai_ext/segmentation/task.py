"""Segmenting scans, as a task for a job."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from monai.data import MetaTensor

from monai_ext.cohort.loading import load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.io.images.writing import nifti_bytes
from monai_ext.io.tables.cells import as_text_cell
from monai_ext.jobs.code import code_of
from monai_ext.jobs.task import Entry, Result
from monai_ext.jobs.threads import torch_threads, usable_cores
from monai_ext.kernels.copying import copied
from monai_ext.models.backends.choice import conversion_for
from monai_ext.models.model import Run, ScanModel
from monai_ext.models.pool import Pool
from monai_ext.resources import within_memory
from monai_ext.segmentation.grids import ScanGrid
from monai_ext.segmentation.masks import Classes, read_mask
from monai_ext.segmentation.segmenter import Ready, Segmenter, check_reversible, logits_of, ready_of

_MEMORY_SHARE = 0.6
_PASSES_TO_TUNE = 40
_NETWORK_BYTES = 2 * 2**30  # A guess at what one window's activations take.
_SHEARED = "its slices are tilted, so ITK-based programs may refuse its mask, which is on the same grid"


class Prepared(NamedTuple):
    sample: Sample
    grid: ScanGrid
    ready: Ready
    doubts: tuple[str, ...]


class Columns:
    """A row has the scan's name, its mask's, some numbers and the error."""

    details_header = ["image", "warning"]  # noqa: RUF012

    def __init__(self, titles: Sequence[str], numbers: Callable[[Mapping[str, Any]], Iterable[float | None]]) -> None:
        self.header, self._numbers = ["image", "mask", *titles, "error"], numbers

    def row(self, name: str, result: Result) -> list[str]:
        numbers = self._numbers(result.values) if result.values else [None] * (len(self.header) - 3)
        cells = ("" if number is None else f"{number:.7g}" for number in numbers)
        return [as_text_cell(name), as_text_cell(result.values.get("mask", "")), *cells, as_text_cell(result.error)]

    def details(self, entry: Entry) -> list[str]:
        return [as_text_cell(entry.sample.name), as_text_cell("; ".join(entry.result.doubts))]


class Segmenting:
    title = "Segmenting"

    def __init__(self, model: ScanModel, paths: Mapping[Sample, Path], *, precision: str, backend: str) -> None:
        check_reversible(model)
        self.settings: Mapping[str, Any] = {"model": model.digest, "precision": precision}
        self.columns = Columns([f"ml_{name}" for name in model.classes[1:]], lambda values: values["ml"])
        self.pool, self.paths, self.code = Pool(model, usable_cores()), paths, code_of(model)
        self._backend, self._lanes, self._threads = backend, threading.Semaphore(), 1

    def start(self, trials: Iterable[Prepared], count: int, threads: int) -> int:
        """As many scans run side by side as fit in memory, and they share the cores."""
        model, trial = self.pool.model, next(iter(trials), None)
        if trial is None:
            return 1
        segmenter = Segmenter(model, trial.ready)
        needed = segmenter.bytes + _NETWORK_BYTES + 8 * math.prod(trial.grid.shape)
        free = within_memory(int(psutil.virtual_memory().available * _MEMORY_SHARE), _MEMORY_SHARE)
        lanes = max(min(threads, count, free // int(os.environ.get("LOCAL_WORLD_SIZE", "1")) // needed), 1)
        self._lanes, self._threads = threading.Semaphore(lanes), threads // lanes
        images, passes = segmenter.first_input().contiguous(), count * segmenter.passes

        def forward(batch: torch.Tensor, run: Run | None = None) -> torch.Tensor:
            return logits_of(model.output(batch, "", run), batch, len(model.classes))

        self.pool.conversion = conversion_for(
            model, forward, images[:1], self._backend, passes=passes, threads=threads, streams=lanes
        )
        if not self.pool.conversion and passes >= _PASSES_TO_TUNE:
            model.hardware.tune(model.network, lambda: forward(images.clone()))
        return lanes

    def prepare(self, sample: Sample) -> Prepared:
        scan = self.pool.model.preprocessing.read(sample)
        return self.preprocess(sample, scan, ScanGrid.of(scan, sample))

    def preprocess(self, sample: Sample, scan: MetaTensor, grid: ScanGrid) -> Prepared:
        doubts = self.pool.model.doubts(scan) + (_SHEARED,) * (grid.is_sheared and grid.header is None)
        return Prepared(sample, grid, ready_of(self.pool.prepare(scan, sample.name), grid, sample.name), doubts)

    def run(self, prepared: Prepared) -> np.ndarray:
        name = prepared.sample.name
        with self._lanes, torch_threads(self._threads), self.pool.replica() as replica:
            labels = Segmenter(replica.model, prepared.ready).labels(
                lambda x: self.pool.output(replica, x.contiguous(), name)
            )
        return copied(labels.T[None])[0].T  # In the order of a NIfTI file.

    def finish(self, prepared: Prepared, output: np.ndarray) -> tuple[Result, list[bytes]]:
        sample, grid, _, doubts = prepared
        volumes = self._volumes(sample, Classes(output, range(len(self.pool.model.classes))), grid)
        return Result(volumes, doubts), [nifti_bytes(grid.image_of(output))]

    def files_of(self, sample: Sample, key: str) -> list[Path]:
        return [self.paths[sample]]

    def result_of_edited(self, sample: Sample) -> Result:
        """A row's volumes are those of the mask that it names."""
        grid = ScanGrid.of(load_sample(sample, allow_nan=True), sample)
        mask = read_mask(self.paths[sample], grid, sample.name, dict(enumerate(self.pool.model.classes)))
        return Result(self._volumes(sample, mask.checked(sample.name), grid))

    def _volumes(self, sample: Sample, regions: Classes, grid: ScanGrid) -> dict[str, Any]:
        volumes = [grid.millilitres(region.size if region else 0) for region in regions]
        return {"mask": self.paths[sample].name, "ml": volumes}
