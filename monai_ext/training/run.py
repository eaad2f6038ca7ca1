"""`train`, from its arguments to its files."""

import math
import time
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from monai_ext import distributed, registry
from monai_ext.checks import at_least, one_of
from monai_ext.cohort.layout import Layout, image_names
from monai_ext.distributed import rank
from monai_ext.errors import InputError
from monai_ext.io.locks import folder_lock
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.progress import progress_bars
from monai_ext.jobs.threads import torch_threads, usable_cores
from monai_ext.models.config import DEFAULT_TASK, ConfigSource, ModelConfig, name_of, read_config
from monai_ext.models.folder import check_no_model
from monai_ext.models.hardware import Hardware, has_bf16
from monai_ext.models.out_of_distribution import modalities_of
from monai_ext.models.run_folder import OUT_OF_FOLD, RunFolder
from monai_ext.tasks.baselines import verdicts
from monai_ext.tasks.task import task_of
from monai_ext.training import monitoring, resuming
from monai_ext.training.batches import default_workers
from monai_ext.training.budget import Budget
from monai_ext.training.fine_tuning import Start
from monai_ext.training.folds import cross_validate
from monai_ext.training.inputs import with_inputs
from monai_ext.training.prepared import PreparedScans, targets_of
from monai_ext.training.seeds import seeded
from monai_ext.training.session import Session
from monai_ext.training.splitting import listed_samples, prepare_apart
from monai_ext.wording import counted

_GRIDS_SEEN = 15
_RECOGNISED = ("multilabel", "segmentation", "regression")
_FITTED = ("balance", "calibration", "members", "label_scale", "thresholds")
_PRECISIONS = ("auto", "fp32", "bf16")


def train(
    data: str | PathLike[str],
    out: str | PathLike[str],
    *,
    val: str | PathLike[str] | None = None,
    task: str | None = None,
    image_column: str | Sequence[str] | None = None,
    label_column: str | Sequence[str] | None = None,
    roi_column: str | None = None,
    roi_class: str | Sequence[str] | None = None,
    roi_size: float | None = None,
    feature_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    scans: str | PathLike[str] | None = None,
    config: ConfigSource | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    folds: int | None = None,
    weights: str | PathLike[str] | None = None,
    positive_class: str | None = None,
    threshold: float | str | None = None,
    calibrate: bool = False,
    resume: bool = False,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    trust: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """Fit a network on the train split, score it on the validation scans, and write a model folder.

    A scan that cannot be used is left out with a warning, except that a segmenter refuses to start. The test split's
    scans are never read. Under ``torchrun`` every process makes this call, and they share each batch. The arguments
    that are not listed are those of `predict`.

    Args:
        data: a table with ``image``, ``label`` and perhaps ``split``; a folder for each class; a MedMNIST file; or
            a Decathlon or nnU-Net folder.
        out: the model folder, which is safe to share. Logs, tables and the state to resume from hold patient data, and
            go to a folder beside it, with ``.run`` added to its name.
        val: validation data. Without it, the validation split of ``data``, or else up to a fifth of it.
        task: the registered task to learn. By default the config's, or else ``segmentation`` for masks,
            ``regression`` for measurements, ``multilabel`` for several columns, and otherwise ``classification``.
        label_column: the header of a table's column of labels, if not ``label``. Several must be yes-or-no columns.
        roi_column: the header of its column of masks. The network then sees a box about each, and not the whole scan.
        roi_class: the names or values in those masks that make up the region, if not all.
        roi_size: the side of that box in millimetres. By default it is chosen to hold the training regions.
        feature_column: the headers of its columns of clinical variables, which may be numbers or categories.
        group_column: the header of its column of groups, such as patients, or ``none``. By default ``group``, or one
            such as ``patient_id``.
        split_column: the header of its column of splits, or ``none``. By default ``split``, or one such as ``set``.
        config: a YAML or JSON file, or a mapping. What it leaves out is chosen from the data.
        epochs: overrides the config's.
        minutes: how long the whole call should take. It times a few steps, and stores how many fit in the config.
        seed: overrides the config's; 0 if neither gives one.
        folds: cross-validate over all but the test split, and make the model an ensemble of this many networks.
        weights: a model folder or a checkpoint to fine-tune.
        positive_class: of two classes, the one that sensitivity and the threshold are for. By default the second,
            but a threshold needs it named unless the config lists the classes.
        threshold: the probability from which a scan is called positive; or ``youden`` or one such as
            ``sensitivity=0.9``, to choose it on the validation scans.
        calibrate: fit the probabilities to the validation scans' frequencies.
        resume: continue the run in ``out`` after its last finished epoch, if there is one.
        precision: ``fp32``, or ``bf16`` where the hardware has it. The weights stay in fp32. By default the config's,
            or else bf16 for a segmenter and fp32 for other tasks.
        workers: how many processes make the batches, which does not change them. By default one for every second core
            beside a GPU, or every eighth without, up to 8, and at least one if the scans do not fit in memory.
        trust: when resuming or fine-tuning, let the sections of a stored config import code and write files.
        overwrite: write into a folder that is not empty, replacing the model and its run once the new one is whole.
        progress: show a progress bar and each epoch's scores on standard error.

    Returns:
        An `Outcome` whose ``metrics`` are the kept epoch's on the validation scans, or with ``folds`` those of
        ``cross_validation.json``, and whose ``failures`` name the scans that could not be used. ``left_out`` in
        its ``metrics`` counts those, and the training scans that repeat a validation scan.

    Raises:
        InputError: the data, the config or an argument is wrong, ``out`` is neither empty nor a run that this one can
            resume, another command is writing it, or training diverges.

    Example:
        >>> done = train("labels.csv", "trained", config={"training": {"batch_size": 4}}, epochs=1)
        >>> done.metrics["epoch"], (done.out / "weights.safetensors").is_file()
        (1, True)
    """
    folder, started = Path(out), time.monotonic()
    hardware = Hardware.choose(device, "fp32" if one_of("precision", precision, _PRECISIONS) == "auto" else precision)
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"minutes must be a positive number, not {minutes}")
    if minutes and epochs:
        raise InputError("--minutes and --epochs both set how long to train; pass one of them")
    distributed.join(hardware.device)
    flags = {"epochs": epochs, "seed": seed, "folds": folds, "calibrate": calibrate or None}
    at_least("workers", workers or 0, 0)
    with distributed.held_by_first(folder_lock(folder)), torch_threads(usable_cores()):
        state = distributed.on_first(lambda: resuming.read_state(RunFolder(folder).to_resume())) if resume else None
        may_replace, also = overwrite or state is not None, "" if resume else " or --resume"
        distributed.on_first(lambda: check_no_model(folder, overwrite=may_replace, also=also))
        own = {} if config is None else _sections_of(read_config(config))
        stored = resuming.stored_sections(state, own, trust=trust) if state else {}
        if minutes and state:  # As at its start, the budget goes before the config's counts.
            flags |= {name: stored["training"].get(name) for name in ("epochs", "steps_per_epoch")}
        given = _merged(stored, own | ({"task": task} if task else {}), flags, positive_class, threshold, image_column)
        columns = image_column or given.image_columns, label_column or given.label_column
        layout, is_named = Layout(*columns, group_column, split_column, scans), bool(task or own.get("task") or state)
        if not is_named:
            given = given.model_copy(update={"task": _task_for(data, layout, given)})
        with seeded(0):  # It builds a network.
            start = None if weights is None else Start(Path(weights), trust=trust)
        given = with_inputs(given, start, roi_column, roi_class, roi_size, feature_column)
        chosen = task_of(given, name_of(config or {}))
        if chosen.training is None:
            raise InputError(f"train cannot learn {given.task}; train the network elsewhere, and pack it")
        budget = Budget(minutes, started) if minutes and state is None else None
        training = chosen.training(chosen, _in_precision(hardware, precision, chosen), budget and minutes)
        is_old, seed = resuming.is_from_0_1(state), training.task.config.training.seed
        training.is_named = is_named
        samples = listed_samples(training, data, val, chosen.layout(layout))
        distributed.check_alike("config", [given.as_data(), start and start.digest])
        distributed.check_alike(
            "scans", [(sample.name, sample.label, sample.split, *sample.features) for sample in samples]
        )
        with seeded(seed), progress_bars(progress and rank() == 0) as bars, RunFolder(folder).scratch() as scratch:
            training.read_labels(
                samples, "classes" not in own and not is_old and (state is None or threshold is not None)
            )
            prepared = prepare_apart(training, samples, start, scratch, bars, is_old)
            if workers is None:
                workers = default_workers(hardware.device, reads_disk=prepared.reads_disk)
            session = Session(folder, training, start, budget, bars, workers, state is not None, is_old)
            return _train(session, prepared, state)


def _sections_of(config: ModelConfig) -> dict[str, Any]:
    """The preprocessing in a config of format 1 was made for PET as it is stored."""
    is_settled = config.format == 1 and config.preprocessing
    return config.as_data() | ({"pet_units": config.units_of_pet} if is_settled else {})


def _task_for(data: str | PathLike[str], layout: Layout, config: ModelConfig) -> str | None:
    """The other tasks of ours go before the default. Those of other packages must be named."""
    names = [name for name in _RECOGNISED if not (name == "regression" and config.classes)]
    tasks: dict[str, Any] = {name: registry.get(name) for name in names}
    return next((name for name, task in tasks.items() if task.training.recognises(data, layout)), None)


def _in_precision(hardware: Hardware, flag: str, task: Any) -> Hardware:
    """The flag goes before the config, and that before the task's preference. A task with one stores the outcome."""
    settings, prefers = task.config.training, task.training.prefers_bf16
    if flag == "auto":
        wanted = settings.precision or ("bf16" if prefers and has_bf16(hardware.device) else "fp32")
        hardware = Hardware.choose(str(hardware.device), wanted)
    if prefers or settings.precision:
        task.update(training=settings.model_copy(update={"precision": distributed.gathered(hardware.precision)[0]}))
    return hardware


def _merged(
    stored: dict[str, Any],
    own: dict[str, Any],
    flags: dict[str, Any],
    positive_class: str | None,
    threshold: float | str | None,
    image_column: str | Sequence[str] | None,
) -> ModelConfig:
    """Flags go before the config, and that before a resumed run's. What was fitted to another model is dropped."""
    settings = {"seed": 0, **stored.get("training", {}), **own.get("training", {})}
    settings |= {name: value for name, value in flags.items() if value is not None}
    if threshold is not None:
        is_rule = isinstance(threshold, str) and threshold[:1].isalpha()
        settings["threshold"], own = (threshold, own) if is_rule else (None, own | {"threshold": threshold})
    sections = {**stored, **own, "training": settings, **dict.fromkeys(_FITTED)}
    sections |= {"threshold": None} if settings.get("threshold") else {}
    sections |= {} if positive_class is None else {"positive_class": positive_class}
    if image_column:
        sections["image_columns"] = list(image_column) if len(image_names(image_column)) > 1 else None
    given = read_config(sections | ({"task": None} if sections.get("task") == DEFAULT_TASK else {}))
    monitoring.check_handlers(given)
    return given


def _train(session: Session, scans: PreparedScans, state: dict[str, Any] | None) -> Outcome:
    task = session.training.task
    modalities = modalities_of([scan.statistics for scan in (*scans.train, *scans.val)])
    task.update(modalities=modalities or task.config.modalities)
    for own in (own for own in modalities or () if len(own) > 1 and rank() == 0):
        warnings.warn(f"one channel holds {' and '.join(own)} scans; index --modality keeps one kind", stacklevel=3)
    has_folds = bool(task.config.training.folds)
    affines = [scans.items[scan.place]["image"].affine.numpy() for scan in scans.train[:_GRIDS_SEEN]]
    affine, held = sorted(affines, key=np.linalg.det)[len(affines) // 2], scans.train if has_folds else scans.val
    session.training.complete([scan.shape for scan in scans.train], affine, targets_of(scans.train))
    session.training.check_held_out(targets_of(held))
    task.update(handlers=task.config.handlers or [], **{"balance": None} if session.is_from_0_1 else {})
    doubts = scans.doubts(session.training)
    lines = [f"leaving out {failure}" for failure in scans.left_out]
    lines += [f"{line}, so it counts as a gap in validation" for line in scans.unseen]
    for line in (*lines, *doubts, *scans.duplicates()) * (rank() == 0):
        warnings.warn(line, stacklevel=3)
    for line in session.training.choices():
        session.bars.console.print(line)
    metrics = cross_validate(session, scans, state) if has_folds else session.train_once(scans, state)
    return Outcome(
        out=session.folder,
        count=len(scans.train),
        failures=tuple(scans.failures),
        warnings=(*scans.copies, *doubts),
        backend="torch",
        metrics=metrics,
        summary=distributed.on_first(lambda: _summary(session, metrics)),
    )


def _summary(session: Session, metrics: dict[str, Any]) -> str:
    task, folds = session.training.task, enumerate(metrics.get("folds", ()), start=1)
    lines = [f"Fold {number}: {task.headline(fold)} on {counted(fold['count'], 'scan')}." for number, fold in folds]
    scores = f"{task.headline(metrics)} on {counted(metrics['count'], 'scan' if lines else 'validation scan')}"
    if lines:
        lines.append(f"Pooled: {scores}, which are in {RunFolder(session.folder).path / OUT_OF_FOLD}.")
    else:
        lines.append(f"Kept epoch {metrics['epoch']}: {scores}.")
    if left_out := metrics["left_out"]:
        lines[-1] += f" {counted(left_out, 'scan was', 'scans were')} left out, as named above."
    return "\n".join(
        [
            *lines,
            *task.remarks(metrics),
            *verdicts(task, metrics),
            *session.training.validation.remarks(),
            f"Wrote the model to {session.folder}.",
        ]
    )
