"""Ignite handlers. A name that is not defined here resolves to the object of that name in ``monai.handlers``."""

import difflib as _difflib
from typing import Any as _Any

import monai.handlers as _monai_handlers

from monai_ext.handlers._classification_report import ClassificationReportHandler
from monai_ext.handlers._classification_saver import ClassificationSaver
from monai_ext.handlers._gradient_stats import GradientStatsHandler
from monai_ext.handlers._loop_logger import LoopLogger
from monai_ext.handlers._monitor import monitor
from monai_ext.handlers._nan_guard import NanGuardHandler
from monai_ext.handlers._stats import StatsHandler
from monai_ext.handlers._tensorboard_image import TensorBoardImageHandler
from monai_ext.handlers._tensorboard_stats import TensorBoardStatsHandler
from monai_ext.handlers._tensorboard_volume import TensorBoardVolumeHandler
from monai_ext.handlers._throughput import ThroughputHandler
from monai_ext.handlers._worst_cases import WorstCasesHandler
from monai_ext.handlers.prediction_table import PredictionTable

__all__ = [
    "ClassificationReportHandler",
    "ClassificationSaver",
    "GradientStatsHandler",
    "LoopLogger",
    "NanGuardHandler",
    "PredictionTable",
    "StatsHandler",
    "TensorBoardImageHandler",
    "TensorBoardStatsHandler",
    "TensorBoardVolumeHandler",
    "ThroughputHandler",
    "WorstCasesHandler",
    "monitor",
]
__all__ += [name for name in vars(_monai_handlers) if not name.startswith("_") and name not in __all__]


def __getattr__(name: str) -> _Any:
    if name in __all__:
        return getattr(_monai_handlers, name)
    close = _difflib.get_close_matches(name, __all__)
    hint = f"; did you mean {', '.join(close)}?" if close else ""
    raise AttributeError(f"neither {__name__} nor monai.handlers has the name {name!r}{hint}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
