"""Pack a segmentation network, turn scans into masks with it, and score masks.

`pack`, `predict` and `evaluate` are the commands of the same names, with each flag as a keyword. The last two return
an `~monai_ext.classification.Outcome`.
"""

from monai_ext.segmentation.evaluation.run import evaluate
from monai_ext.segmentation.packing import pack, pack_bundle
from monai_ext.segmentation.prediction import predict

__all__ = ["evaluate", "pack", "pack_bundle", "predict"]
