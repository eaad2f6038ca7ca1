"""A mask for each scan.

`demo` is the command ``demo --task segmentation``. `pack`, `pack_bundle`, `predict` and `evaluate` are those of
``monai_ext``.
"""

from monai_ext.importers.packing import pack, pack_bundle
from monai_ext.jobs.evaluation import evaluate
from monai_ext.jobs.prediction import predict
from monai_ext.segmentation.demonstration.run import demo

__all__ = ["demo", "evaluate", "pack", "pack_bundle", "predict"]
