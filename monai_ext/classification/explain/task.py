"""The base of the tasks whose results `--explain` can map."""

from collections.abc import Sequence
from typing import ClassVar

import torch

from monai_ext.classification.explain.maps import Evidence
from monai_ext.classification.explain.predictor import ExplainingPredictor
from monai_ext.tasks.scan_task import ScanTask, Values


class ExplainedTask(ScanTask):
    """Its `values` have a ``spread`` over several passes, with a number for each of the `spread_columns`."""

    uses: ClassVar[tuple[str, ...]] = (*ScanTask.uses, "explain")
    predictor = ExplainingPredictor
    loss_dtype = torch.float64
    verbs = ("Classifying", "Classified")
    spread_columns: Sequence[str]
    maps: Sequence[str] = ("",)
    """For each of a scan's maps, what tells its file from the others."""

    def evidence(self, values: Values, number: int) -> Evidence:
        """What the map of this number shows, for a scan with this result."""
        raise NotImplementedError

    def settings(self) -> dict[str, str]:
        """What the flags have changed of its decisions, for the record of a job."""
        return {}
