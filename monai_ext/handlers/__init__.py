"""Ignite handlers. A name that is not defined here resolves to the object of that name in ``monai.handlers``."""

from monai_ext._monai.fall_through import fall_through as _fall_through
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

__getattr__ = _fall_through(__name__)
