"""What the training loop leaves to a task: its data, its defaults and its loss."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar

import numpy as np
import torch
from monai.data import MetaTensor

from monai_ext import registry
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.sources import labelled_samples
from monai_ext.cohort.splits import hold_out, linked_units
from monai_ext.errors import InputError
from monai_ext.models.baseline import Baseline
from monai_ext.models.config import ModelConfig
from monai_ext.models.hardware import Hardware
from monai_ext.models.model import ScanModel
from monai_ext.models.variables import Variables
from monai_ext.tasks import defaults
from monai_ext.tasks.default_inputs import default_inputs
from monai_ext.tasks.validation import Batch, Validation, outputs_of

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
Item = dict[str, Any]

_WARM_UP_SHARE = 0.1


class Examples:
    """What the network is shown of a cached scan, which here is all of it. Each worker gets a copy of this object."""

    def cut(self, item: Item, target: Any, random: np.random.Generator) -> Item:
        """What the augmentation gets."""
        return item

    def checked(self, item: Item) -> Item:
        """What goes into the batch, from what the augmentation gives."""
        return item


class Training:
    """This one suits a `ScanTask`. The hooks come in the order of their calls, and some fill in the task's config."""

    validation_class: ClassVar[type[Validation]] = Validation
    keys: ClassVar[tuple[str, ...]] = ("image",)
    """The images of an `item`. Without a label among them, a batch's labels are its scans' targets."""
    by_label = False
    """Whether the validation split and each fold get an even share of every label."""
    shows_outputs = False
    """Whether TensorBoard's handlers may read the outputs, which they take for what `drawing` says."""
    prefers_bf16 = False
    most_epochs = 60
    """By default, however few the scans."""
    averages_weights = False
    """Whether the last epoch ends with the mean of the weights after each epoch of the second half."""
    leaves_out_bad_scans = True
    """Otherwise the run is refused, with all of them named."""

    def __init__(self, task: Any, hardware: Hardware, minutes: float | None) -> None:
        self.task, self.hardware, self.minutes = task, hardware, minutes
        self.is_fine_tuning = False
        self.is_named = False
        """Whether the user chose the task."""
        self.validation: Any = self.validation_class(task)

    @staticmethod
    def recognises(data: str | PathLike[str], layout: Layout) -> bool:
        """Whether the data can only be for this task, so that nobody need name it."""
        return False

    def listed(self, data: str | PathLike[str], splits: Collection[str], layout: Layout) -> list[Sample]:
        return labelled_samples(data, splits, layout)

    def read_labels(self, samples: Sequence[Sample], is_new: bool) -> None:
        """Before any scan is read. ``is_new`` is False if a config or an earlier run has settled the labels."""

    def strata(self, samples: Sequence[Sample], units: Sequence[Hashable]) -> list[Sample] | None:
        """The samples, with labels of which the validation split and each fold are to get even shares."""
        return list(samples) if self.by_label else None

    def hold_out(self, samples: Sequence[Sample], units: Sequence[Hashable] | None) -> list[Sample]:
        """Give each scan the split train or val. Those of one unit get the same."""
        strata = self.strata(samples, units := units or linked_units(samples))
        split = hold_out(strata or samples, self.task.config.training.seed, units, by_label=bool(strata))
        return [replace(sample, split=own.split) for sample, own in zip(samples, split, strict=True)]

    def input_sections(self, given: ModelConfig, samples: Sequence[Sample]) -> dict[str, Any]:
        """The preprocessing and what goes with it, chosen from the training scans where ``given`` lacks it."""
        return default_inputs(given, samples, self.task.keeps_size)

    def targets(self, samples: Sequence[Sample]) -> list[Any]:
        """What the list alone says of each scan."""
        return self.task.targets(samples)

    def item(self, sample: Sample, scan: MetaTensor, image: MetaTensor) -> Item:
        """What is cached of a scan, which is given as it was read and as it was preprocessed."""
        return {"image": image}

    def target(self, listed: Any, item: Item) -> Any:
        """A run is resumed only if the ``repr`` of this is as it was."""
        return listed

    def lacking(self, targets: Sequence[Any]) -> list[str]:
        """What these training scans lack, as it would follow "there is no"."""
        return [] if targets else ["training scan"]

    def complete(self, shapes: Sequence[Sequence[int]], affine: np.ndarray, targets: Sequence[Any]) -> None:
        """Choose the rest of the config from the training scans. Their shapes and a typical affine are preprocessed."""
        config, (channels, *size) = self.task.config, shapes[0]
        network = config.network or defaults.default_network(channels, size, self.task.outputs)
        augmentation = config.augmentation
        if augmentation is None:
            augmentation = defaults.training_augmentation(size, affine, self.task.keeps_size)
        self._spacing = np.linalg.norm(affine[:3, :3], axis=0)
        self.task.update(
            network=network,
            augmentation=augmentation,
            training=defaults.completed_training(config.training, len(targets), network, size, self.most_epochs),
        )

    def check_held_out(self, targets: Sequence[Any]) -> None:
        """Refuse settings that the scans which `Validation.fit` will get are too few for."""

    def choices(self) -> list[str]:
        """Sentences to print about the completed config."""
        config, lines = self.task.config, []
        if config.field_of_view:
            about = "each region of interest" if config.roi_column else "each scan's middle"
            view, voxel = (" × ".join(f"{mm:.3g}" for mm in own) for own in (config.field_of_view, self._spacing))
            lines.append(f"The network sees {view} mm about {about}, in voxels of {voxel} mm.")
        if config.features:
            kinds = (f"{one.name} ({', '.join(one.categories or ['a number'])})" for one in config.features)
            lines.append(f"Variables: {', '.join(kinds)}.")
        return lines

    def schedule(self, steps: int, scans: int) -> dict[str, int]:
        """The settings for about so many steps, and for no more unless one epoch has more."""
        settings = self.task.config.training
        return {"epochs": max(steps // (settings.steps_per_epoch or math.ceil(scans / settings.batch_size)), 1)}

    def initialise(self, network: torch.nn.Module, targets: Sequence[Any]) -> None:
        """Adapt a network that has just been built to its training scans, before any weights are loaded."""

    def baseline(self, variables: Sequence[Variables], targets: Sequence[Any]) -> Baseline | None:
        """From the training rows."""
        task, stacked = self.task, torch.tensor(targets)
        features = task.config.features or ()
        return Baseline.fitted(
            features, variables, task.outputs, lambda own: task.loss(own.to(task.loss_dtype), stacked)
        )

    def examples(self) -> Examples:
        return Examples()

    def optimizer(self, parameters: Iterable[torch.nn.Parameter]) -> torch.optim.Optimizer:
        """The loop sets its learning rate."""
        return torch.optim.AdamW(parameters, weight_decay=self.task.config.training.weight_decay)

    @staticmethod
    def rate_share(step: int, steps: int) -> float:
        """The share of the peak learning rate at a step counted from 1: a straight rise, then half a cosine."""
        rising = math.ceil(_WARM_UP_SHARE * steps)
        if step <= rising:
            return step / rising
        return (1 + math.cos(math.pi * (step - rising) / (steps - rising + 1))) / 2

    def loss(self, targets: Sequence[Any]) -> Loss:
        """A mean over the batch, so that processes can share one."""
        return self.configured_loss() or self.task.loss

    def configured_loss(self) -> Loss | None:
        if isinstance(choice := self.task.config.training.loss, str):
            raise InputError(f"training.loss {choice} is for classification; give a mapping with a _target_")
        return registry.build(choice)

    def outputs(self, model: ScanModel, batch: Batch, network: torch.nn.Module | None = None) -> torch.Tensor:
        """What the loss gets beside the batch's labels. ``network`` stands in for the model's."""
        return outputs_of(self.task, model, batch, network)

    def shown(self, outputs: torch.Tensor, batch: Batch, is_last: bool) -> Any:
        """What the handlers get as the prediction. Pictures are drawn only after an epoch's last step."""
        return self.task.for_handlers(outputs)

    def drawing(self) -> Mapping[str, Any]:
        """Arguments for `monitor`."""
        return {"class_names": self.task.config.classes}
