"""Train a 3D classifier, or pack one you have, and run it over scans.

`train`, `pack`, `predict`, `evaluate` and `demo` are the commands of the same names, with each flag as a keyword.
`Classifier` holds a model for a program that classifies scans as they come.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monai_ext.classification.classifier import Classifier, Prediction
    from monai_ext.classification.demonstration.run import demo
    from monai_ext.classification.evaluation.run import evaluate
    from monai_ext.classification.network import SmallConvNet
    from monai_ext.classification.packing import pack
    from monai_ext.classification.prediction import predict
    from monai_ext.classification.training.run import train
    from monai_ext.jobs.outcome import Outcome

__all__ = ["Classifier", "Outcome", "Prediction", "SmallConvNet", "demo", "evaluate", "pack", "predict", "train"]

# Imported on first use, because the registry imports this package for its network alone.
_MODULES = {
    "Classifier": "classification.classifier",
    "Outcome": "jobs.outcome",
    "Prediction": "classification.classifier",
    "SmallConvNet": "classification.network",
    "demo": "classification.demonstration",
    "evaluate": "classification.evaluation",
    "pack": "classification.packing",
    "predict": "classification.prediction",
    "train": "classification.training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"monai_ext.{_MODULES[name]}"), name)
