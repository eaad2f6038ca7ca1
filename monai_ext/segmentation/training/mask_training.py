"""What the training loop asks of a segmenter."""

import math
import warnings
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor

from monai_ext import distributed, kernels
from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.masked import has_masks, masked_splits
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.splits import hold_out, linked_units
from monai_ext.models.config import ModelConfig
from monai_ext.models.labels import sections_of
from monai_ext.models.model import ScanModel
from monai_ext.models.networks.small_unet import SmallUNet
from monai_ext.segmentation.evaluation.classes import agreed_labels, contents_of
from monai_ext.segmentation.logits import checked_logits, for_each_class
from monai_ext.segmentation.masks import read_label_map
from monai_ext.segmentation.training import plan
from monai_ext.segmentation.training.capacity import DEFAULT_MINUTES, Capacity
from monai_ext.segmentation.training.classes import label_set_for, rarest_values
from monai_ext.segmentation.training.loss import MaskLoss
from monai_ext.segmentation.training.patches import Patches, label_type
from monai_ext.segmentation.training.pictures import drawing_of, for_handlers, values_of
from monai_ext.segmentation.training.preprocessing import planned_preprocessing
from monai_ext.segmentation.training.targets import MaskTarget
from monai_ext.segmentation.training.validation import MaskValidation
from monai_ext.tasks.training import Item, Loss, Training
from monai_ext.tasks.validation import Batch
from monai_ext.training.muon import Muon

_VALIDATION_SCANS = 12
_MOST_HELD_OUT = 0.2
_WARM_UP_SHARE = 0.03
_LEAST_PRIOR = 0.005
_OFTEN = 0.1


class MaskTraining(Training):
    validation_class = MaskValidation
    keys = ("image", "label")
    shows_outputs = prefers_bf16 = averages_weights = True
    leaves_out_bad_scans = False
    _stated: LabelSet | None = None
    _source: object = None

    recognises = staticmethod(has_masks)

    def listed(self, data: str | PathLike[str], splits: Collection[str], layout: Layout) -> list[Sample]:
        samples, stated, _ = masked_splits(data, splits, layout)
        self._stated = agreed_labels(self._stated, stated, data) if self._stated else stated
        self._source = self._source or data
        return samples

    def read_labels(self, samples: Sequence[Sample], is_new: bool) -> None:
        masks = [sample.masks[0] for sample in samples]
        contents = distributed.shared(contents_of, masks)
        labels = distributed.on_first(lambda: label_set_for(self.task.config, self._stated, samples, contents))
        self.task.update(**sections_of(labels))
        self._labels = labels
        self._values = {mask: own.values_in(labels) for mask, own in zip(masks, contents, strict=True)}
        minutes = self.minutes / (self.task.config.training.folds or 1) if self.minutes else DEFAULT_MINUTES
        self._capacity = Capacity.of(self.hardware, minutes, labels.outputs)

    def hold_out(self, samples: Sequence[Sample], units: Sequence[Hashable] | None) -> list[Sample]:
        """These scans choose no epoch, so a dozen are enough, and the network gains more from the others."""
        rarest = rarest_values([self._values[sample.masks[0]] for sample in samples])
        strata = [replace(sample, label=str(value)) for sample, value in zip(samples, rarest, strict=True)]
        share = min(_VALIDATION_SCANS / len(samples), _MOST_HELD_OUT)
        units = units or linked_units(samples)
        has_strata = len(set(rarest)) < len(set(units)) / 2
        split = hold_out(strata, self.task.config.training.seed, units, by_label=has_strata, share=share)
        return [replace(sample, split=own.split) for sample, own in zip(samples, split, strict=True)]

    def input_sections(self, given: ModelConfig, samples: Sequence[Sample]) -> dict[str, Any]:
        if given.preprocessing is not None:
            return {"preprocessing": given.preprocessing}
        patch = self.task.config.training.patch_size
        voxels = math.prod(patch) if patch and 1 not in patch else self._capacity.patch_voxels
        facts = self._labels, voxels, self._capacity.work, self.task.config.suv
        return {"preprocessing": distributed.on_first(lambda: planned_preprocessing(samples, *facts))}

    def targets(self, samples: Sequence[Sample]) -> list[Any]:
        return [None] * len(samples)

    def item(self, sample: Sample, scan: MetaTensor, image: MetaTensor) -> Item:
        """The mask follows the scan through preprocessing by their places in the world."""
        grid = ScanGrid.of(scan, sample)
        mask, *_, doubts = read_label_map(sample.masks[0], grid, sample.name, self._labels)
        for doubt in doubts:
            warnings.warn(doubt, stacklevel=2)
        matrix = np.linalg.solve(grid.affine, image.affine.numpy())
        moved = kernels.sample(mask[None], matrix, image.shape[1:], mode="vote", dtype=mask.dtype)
        label = torch.from_numpy(moved).to(label_type(self._labels.dtype))
        return {"image": image, "label": MetaTensor(label, meta=dict(image.meta))}

    def target(self, listed: Any, item: Item) -> MaskTarget:
        return MaskTarget.of(item["label"].numpy()[0], item["label"].affine.numpy(), self._labels)

    def lacking(self, targets: Sequence[MaskTarget]) -> list[str]:
        return [
            f"training scan with the class {name!r} ({self._whence(values)})"
            for number, (name, values) in enumerate(zip(self._labels.names[1:], self._labels.members, strict=True))
            if not any(target.classes[number] for target in targets)
        ]

    def complete(self, shapes: Sequence[Sequence[int]], affine: np.ndarray, targets: Sequence[MaskTarget]) -> None:
        facts = self._labels, self._capacity, shapes, affine, targets, self.is_fine_tuning
        self.task.update(**plan.completed(self.task.config, *facts))
        settings = self.task.config.training
        self._steps_per_scan = plan.steps_per_scan(shapes, settings.batch_size, settings.patch_size)
        self._flat = plan.slice_axis_of(self.task.config)
        pieces = np.ma.masked_invalid([[own.is_in_pieces if own else np.nan for own in t.classes] for t in targets])
        names = zip(self._labels.names[1:], pieces.mean(0), strict=True)
        self.validation.in_pieces = [name for name, share in names if share >= _OFTEN]

    def choices(self) -> list[str]:
        return plan.described(self.task.config, self._labels)

    def schedule(self, steps: int, scans: int) -> dict[str, int]:
        return plan.schedule(steps, self._steps_per_scan)

    @torch.no_grad()
    def initialise(self, network: torch.nn.Module, targets: Sequence[MaskTarget]) -> None:
        """From even odds, a tiny class stays buried under the background's loss for hundreds of steps."""
        if isinstance(network, SmallUNet) and network.head.out_channels == self._labels.outputs:
            shares = torch.tensor([[own.share if own else 0.0 for own in target.classes] for target in targets])
            odds = shares.mean(0).logit(_LEAST_PRIOR)
            network.head.bias.copy_(odds if self._labels.regions else torch.cat([torch.zeros(1), odds]))

    def baseline(self, variables: Sequence[Any], targets: Sequence[MaskTarget]) -> None:
        """The commonest class is the background, whose Dice is always 0."""

    def examples(self) -> Patches:
        settings = self.task.config.training
        return Patches(settings.patch_size, settings.foreground_share, self._labels.dtype)

    def optimizer(self, parameters: Iterable[torch.nn.Parameter]) -> Muon:
        dtype = torch.bfloat16 if self.hardware.precision == "bf16" else torch.float32
        return Muon(parameters, self.task.config.training.weight_decay, dtype)

    @staticmethod
    def rate_share(step: int, steps: int) -> float:
        return min(step / (_WARM_UP_SHARE * steps), 1 - (step - 1) / steps)

    def loss(self, targets: Sequence[Any]) -> Loss:
        return MaskLoss(self._labels, self.configured_loss())

    def outputs(self, model: ScanModel, batch: Batch, network: torch.nn.Module | None = None) -> torch.Tensor:
        patches = batch["image"].as_tensor()
        images = patches if self._flat is None else patches.squeeze(2 + self._flat)
        logits = checked_logits(model.output(images, f"the patches of {batch['name']}", network), images, self._labels)
        return for_each_class(logits.float(), self._labels).reshape(len(patches), -1, *patches.shape[2:])

    def shown(self, outputs: torch.Tensor, batch: Batch, is_last: bool) -> torch.Tensor:
        is_drawn = is_last and self.task.config.labels
        return for_handlers(values_of(outputs, self._labels), batch, self._labels) if is_drawn else outputs

    def drawing(self) -> Mapping[str, Any]:
        return drawing_of(self._labels)

    def _whence(self, values: Collection[int]) -> str:
        holders = (mask for mask, own in self._values.items() if not set(own).isdisjoint(values))
        if holder := next(holders, None):
            return f"{holder} has it, but is held out, at fault, or loses it in preprocessing"
        return f"no mask of {self._source} has it; add one, or remove the class"
