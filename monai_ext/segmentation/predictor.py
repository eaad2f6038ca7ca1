"""A segmenter's predictions: a mask for each scan, and a row with its volumes."""

import math
import os
import threading
import timeit
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from monai.data import MetaTensor

from monai_ext.checks import at_least
from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.loading import ScanError, load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.tables.predictions import VOLUMES
from monai_ext.jobs.threads import torch_threads
from monai_ext.kernels import buffers
from monai_ext.kernels.copying import copied
from monai_ext.models.backends.choice import conversion_for, own_loops_for
from monai_ext.models.backends.winograd import WinogradNetwork
from monai_ext.models.labels import label_set_of
from monai_ext.models.model import Run
from monai_ext.models.networks.ensemble import members_of
from monai_ext.models.networks.nnunet import NnUNet
from monai_ext.models.pool import ModelReplica, Pool
from monai_ext.resources import within_memory
from monai_ext.segmentation.channel_files import check_channel_files, check_some_case_fits
from monai_ext.segmentation.inference.cost import cost_of
from monai_ext.segmentation.inference.late_head import LateHead
from monai_ext.segmentation.inference.segmenter import Ready, Segmenter, ready_of
from monai_ext.segmentation.logits import logits_of
from monai_ext.segmentation.mask_files import mask_paths
from monai_ext.segmentation.mask_formats import MaskFormat
from monai_ext.segmentation.masks import Classes, read_mask
from monai_ext.tasks.predictor import Predictor, Result
from monai_ext.tasks.task import Task

_MEMORY_SHARE = 0.6
_PASSES_TO_TUNE = 40
_PASSES_TO_TIME = 64
_NETWORK_BYTES = 2 * 2**30  # A guess at what one window's activations take.


class Prepared(NamedTuple):
    sample: Sample
    grid: ScanGrid
    ready: Ready
    doubts: tuple[str, ...]


class Segmented(NamedTuple):
    labels: np.ndarray
    agreement: float | None
    """Of an ensemble's members and the passes of test-time augmentation, if there are several."""


def number_cells(numbers: Iterable[float | None]) -> list[object]:
    return [None if number is None else f"{number:.7g}" for number in numbers]


def mask_cells(mask: str, numbers: Iterable[float | None]) -> list[object]:
    return [mask, *number_cells(numbers)]


class MaskPredictor(Predictor[Prepared, Segmented]):
    verbs = ("Segmenting", "Segmented")
    table = VOLUMES

    def __init__(self, task: Task, pool: Pool, samples: Sequence[Sample], out: Path) -> None:
        super().__init__(task, pool)
        model, options = pool.model, task.options
        every = len(members_of(model.network))
        if options.folds is not None and at_least("folds", options.folds, 1) > every:
            raise InputError(f"--folds is {options.folds}, and the model has {every}")
        if model.channels and isinstance(members_of(model.network)[0], NnUNet):
            check_channel_files(samples, model.channels)
        elif model.channels and model.channels > 1 and model.preprocessing.keeps_channels:
            check_some_case_fits(samples, model.channels)
        self._members, self._tta, self._skip_air = options.folds or every, options.tta, options.skip_air
        self.has_agreement = self._members * self._tta > 1
        self.settings |= {"tta": self._tta} if self._tta > 1 else {}
        self.settings |= {"folds": self._members} if self._members < every else {}
        self.settings |= {"skip_air": True} if self._skip_air else {}
        self.settings |= {} if options.format == "nifti" else {"the mask format": options.format}
        self.columns = ["mask", *(f"ml_{name}" for name in pool.model.classes[1:]), *["agreement"] * self.has_agreement]
        self.folders = {"masks": out}
        self.pool, self._labels = pool, label_set_of(pool.model.config)
        self.format = MaskFormat(options.format, self._labels, model.digest)
        self.paths = mask_paths(out, samples, self.format.suffix)
        self.format.check_scans(self.paths)
        self._backend, self._lanes, self._threads = task.options.backend, threading.Semaphore(), 1
        self._headless: WinogradNetwork | None = None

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
        images = segmenter.first_input().contiguous()
        self._choose_backend(images, count * segmenter.passes * self._tta, threads, lanes)
        if isinstance(own := next(iter(self.pool.member_conversions), None), WinogradNetwork):
            buffers.keep_more(self, lanes * (_NETWORK_BYTES + 4 * self._labels.outputs * images[0, 0].numel()))
            needs_logits = self.has_agreement or self._skip_air or not segmenter.takes_late_head
            own.has_head = needs_logits or self._labels.outputs <= 2 * own.width
            self._headless = None if own.has_head else own
        if self.has_agreement:
            is_long = segmenter.passes * self._members * self._tta >= _PASSES_TO_TIME
            seconds = segmenter.passes * self._seconds_for(images[:1]) if is_long else 0
            self.remark = cost_of(self._members, self._tta, seconds)
        return lanes

    def prepare(self, sample: Sample) -> Prepared:
        scan = self.pool.model.preprocessing.read(sample)
        return self.preprocess(sample, scan, ScanGrid.of(scan, sample))

    def preprocess(self, sample: Sample, scan: MetaTensor, grid: ScanGrid) -> Prepared:
        doubts = self.pool.model.doubts(scan)
        return Prepared(
            sample, grid, ready_of(self.pool.prepare(scan, sample.name, keep_history=True), grid, sample.name), doubts
        )

    def run(self, prepared: Prepared) -> Segmented:
        with self._lanes, torch_threads(self._threads), self.pool.replica() as replica:
            segmenter = Segmenter(replica.model, prepared.ready, self._skip_air)
            members = [partial(self._output, replica, prepared.sample.name, n) for n in range(self._members)]
            averaged = segmenter.averaged(members, self._tta) if self.has_agreement else None
            late = LateHead(members[0], own.width, own.logits) if (own := self._headless) else None
            labels = segmenter.labels(averaged or late or members[0])
        in_file_order = copied(labels.T[None])[0].T
        return Segmented(in_file_order, averaged.agreement() if averaged else None)

    def finish(self, prepared: Prepared, output: Segmented) -> tuple[Result, list[bytes]]:
        sample, grid, _, doubts = prepared
        values = self._volumes(sample, output.labels, grid) | {"agreement": output.agreement}
        content, more = self.format.encoded(output.labels, grid, sample.name)
        return Result(values, doubts + more), [content]

    def cells(self, values: Mapping[str, Any]) -> list[object]:
        return mask_cells(values["mask"], [*values["ml"], *[values.get("agreement")] * self.has_agreement])

    def files_of(self, sample: Sample, key: str) -> list[Path]:
        return [self.paths[sample]]

    def result_of_edited(self, sample: Sample) -> Result:
        """A row's volumes are those of the mask that it names."""
        grid = ScanGrid.of(load_sample(sample, allow_nan=True), sample)
        mask = read_mask(self.paths[sample], grid, sample.name, self._labels)
        if mask.strays:
            raise ScanError(f"{sample.name}: {mask.strays}")
        return Result(self._volumes(sample, mask.labels, grid), (*filter(None, [mask.lacking]), *mask.doubts))

    def _choose_backend(self, images: torch.Tensor, passes: int, threads: int, lanes: int) -> None:
        model = self.pool.model

        def forward(batch: torch.Tensor, run: Run) -> torch.Tensor:
            return logits_of(model.output(batch, "", run), batch, self._labels)

        members, conversions = members_of(model.network)[: self._members], []
        for member in members:
            settings: dict[str, Any] = {"passes": passes, "threads": threads, "streams": lanes, "member": member}
            own = own_loops_for(model, member, images[:1].shape, self._backend)
            if not (conversion := own or conversion_for(model, forward, images[:1], self._backend, **settings)):
                break
            conversions.append(conversion)
        else:
            self.pool.member_conversions = conversions
        if not self.pool.member_conversions and passes * len(members) >= _PASSES_TO_TUNE:
            model.hardware.tune(model.network, lambda: forward(images.clone(), members[0]))

    @torch.no_grad()
    def _seconds_for(self, images: torch.Tensor) -> float:
        """The first run also loads code and takes memory. If the scan is at fault, its row will say so."""
        with suppress(ScanError), torch_threads(self._threads), self.pool.replica() as replica:

            def run() -> None:
                logits_of(self._output(replica, "", 0, images.clone()), images, self._labels)

            return min(timeit.repeat(run, repeat=2, number=1))
        return 0

    def _output(self, replica: ModelReplica, name: str, member: int, images: torch.Tensor) -> Any:
        conversions = self.pool.member_conversions
        if len(images) > 1 and conversions and images.shape[1:] == conversions[0].shape[1:]:  # It takes one image.
            return torch.cat([self._output(replica, name, member, image[None]) for image in images])
        return self.pool.output(replica, images.contiguous(), name, member)

    def _volumes(self, sample: Sample, labels: np.ndarray, grid: ScanGrid) -> dict[str, Any]:
        volumes = [grid.millilitres(region.size if region else 0) for region in Classes(labels, self._labels)]
        return {"mask": self.paths[sample].name, "ml": volumes}
