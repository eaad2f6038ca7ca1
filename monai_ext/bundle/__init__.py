"""Run an unedited MONAI bundle with our classes. Every other name is that of ``monai.bundle``."""

from monai_ext._monai.fall_through import fall_through as _fall_through
from monai_ext.bundle.commands import create_workflow, run, run_workflow
from monai_ext.bundle.parser import ConfigParser
from monai_ext.bundle.workflow import ConfigWorkflow

__all__ = ["ConfigParser", "ConfigWorkflow", "create_workflow", "run", "run_workflow"]

__getattr__ = _fall_through(__name__)
