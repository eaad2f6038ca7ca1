"""An evaluation's summary: ``metrics.json``, and one HTML page that needs no other file."""

import base64
import json
import os
from collections.abc import Mapping
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from monai_ext.io.tables.delimited import column_name
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.resume import Job

METRICS = "metrics.json"
REPORT = "report.html"

_NAMES_SHOWN = 100


def subject_of(
    folder: Path, data: str | os.PathLike[str], split: str | None, label_column: str | None
) -> dict[str, str]:
    """What an evaluation's figures describe. Another's would replace them, though its scans may be the same."""
    return {
        "the data": relative_to(folder, Path(data)),
        "the split": split or "all",
        "the label column": column_name(label_column or "label"),
    }


def relative_to(folder: Path, path: Path) -> str:
    return os.path.relpath(os.path.realpath(path), os.path.realpath(folder))


def write_summary(
    job: Job, done: Outcome, template: str, facts: Mapping[str, Any], tables: Mapping[str, bytes], **context: Any
) -> None:
    """``template`` is a path in this package, and extends ``jobs/page.html.jinja``."""
    loader = jinja2.PackageLoader("monai_ext", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["png"] = lambda content: f"data:image/png;base64,{base64.b64encode(content).decode()}"
    lists = {"Scans that failed": done.failures, "Scans with warnings": done.warnings}
    facts = {**facts, "Date": f"{date.today()}, with monai-ext {version('monai-ext')}"}
    page = environment.get_template(template).render(
        facts=facts, metrics=done.metrics, lists=lists, most=_NAMES_SHOWN, **{"alerts": ()} | context
    )
    metrics = f"{json.dumps(done.metrics, indent=2)}\n"
    job.outputs.write(done.out, {**tables, REPORT: page.encode(errors="backslashreplace"), METRICS: metrics.encode()})
    if done.metrics["count"]:
        job.outputs.drop_retired(job.summary)
