"""A mask for each scan. `pack`, `pack_bundle`, `predict` and `evaluate` are those of ``monai_ext``."""

from monai_ext.importers.packing import pack, pack_bundle
from monai_ext.jobs.evaluation import evaluate
from monai_ext.jobs.prediction import predict

__all__ = ["evaluate", "pack", "pack_bundle", "predict"]
