"""MONAI's workflow for a bundle's config files, on our parser."""

from collections.abc import Sequence
from typing import Any

import monai.bundle
from monai.config import PathLike

from monai_ext.bundle.parser import ConfigParser


class ConfigWorkflow(monai.bundle.ConfigWorkflow):
    """Initialize, run and finalize a bundle's config files, with our classes in place of MONAI's.

    >>> from pathlib import Path
    >>> _ = Path("flip.yaml").write_text("flip: {_target_: Flipd, keys: image}")
    >>> workflow = ConfigWorkflow("flip.yaml", workflow_type=None)
    >>> _ = workflow.initialize()
    >>> workflow.parser.get_parsed_content("flip")
    <monai_ext.transforms...Flipd object at ...>
    """

    def __init__(
        self,
        config_file: str | Sequence[str],
        meta_file: str | Sequence[str] | None = None,
        logging_file: str | bool | None = None,
        init_id: str = "initialize",
        run_id: str = "run",
        final_id: str = "finalize",
        tracking: str | dict | None = None,
        workflow_type: str | None = "train",
        properties_path: PathLike | None = None,
        **override: Any,
    ) -> None:
        named: dict[str, Any] = {"workflow_type": workflow_type, "properties_path": properties_path}
        super().__init__(config_file, meta_file, logging_file, init_id, run_id, final_id, tracking, **named, **override)
        self.parser = ConfigParser(self.parser.get())  # MONAI has read, merged and overridden the config.
