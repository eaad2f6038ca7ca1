"""A network's output as logits, and the mean of several."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.cohort.label_set import LabelSet
from monai_ext.errors import InputError
from monai_ext.inferers.stitching import parts_of
from monai_ext.kernels.copying import copied
from monai_ext.models.config import ModelConfig
from monai_ext.models.networks.ensemble import Ensemble
from monai_ext.wording import counted

_LEAST_PROBABILITY = 1e-30  # So that its logarithm is finite.


def checked_logits(output: Any, images: torch.Tensor, labels: LabelSet) -> torch.Tensor:
    """Of several outputs, the first counts. It keeps its device, type and gradient."""
    logits = parts_of(output)[0] if isinstance(output, list | tuple) else output
    if not isinstance(logits, torch.Tensor) or logits.shape[2:] != images.shape[2:]:
        gives = f"shape {tuple(logits.shape)}" if isinstance(logits, torch.Tensor) else f"a {type(logits).__name__}"
        raise InputError(f"the network does not segment: for images of shape {tuple(images.shape)} it gives {gives}")
    if max(logits.shape[1], 1 if labels.regions else 2) != labels.outputs:
        count = labels.outputs
        wanted = (
            f"labels has {counted(count, 'region')}"
            if labels.regions
            else f"classes lists {count}, the background included"
        )
        raise InputError(f"the network has {counted(logits.shape[1], 'output channel')}, but {wanted}")
    return logits


def own_logits(output: Any, images: torch.Tensor, labels: LabelSet) -> torch.Tensor:
    """In float32 on the CPU, with the network's own channels."""
    logits = checked_logits(output, images, labels).as_subclass(torch.Tensor).detach().cpu().float()
    if not logits.is_contiguous() and len(logits) == 1:  # Channels last. Our kernel reorders it faster than torch.
        logits = torch.from_numpy(copied(logits[0].numpy(), threads=torch.get_num_threads()))[None]
    return logits


def logits_of(output: Any, images: torch.Tensor, labels: LabelSet) -> torch.Tensor:
    return for_each_class(own_logits(output, images, labels), labels)


def for_each_class(logits: torch.Tensor, labels: LabelSet) -> torch.Tensor:
    """Without regions, one channel is the second of two classes."""
    return logits if logits.shape[1] == labels.outputs else torch.cat([torch.zeros_like(logits), logits], 1)


def averages_logits(config: ModelConfig) -> bool:
    return config.averaging == "logits"


def mean_logits(several: Iterable[torch.Tensor], labels: LabelSet, of_logits: bool = False) -> torch.Tensor:
    """The logits of the mean probabilities, or else the plain mean. Only the sum is held."""
    total, count, sigmoids = torch.zeros(()), 0, False
    if of_logits:
        for logits in several:
            total, count = total.add_(logits) if count else logits.clone(), count + 1
            del logits
        return total.div_(count)
    for logits in several:
        sigmoids = bool(labels.regions) or logits.shape[1] == 1
        # Both sides of a sigmoid are summed, since 1 - p would round to 0 for a logit above 17.
        shares = torch.stack([logits, -logits]).sigmoid() if sigmoids else logits.softmax(1)
        total, count = total.add_(shares) if count else shares, count + 1
    total = total.div_(count).clamp_(min=_LEAST_PROBABILITY).log_()
    return total[0] - total[1] if sigmoids else total


@hide_from_bundles
class MaskEnsemble(Ensemble):
    """A job runs its members one by one instead, to see how far they agree."""

    def __init__(self, members: Iterable[nn.Module], labels: LabelSet, of_logits: bool = False) -> None:
        nn.Module.__init__(self)
        self.members, self._labels, self._of_logits = nn.ModuleList(members), labels, of_logits

    def forward(self, images: torch.Tensor, *_: torch.Tensor) -> torch.Tensor:
        outputs = (checked_logits(member(images.clone()), images, self._labels).float() for member in self.members)
        return mean_logits(outputs, self._labels, self._of_logits)
