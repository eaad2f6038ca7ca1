"""An evaluation's summary: a headline, ``metrics.json``, and one HTML page that needs no other file."""

import base64
import json
import os
from collections.abc import Mapping, Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.resume import Job
from monai_ext.jobs.subgroups import shortfalls
from monai_ext.tasks.baselines import titles_of, verdicts
from monai_ext.tasks.evaluation import Report
from monai_ext.tasks.task import Task
from monai_ext.visualize.render.palette import PALETTE

METRICS = "metrics.json"
REPORT = "report.html"

_NAMES_SHOWN = 100
_COLORS = ["#333333", *(f"#{color.tobytes().hex()}" for color in PALETTE[1:])]


def relative_to(folder: Path, path: Path) -> str:
    return os.path.relpath(os.path.realpath(path), os.path.realpath(folder))


def headline(task: Task, metrics: Mapping[str, Any]) -> list[str]:
    """Its first line has all that a reader must know before quoting the scores."""
    count, failed, split, folder = metrics["count"], metrics["failed"], metrics["split"], metrics.get("folder")
    which = {None: "; the data has no splits", "all": " of all splits"}.get(split, f" of the {split} split")
    if folder:
        which = f" of {folder}" + "; imagesTs has no labelsTs" * (split == "train")
    first = f"{task.headline(metrics)} on {count}{f' of {count + failed}' * bool(failed)} scans{which}."
    if unusable := metrics.get("unusable"):
        first += f" {unusable} of {count} predictions are missing or unusable, and count as empty."
    if (overlap := metrics["overlap"] or {}).get("scans"):
        first += f" The model learned from {overlap['scans']} of them, so the figures are too high."
    elif overlap.get("patients"):
        first += f" The model learned from {overlap['patients']} of their patients, so they may be too high."
    may_leak = split != "test" and not any(overlap.values())
    caveat = "If the model was trained on any of them, these figures are too high."
    return [first, *task.remarks(metrics), *verdicts(task, metrics), *shortfalls(task, metrics), *[caveat] * may_leak]


def write_summary(
    job: Job, done: Outcome, task: Task, report: Report, source: object, data: object, alerts: Sequence[str]
) -> None:
    """The task's template is a path in this package, and extends ``jobs/page.html.jinja``."""
    loader = jinja2.PackageLoader("monai_ext", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["png"] = lambda content: f"data:image/png;base64,{base64.b64encode(content).decode()}"
    metrics, split = done.metrics, done.metrics["split"]
    facts = {"Model": source, "Fingerprint": metrics["model"][:16]} if metrics["model"] else {"Masks": source}
    scans = metrics.get("folder") or {None: "every scan", "all": "all splits"}.get(split, f"{split} split")
    facts |= {"Data": f"{data}, {scans}"} | ({"Passes averaged": metrics["tta"]} if metrics.get("tta", 1) > 1 else {})
    facts |= {"Folds run": f"the first {metrics['folds']}"} if metrics.get("folds") else {}
    facts |= {"Windows of air": "skipped"} if metrics.get("skip_air") else {}
    facts |= {"Date": f"{date.today()}, with monai-ext {version('monai-ext')}"}
    lists = {"Scans that failed": done.failures, "Scans with warnings": done.warnings}
    context = {"task": task, "alerts": [*alerts, *shortfalls(task, metrics)], "colors": _COLORS}
    context |= {"baselines": titles_of(task), "verdicts": verdicts(task, metrics)} if metrics["baselines"] else {}
    page = environment.get_template(task.evaluation.template).render(
        report.context, facts=facts, metrics=metrics, lists=lists, most=_NAMES_SHOWN, **context
    )
    texts = {REPORT: page, METRICS: f"{json.dumps(metrics, indent=2)}\n"}
    files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    job.outputs.write(done.out, {**report.tables, **files})
    if metrics["count"]:
        job.outputs.drop_retired(job.summary)
