"""Ignite handlers, one in each file. A name that is not defined here resolves to that of ``monai.handlers``."""

from monai_ext._monai.fall_through import fall_through as _fall_through
from monai_ext.handlers.classification_report import ClassificationReportHandler
from monai_ext.handlers.classification_saver import ClassificationSaver
from monai_ext.handlers.gradient_stats import GradientStatsHandler
from monai_ext.handlers.loop_logger import LoopLogger
from monai_ext.handlers.mask_metrics import HausdorffDistance, MeanDice, MeanIoUHandler, SurfaceDice, SurfaceDistance
from monai_ext.handlers.monitoring import monitor
from monai_ext.handlers.multilabel_report import MultiLabelReportHandler
from monai_ext.handlers.nan_guard import NanGuardHandler
from monai_ext.handlers.prediction_table import PredictionTable
from monai_ext.handlers.regression_report import RegressionReportHandler
from monai_ext.handlers.stats import StatsHandler
from monai_ext.handlers.tensorboard_image import TensorBoardImageHandler
from monai_ext.handlers.tensorboard_stats import TensorBoardStatsHandler
from monai_ext.handlers.tensorboard_volume import TensorBoardVolumeHandler
from monai_ext.handlers.throughput import ThroughputHandler
from monai_ext.handlers.worst_cases import WorstCasesHandler

__all__ = [
    "ClassificationReportHandler",
    "ClassificationSaver",
    "GradientStatsHandler",
    "HausdorffDistance",
    "LoopLogger",
    "MeanDice",
    "MeanIoUHandler",
    "MultiLabelReportHandler",
    "NanGuardHandler",
    "PredictionTable",
    "RegressionReportHandler",
    "StatsHandler",
    "SurfaceDice",
    "SurfaceDistance",
    "TensorBoardImageHandler",
    "TensorBoardStatsHandler",
    "TensorBoardVolumeHandler",
    "ThroughputHandler",
    "WorstCasesHandler",
    "monitor",
]

__getattr__ = _fall_through(__name__)
