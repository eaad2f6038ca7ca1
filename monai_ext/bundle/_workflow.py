"""MONAI's workflow for a bundle's config files, on our parser."""

import functools
from typing import Any

import monai.bundle

from monai_ext.bundle._parser import ConfigParser


class ConfigWorkflow(monai.bundle.ConfigWorkflow):
    """Initialize, run and finalize a bundle's config files, with our classes in place of MONAI's.

    >>> from pathlib import Path
    >>> _ = Path("flip.yaml").write_text("flip: {_target_: Flipd, keys: image}")
    >>> workflow = ConfigWorkflow("flip.yaml", workflow_type=None)
    >>> _ = workflow.initialize()
    >>> workflow.parser.get_parsed_content("flip")
    <monai_ext.transforms...Flipd object at ...>
    """

    @functools.wraps(monai.bundle.ConfigWorkflow.__init__, assigned=())  # For its signature.
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.parser = ConfigParser(self.parser.get())
