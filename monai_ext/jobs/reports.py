"""An evaluation's summary: a headline, ``metrics.json``, and one HTML page that needs no other file."""

import json
import os
from collections.abc import Mapping, Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.pages import environment
from monai_ext.jobs.resume import Job
from monai_ext.jobs.subgroups import shortfalls
from monai_ext.tasks.baselines import titles_of, verdicts
from monai_ext.tasks.evaluation import Report
from monai_ext.tasks.task import Task
from monai_ext.wording import counted

METRICS = "metrics.json"
REPORT = "report.html"

_NAMES_SHOWN = 100


def relative_to(folder: Path, path: Path) -> str:
    return os.path.relpath(os.path.realpath(path), os.path.realpath(folder))


def headline(task: Task, metrics: Mapping[str, Any]) -> list[str]:
    """Its first line has all that a reader must know before quoting the scores."""
    count, failed, split, folder = metrics["count"], metrics["failed"], metrics["split"], metrics.get("folder")
    which = {None: "; the data has no splits", "all": " of all splits"}.get(split, f" of the {split} split")
    if folder:
        which = f" of {folder}" + "; imagesTs has no labelsTs" * (split == "train")
    first = f"{task.headline(metrics)} on {f'{count} of ' * bool(failed)}{counted(count + failed, 'scan')}{which}."
    if unusable := metrics.get("unusable"):
        first += f" {unusable_line(unusable, count)}"
    if (overlap := metrics["overlap"] or {}).get("scans"):
        first += f" The model learned from {overlap['scans']} of them, so the figures are too high."
    elif overlap.get("patients"):
        first += f" The model learned from {overlap['patients']} of their patients, so they may be too high."
    may_leak = split != "test" and not any(overlap.values())
    caveat = "If the model was trained on any of them, these figures are too high."
    return [first, *task.remarks(metrics), *verdicts(task, metrics), *shortfalls(task, metrics), *[caveat] * may_leak]


def unusable_line(unusable: int, count: int) -> str:
    verb, counts = ("is", "counts") if unusable == 1 else ("are", "count")
    return f"{unusable} of {counted(count, 'prediction')} {verb} missing or unusable, and {counts} as empty."


def write_summary(
    job: Job, done: Outcome, task: Task, report: Report, source: object, data: object, alerts: Sequence[str]
) -> None:
    """The task's template is a path in this package, and extends ``jobs/page.html.jinja``."""
    metrics, split = done.metrics, done.metrics["split"]
    facts = {"Model": source, "Fingerprint": metrics["model"][:16]} if metrics["model"] else {"Masks": source}
    scans = metrics.get("folder") or {None: "every scan", "all": "all splits"}.get(split, f"{split} split")
    facts |= {"Data": f"{data}, {scans}"} | ({"Passes averaged": metrics["tta"]} if metrics.get("tta", 1) > 1 else {})
    facts |= {"Folds run": f"the first {metrics['folds']}"} if metrics.get("folds") else {}
    facts |= {"Windows of air": "skipped"} if metrics.get("skip_air") else {}
    facts |= {"Date": f"{date.today()}, with monai-ext {version('monai-ext')}"}
    lists = {"Scans that failed": done.failures, "Scans with warnings": done.warnings}
    context = {"task": task, "alerts": [*alerts, *shortfalls(task, metrics)], "unusable_line": unusable_line}
    context |= {"baselines": titles_of(task), "verdicts": verdicts(task, metrics)} if metrics["baselines"] else {}
    template = environment().get_template(task.evaluation.template)
    page = template.render(report.context, facts=facts, metrics=metrics, lists=lists, most=_NAMES_SHOWN, **context)
    texts = {REPORT: page, METRICS: f"{json.dumps(metrics, indent=2)}\n"}
    files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    job.outputs.write(done.out, {**report.tables, **files})
    if metrics["count"]:
        job.outputs.drop_retired(job.summary)
