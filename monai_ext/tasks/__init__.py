"""What `train`, `predict`, `evaluate` and `pack` know of a kind of problem. Subclass `ScanTask` to add one."""

from monai_ext.tasks.scan_task import ScanTask

__all__ = ["ScanTask"]
