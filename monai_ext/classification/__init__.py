"""One class, several labels or a number for each scan.

`Classifier` holds a model for a program that classifies scans as they come, and `demo` is the command of that name.
`train`, `pack`, `predict`, `evaluate` and `Outcome` are those of ``monai_ext``.
"""

from monai_ext.classification.classifier import Classifier, Prediction
from monai_ext.classification.demonstration.run import demo
from monai_ext.importers.packing import pack
from monai_ext.jobs.evaluation import evaluate
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.prediction import predict
from monai_ext.models.networks.small_convnet import SmallConvNet
from monai_ext.training.run import train

__all__ = ["Classifier", "Outcome", "Prediction", "SmallConvNet", "demo", "evaluate", "pack", "predict", "train"]
