"""A model against labels."""

from monai_ext.classification.evaluation.run import evaluate

__all__ = ["evaluate"]
