"""The whole workflow on one brain, offline."""

from monai_ext.classification.demonstration.run import demo

__all__ = ["demo"]
