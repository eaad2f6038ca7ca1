"""Scans and tables on disk."""

from monai_ext.io.images.scans import read_scan

__all__ = ["read_scan"]
