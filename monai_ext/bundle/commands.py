"""MONAI's functions that run a bundle, each told to use our workflow."""

import copy
from collections.abc import Sequence
from pydoc import locate
from typing import Any

import monai.bundle
from monai.bundle import BundleWorkflow

from monai_ext.bundle.workflow import ConfigWorkflow


def run(
    run_id: str | None = None,
    init_id: str | None = None,
    final_id: str | None = None,
    meta_file: str | Sequence[str] | None = None,
    config_file: str | Sequence[str] | None = None,
    logging_file: str | None = None,
    tracking: str | dict | None = None,
    args_file: str | None = None,
    **override: Any,
) -> None:
    """Run a bundle's config files with our classes. The arguments are those of ``monai.bundle.run``.

    >>> from pathlib import Path
    >>> _ = Path("flip.yaml").write_text("{flip: {_target_: Flipd, keys: image}, run: $print(@flip)}")
    >>> run(config_file="flip.yaml")
    <monai_ext.transforms...Flipd object at ...>
    """
    override["workflow_name"] = _workflow(override.get("workflow_name"), args_file)
    monai.bundle.run(run_id, init_id, final_id, meta_file, config_file, logging_file, tracking, args_file, **override)


def run_workflow(
    workflow_name: str | BundleWorkflow | None = None, args_file: str | None = None, **kwargs: Any
) -> None:
    """Run a workflow, by default our `ConfigWorkflow`. The arguments are those of ``monai.bundle.run_workflow``.

    >>> from pathlib import Path
    >>> _ = Path("flip.yaml").write_text("{flip: {_target_: Flipd, keys: image}, run: $print(@flip)}")
    >>> run_workflow(config_file="flip.yaml")
    <monai_ext.transforms...Flipd object at ...>
    """
    monai.bundle.run_workflow(_workflow(workflow_name, args_file), args_file, **kwargs)


def create_workflow(
    workflow_name: str | BundleWorkflow | None = None,
    config_file: str | Sequence[str] | None = None,
    args_file: str | None = None,
    **kwargs: Any,
) -> Any:
    """Return an initialized workflow, by default our `ConfigWorkflow`. The arguments are MONAI's.

    >>> import warnings
    >>> from pathlib import Path
    >>> _ = Path("flip.yaml").write_text("flip: {_target_: Flipd, keys: image}")
    >>> with warnings.catch_warnings():  # MONAI warns that a config can run code.
    ...     warnings.simplefilter("ignore")
    ...     create_workflow(config_file="flip.yaml").parser.get_parsed_content("flip")
    <monai_ext.transforms...Flipd object at ...>
    """
    return monai.bundle.create_workflow(_workflow(workflow_name, args_file), config_file, args_file, **kwargs)


def _workflow(name: Any, args_file: Any) -> Any:
    """Return our workflow where MONAI would use its own, and any other as it was named."""
    if name is None:
        name = monai.bundle.update_kwargs(copy.copy(args_file)).get("workflow_name", "ConfigWorkflow")
    named = locate(name) if isinstance(name, str) and name.startswith("monai.") else name
    return ConfigWorkflow if named in ("ConfigWorkflow", monai.bundle.ConfigWorkflow) else name
