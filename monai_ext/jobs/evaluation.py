"""`evaluate`, from its arguments to its files."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from monai_ext import distributed
from monai_ext.cohort.layout import Layout
from monai_ext.io.tables.delimited import column_name
from monai_ext.jobs.leaks import screen
from monai_ext.jobs.opening import opened
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.reports import METRICS, REPORT, headline, relative_to, write_summary
from monai_ext.jobs.resume import open_job
from monai_ext.jobs.runner import closing_lines, run_job
from monai_ext.jobs.subgroups import broken_down, check_subgroups
from monai_ext.models.config import DEFAULT_TASK, ConfigSource, ModelConfig
from monai_ext.models.folder import is_folder_of_masks
from monai_ext.tasks.evaluation import Request
from monai_ext.tasks.task import Options, task_in, task_of

_FORMAT = 1


def evaluate(
    model: str | PathLike[str],
    data: str | PathLike[str],
    out: str | PathLike[str],
    *,
    image_column: str | Sequence[str] | None = None,
    label_column: str | Sequence[str] | None = None,
    roi_column: str | None = None,
    roi_class: str | Sequence[str] | None = None,
    feature_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    split: str | None = None,
    by: str | Sequence[str] | None = None,
    positive_class: str | None = None,
    threshold: float | None = None,
    tolerance: float = 2.0,
    classes: Sequence[str] | None = None,
    config: ConfigSource | None = None,
    scans: str | PathLike[str] | None = None,
    tta: int | None = None,
    folds: int | None = None,
    skip_air: bool = False,
    device: str = "auto",
    precision: str = "fp32",
    backend: str = "auto",
    trust: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """Score the test split, or every scan of data that has no splits.

    It writes ``metrics.json``, ``report.html`` and a table with a row for each scan, and warns if the model learned
    from any of the scans or patients. It resumes and shards as `predict` does, and shares its other arguments.

    Args:
        model: a model folder, or another tool's folder of masks that are named after their scans.
        data: a table with ``image`` and ``label``. For a classifier also a folder for each class or a MedMNIST file,
            and for masks a Decathlon or nnU-Net folder.
        out: the folder to write to.
        label_column: the header of its column of labels, if not ``label`` or the model's own. One for each label of a
            model that has several.
        group_column: the header of its column of patients, or ``none``. By default one that looks like it.
        split_column: the header of its column of splits, or ``none``. By default one that looks like it.
        split: ``train``, ``val``, ``test`` or ``all``. By default the test split, if the data has splits.
        by: the header of a column, such as the site, for each of whose values the scores are also given. Or several.
        positive_class: of two classes, the one that sensitivity is for. By default the model's, or else the second.
        threshold: the probability from which a scan is called positive. By default the model's, if it has one.
        tolerance: how many millimetres a mask's surface may be off, for surface Dice.
        classes: for a folder of masks, the name of each value from 0 on. By default those of the data or its masks.
        config: a file or mapping whose ``labels`` say which structures of the contours are which class.

    Returns:
        An `Outcome` whose ``metrics`` are those of ``metrics.json``. A scan that fails is in its ``failures`` and in no
        metric. A mask that is missing or unusable is in both, and counts as empty.

    Raises:
        InputError: the model, the data or an argument is wrong, a label is none of the model's classes, or ``out``
            holds another evaluation, or files of those names that this job did not write.

    Example:
        >>> done = evaluate("model", "labels.csv", "results", positive_class="patient")
        >>> done.metrics["classes"], done.metrics["split"]
        (['control', 'patient'], 'test')
        >>> low, high = done.metrics["intervals"]["auc"]
        >>> list(evaluate("segmenter", "masks.csv", "mask_results").metrics["per_class"])
        ['core', 'spot']
    """
    source, folder = Path(model), Path(out)
    scoring = positive_class, threshold, tolerance, classes or None
    options = Options(precision, backend, 1 if tta is None else tta, None, *scoring, folds, skip_air, config=config)
    has_model = not is_folder_of_masks(source)
    task = task_in(source, options, tta) if has_model else task_of(ModelConfig(task="segmentation"), source, options)
    table = folder / task.evaluation.table
    with opened(task, source if has_model else None, folder, table, device, trust) as pool:
        columns = pool.model.columns(image_column) if pool else image_column
        more = roi_column, roi_class, feature_column, by
        layout = task.layout(Layout(columns, label_column, group_column, split_column, scans, None, *more))
        evaluation = task.evaluation(task, pool, Request(source, data, split, layout, folder))
        check_subgroups(evaluation.samples)
        subject = {
            "the data": relative_to(folder, Path(data)),
            "the split": evaluation.split or "all",
            "the label column": ", ".join(map(column_name, layout.labels)),
        } | ({} if pool else {"the masks": relative_to(folder, source)})
        files = (METRICS, REPORT, *evaluation.more_tables)
        job = open_job(evaluation.predictor, evaluation.samples, table, overwrite, files, subject)
        done, rows = run_job(job, progress=progress)
        backends = pool.backends() if pool else ""

        def summarise() -> Outcome:
            screened = screen(rows, pool.model if pool else None)
            about = {"model": pool and pool.model.digest, "split": evaluation.split}
            metrics = {"format": _FORMAT, "task": task.config.task or DEFAULT_TASK}
            metrics |= evaluation.figures(screened.scored) | screened.figures | about
            metrics["baselines"] = evaluation.baselines(screened.scored, metrics)
            metrics |= {"by": broken_down(evaluation, screened.scored)} if by else {}
            scored = replace(done, out=folder, count=len(screened.scored), backend=backends, metrics=metrics)
            report = evaluation.report(screened.scored, screened.seen, job.outputs.is_changed)
            write_summary(job, scored, task, report, model, data, screened.lines)
            for line in (*screened.lines, *evaluation.notes()):
                warnings.warn(line, stacklevel=2)
            lines = [*headline(task, metrics), f"Wrote {folder / REPORT}, {folder / METRICS} and {table}."]
            return replace(scored, summary="\n".join(lines + closing_lines(table, backends)))

        return distributed.on_first(summarise)
