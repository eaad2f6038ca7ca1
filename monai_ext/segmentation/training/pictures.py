"""A label and a prediction as TensorBoard's handlers should get them, whatever the label set."""

from typing import Any

import torch
from monai.data import MetaTensor

from monai_ext.cohort.label_set import LabelSet
from monai_ext.tasks.validation import Batch


def drawing_of(labels: LabelSet) -> dict[str, Any]:
    if labels.regions:
        return {"class_names": list(labels.names), "drawing": {"background": False}}
    return {"class_names": labels.by_value}


def values_of(logits: torch.Tensor, labels: LabelSet) -> torch.Tensor:
    """A batch of label maps, on the CPU."""
    values = torch.tensor(labels.values, dtype=torch.int32)
    if not labels.regions:
        return values[logits.argmax(1, keepdim=True).cpu()]
    return values[((logits > 0).cpu() * torch.arange(1, len(values)).view(-1, 1, 1, 1)).amax(1, keepdim=True)]


def for_handlers(predicted: torch.Tensor, batch: Batch, labels: LabelSet) -> torch.Tensor:
    """Clear ignored voxels and give regions channels, in the returned prediction and in the batch's label."""
    maps = [batch["label"].as_tensor(), predicted]
    if labels.ignore is not None:
        maps = [values * (maps[0] != labels.ignore) for values in maps]
    if labels.regions:
        members = torch.from_numpy(labels.membership()).to(torch.uint8)
        maps = [members[values[:, 0].int()].movedim(-1, 1) for values in maps]
    batch["label"] = MetaTensor(maps[0]).copy_meta_from(batch["label"])
    return maps[1]
