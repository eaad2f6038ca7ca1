"""Train a 3D classifier, or pack one you have, and run it over scans.

`train`, `pack`, `predict`, `evaluate` and `demo` are the commands of the same names, with each flag as a keyword.
`Classifier` holds a model for a program that classifies scans as they come.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monai_ext.classification.classifier import Classifier, Prediction
    from monai_ext.classification.demonstration import demo
    from monai_ext.classification.evaluation import evaluate
    from monai_ext.classification.network import SmallConvNet
    from monai_ext.classification.outcome import Outcome
    from monai_ext.classification.packing import pack
    from monai_ext.classification.prediction import predict
    from monai_ext.classification.training import train

__all__ = ["Classifier", "Outcome", "Prediction", "SmallConvNet", "demo", "evaluate", "pack", "predict", "train"]

# Imported on first use, because the registry imports this package for its network alone.
_MODULES = {
    "Classifier": "classifier",
    "Outcome": "outcome",
    "Prediction": "classifier",
    "SmallConvNet": "network",
    "demo": "demonstration",
    "evaluate": "evaluation",
    "pack": "packing",
    "predict": "prediction",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
