"""An evaluation's summary: ``metrics.json``, and one HTML page that needs no other file."""

import base64
import json
from collections.abc import Mapping
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from monai_ext.errors import InputError
from monai_ext.io.atomic import write_files
from monai_ext.jobs.outcome import Outcome

METRICS = "metrics.json"
REPORT = "report.html"

_SIGNATURE = b'<meta name="generator" content="monai-ext evaluate">'
_NAMES_SHOWN = 100


def check_replaceable(folder: Path, overwrite: bool) -> None:
    for path, is_own in ((folder / METRICS, _is_own_metrics), (folder / REPORT, lambda page: _SIGNATURE in page[:200])):
        if not overwrite and path.exists() and not is_own(path.read_bytes()):
            raise InputError(f"{path} exists and is not from evaluate; choose another folder or pass --overwrite")


def remove_summary(folder: Path, *others: str) -> None:
    """It must never describe another table than the one beside it."""
    for name in (METRICS, REPORT, *others):
        (folder / name).unlink(missing_ok=True)


def write_summary(done: Outcome, template: str, facts: Mapping[str, Any], **context: Any) -> None:
    """``template`` is a path in this package, and extends ``jobs/page.html.jinja``."""
    loader = jinja2.PackageLoader("monai_ext", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["png"] = lambda content: f"data:image/png;base64,{base64.b64encode(content).decode()}"
    lists = {"Scans that could not be scored": done.failures, "Scans with warnings": done.warnings}
    facts = {**facts, "Date": f"{date.today()}, with monai-ext {version('monai-ext')}"}
    page = environment.get_template(template).render(
        facts=facts, metrics=done.metrics, lists=lists, most=_NAMES_SHOWN, **{"alerts": ()} | context
    )
    metrics = f"{json.dumps(done.metrics, indent=2)}\n"
    write_files(done.out, {REPORT: page.encode(errors="backslashreplace"), METRICS: metrics.encode()})


def _is_own_metrics(content: bytes) -> bool:
    try:
        keys = set(json.loads(content))
    except (ValueError, TypeError):
        return False
    return {"format", "auc", "confusion"} <= keys or {"format", "dice", "surface_dice"} <= keys
