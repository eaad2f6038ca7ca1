"""One class for each scan.

`Classifier` holds a model for a program that classifies scans as they come, and `demo` is the command of that name.
`train`, `pack`, `predict`, `evaluate` and `Outcome` are those of ``monai_ext``.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monai_ext.classification.classifier import Classifier, Prediction
    from monai_ext.classification.demonstration.run import demo
    from monai_ext.classification.network import SmallConvNet
    from monai_ext.importers.packing import pack
    from monai_ext.jobs.evaluation import evaluate
    from monai_ext.jobs.outcome import Outcome
    from monai_ext.jobs.prediction import predict
    from monai_ext.training.run import train

__all__ = ["Classifier", "Outcome", "Prediction", "SmallConvNet", "demo", "evaluate", "pack", "predict", "train"]

# Imported on first use, because the registry imports this package for its network alone.
_MODULES = {
    "Classifier": "classifier",
    "Prediction": "classifier",
    "SmallConvNet": "network",
    "demo": "demonstration.run",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}" if name in _MODULES else "monai_ext"), name)
