"""Count the voxels of each class on the GPU that holds them, so that only the counts go to the host."""

import numpy as np
import torch

from monai_ext.metrics.masks import Pair
from monai_ext.transforms.deferred.voxels import indexable


def counts_on_gpu(pair: Pair) -> np.ndarray | None:
    """The predicted, true and common voxels, as (3, case, class).

    None unless both are on one GPU and hold masks or labels. The CPU's path then scores them, or says what is wrong.
    """
    if pair.y.is_cpu or pair.y.device != pair.y_pred.device:
        return None
    counts = []
    for case in zip(indexable(pair.y_pred), indexable(pair.y), strict=True):
        predicted, true = (_checked(pair, values) for values in case)
        if predicted is None or true is None:
            return None
        if predicted.dtype == torch.bool or true.dtype == torch.bool:
            masks = [_as_masks(pair, values) for values in (predicted, true)]
            counts.append(torch.stack([mask.sum(1) for mask in (*masks, masks[0] & masks[1])]))
        else:
            maps = (predicted, true, predicted.masked_fill(predicted != true, pair.classes))
            found = torch.stack([labels[0].bincount(minlength=pair.classes + 1) for labels in maps])
            counts.append(found[:, pair.numbers.start : pair.classes])
    return torch.stack(counts, dim=1).numpy(force=True)


def _checked(pair: Pair, case: torch.Tensor) -> torch.Tensor | None:
    """A row of booleans for each class that is scored, or one row of labels; or None if it holds anything else."""
    if len(case) > 1 or pair.classes == 1:
        rows = case[-len(pair.numbers) :].flatten(1)
        return masks if (masks := rows.bool()) is rows or masks.equal(rows) else None
    row = case.flatten(1)
    labels = row.to(torch.uint8 if pair.classes < 256 else torch.int32)
    least, most = labels.aminmax()
    return labels if (labels is row or labels.equal(row)) and least >= 0 and most < pair.classes else None


def _as_masks(pair: Pair, rows: torch.Tensor) -> torch.Tensor:
    return rows if rows.dtype == torch.bool else rows == torch.tensor(pair.numbers).to(rows)[:, None]
