"""Datasets that read a patch without copying the scan, and their loader. Every other name is that of ``monai.data``."""

from monai_ext._monai.fall_through import fall_through as _fall_through
from monai_ext.data.collation import list_data_collate
from monai_ext.data.in_memory import CacheDataset
from monai_ext.data.loader import DataLoader, ThreadDataLoader
from monai_ext.data.on_disk import PersistentDataset
from monai_ext.data.uncached import ArrayDataset, Dataset, ImageDataset

__all__ = [
    "ArrayDataset",
    "CacheDataset",
    "DataLoader",
    "Dataset",
    "ImageDataset",
    "PersistentDataset",
    "ThreadDataLoader",
    "list_data_collate",
]

__getattr__ = _fall_through(__name__)
