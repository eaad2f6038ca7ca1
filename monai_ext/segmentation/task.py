"""Segmentation, as a task."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from monai.data import MetaTensor

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.loading import ScanError
from monai_ext.errors import InputError
from monai_ext.models.labels import label_set_of
from monai_ext.models.model import ScanModel
from monai_ext.models.networks.ensemble import members_of
from monai_ext.registry import register
from monai_ext.segmentation.evaluation.run import MaskEvaluation
from monai_ext.segmentation.inference.components import check_class_names
from monai_ext.segmentation.inference.postprocessing import built_postprocessing, postprocessed
from monai_ext.segmentation.inference.segmenter import Segmenter, ready_of
from monai_ext.segmentation.inference.tiling import slice_axis_of
from monai_ext.segmentation.logits import MaskEnsemble, averages_logits, checked_logits
from monai_ext.segmentation.predictor import MaskPredictor
from monai_ext.segmentation.training.mask_training import MaskTraining
from monai_ext.tasks.task import Task
from monai_ext.wording import counted


@register(kind="task", name="segmentation")
class Segmentation(Task):
    """A mask for each scan."""

    titles = {"dice": "Dice", "hd95": "HD95 (mm)", "surface_dice": "surface Dice"}  # noqa: RUF012
    better = {"dice": 1}  # noqa: RUF012
    needs = ("classes", *Task.needs)
    uses = (
        *("inferer", "postprocessing", "labels", "largest_component", "mirror_axes", "averaging", "members"),
        *("tolerance", "classes", "tta", "folds", "skip_air", "format", "config"),
        *("training.patch_size", "training.foreground_share"),
    )
    predictor, evaluation, training = MaskPredictor, MaskEvaluation, MaskTraining

    @property
    def labels(self) -> LabelSet:
        """Of the present config, which must have its classes."""
        return label_set_of(self.config)

    @property
    def outputs(self) -> int:
        return self.labels.outputs

    def ensemble_of(self, members: Sequence[torch.nn.Module]) -> MaskEnsemble:
        return MaskEnsemble(members, self.labels, averages_logits(self.config))

    def checked_output(self, output: Any, images: torch.Tensor) -> torch.Tensor:
        return checked_logits(output, images, self.labels).float()

    def check_model(self, model: ScanModel) -> None:
        check_class_names(model.config.largest_component or (), self.labels)
        slice_axis_of(model.inferer)
        if step := model.preprocessing.untracked:
            raise InputError(f"{step} in preprocessing leaves the affine behind, so no mask could be placed; remove it")
        if model.config.postprocessing:
            built_postprocessing(model)

    def try_on(self, model: ScanModel, scan: MetaTensor, name: str) -> None:
        grid = ScanGrid(tuple(scan.shape[1:]), scan.affine.numpy())
        ready = ready_of(model.preprocessing.ready(scan, name, keep_history=True), grid, name)
        images = Segmenter(model, ready).first_input()
        channels = self.checked_output(model.output(images, name, members_of(model.network)[0]), images).shape[1]
        if model.config.postprocessing:
            logits = torch.randn((channels, *ready.batch.shape[2:]), generator=torch.Generator().manual_seed(0))
            try:
                postprocessed(model, logits, ready.image, grid, name)
            except ScanError as error:  # Unlike the network, these steps take any shape.
                raise InputError(str(error)) from error

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        gaps = metrics["missed"] + metrics["spurious"]
        times = counted(gaps, "time")
        return [f"HD95 counts a scan's diagonal {times}, where a class is in only one of its two masks."] * bool(gaps)
