"""From labelled scans to a model folder."""

from monai_ext.classification.training.run import train

__all__ = ["train"]
