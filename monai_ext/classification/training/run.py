"""`train`, from its arguments to its files."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Events
from rich.progress import Progress

from monai_ext import distributed, registry
from monai_ext.classification.augmentation import default_augmentation
from monai_ext.classification.training import defaults, resuming, watching
from monai_ext.classification.training.fitting import Fit, seeded
from monai_ext.classification.training.prepared import PreparedScans
from monai_ext.cohort.labels import class_numbers, classes_of
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.sources import labelled_samples, warn_if_none_exists
from monai_ext.cohort.splits import check_no_conflicts, hold_out
from monai_ext.distributed import rank
from monai_ext.errors import InputError
from monai_ext.io.locks import folder_lock
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.progress import progress_bars
from monai_ext.jobs.threads import torch_threads, usable_cores
from monai_ext.models.config import ConfigSource, ModelConfig, TrainingSettings, check_task, read_config
from monai_ext.models.familiarity import Familiar
from monai_ext.models.folder import LOGS, check_free, save_model
from monai_ext.models.hardware import Hardware
from monai_ext.models.model import ScanModel, channels_of, offline
from monai_ext.models.pipeline import Pipeline

_GRIDS_SEEN = 15


def train(
    data: str | PathLike[str],
    out: str | PathLike[str],
    *,
    val: str | PathLike[str] | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    scans: str | PathLike[str] | None = None,
    config: ConfigSource | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    device: str = "auto",
    precision: str = "fp32",
    trust: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """Fit on the train split, keep the epoch with the best validation AUC, and write a model folder.

    A scan that cannot be used is left out, with a warning. The test split is never read. Under ``torchrun`` every
    process makes this call, and they share each batch.

    Args:
        data: a table with ``image``, ``label`` and perhaps ``split``; a folder for each class; or a MedMNIST file.
        out: the model folder. TensorBoard's logs go to ``logs`` in it.
        val: validation data. Without it, the validation split of ``data``, or else a fifth of each class.
        image_column: the header of a table's column of scans, if not ``image``.
        label_column: the header of its column of labels, if not ``label``.
        group_column: the header of its column of groups, such as patients, if not ``group``.
        scans: the folder in which a table's paths or IDs are looked up, if not the table's own.
        config: a YAML or JSON file, or a mapping. What it leaves out is chosen from the data.
        epochs: overrides the config's.
        seed: overrides the config's; 0 if neither gives one.
        resume: continue the run in ``out`` after its last finished epoch, if there is one.
        device: ``cpu``, ``cuda``, one such as ``cuda:1``, or ``auto`` for CUDA where there is any.
        precision: ``fp32``, or ``bf16`` where the hardware has it. The weights stay in fp32.
        trust: when resuming, let the sections that come from the stored config import code and write files.
        overwrite: write into a folder that is not empty, replacing the model and logs in it.
        progress: show a progress bar and each epoch's scores on standard error.

    Returns:
        An `Outcome` whose ``metrics`` are the kept epoch's on the validation scans, and whose ``failures`` name the
        scans that were left out.

    Raises:
        InputError: the data, the config or an argument is wrong, ``out`` is neither empty nor a run that this one can
            resume, another command is writing it, or training diverges.

    Example:
        >>> done = train("labels.csv", "trained", config={"training": {"batch_size": 4}}, epochs=1)
        >>> done.metrics["epoch"], (done.out / "weights.safetensors").is_file()
        (1, True)
    """
    folder, hardware = Path(out), Hardware.choose(device, precision)
    distributed.join(hardware.device)
    flags = {name: value for name, value in (("epochs", epochs), ("seed", seed)) if value is not None}
    layout = {"image_column": image_column, "label_column": label_column, "group_column": group_column, "scans": scans}
    with distributed.held_by_first(folder_lock(folder)), torch_threads(usable_cores()):
        state = distributed.on_first(lambda: resuming.read_state(folder)) if resume else None
        if state is None:
            distributed.on_first(lambda: check_free(folder, overwrite=overwrite, also="" if resume else " or --resume"))
        own = {} if config is None else read_config(config).as_data()
        stored = resuming.stored_sections(state, own, trust=trust) if state else {}
        settings = {"seed": 0, **stored.get("training", {}), **own.get("training", {}), **flags}
        given = read_config({**stored, **own, "training": settings})
        check_task(given, False, "the config")
        seed = int(settings["seed"])
        samples = _split(data, val, seed, layout)
        warn_if_none_exists(samples)
        distributed.check_alike("config", given.as_data())
        distributed.check_alike("scans", [(sample.name, sample.label, sample.split) for sample in samples])
        with seeded(seed), progress_bars(progress and rank() == 0) as bars:
            return _train(folder, *_complete(given, samples, bars), state, hardware, bars)


def _train(
    folder: Path,
    config: ModelConfig,
    scans: PreparedScans,
    state: dict[str, Any] | None,
    hardware: Hardware,
    bars: Progress,
) -> Outcome:
    if state is not None:
        resuming.check_same_run(state, config, scans, folder)
    model = ScanModel(config, trust=True, pretrained=state is None)
    if not any(parameter.requires_grad for parameter in model.network.parameters()):
        raise InputError(f"network: {type(model.network).__name__} has no weights to train")
    model.familiar = Familiar.of([scan.traits for scan in scans.train])
    model.move_to(hardware)
    doubts = tuple(
        f"{scan.sample.name}: {'; '.join(found)}"
        for scan in (*scans.train, *scans.val)
        if (found := model.familiar.doubts(scan.traits))
    )
    with distributed.gradient_group(hardware.device) as group:
        fit = Fit(model, scans, Pipeline("augmentation", config.augmentation or [], trust=True), group)
        fit.rehearse()
        handlers = watching.configured_handlers(config)
        if rank() == 0:
            for line in (*(f"leaving out {failure}" for failure in scans.failures), *doubts):
                warnings.warn(line, stacklevel=3)

        def save_state() -> None:
            distributed.on_first(lambda: resuming.write_state(folder, config, scans, fit.state_dict()))

        if state is None:
            save_state()
            distributed.on_first(lambda: watching.clear_logs(folder / LOGS))
        else:
            resuming.restore(fit, state, folder)
        start = f"after epoch {state['epoch']}" if state else "from the start"
        bars.console.print(f"Training {start} on {len(scans.train)} scans, validating on {len(scans.val)}")
        watching.log_to_tensorboard(fit, model, folder / LOGS)
        watching.show_progress(fit, bars)
        fit.trainer.add_event_handler(Events.EPOCH_COMPLETED, save_state)
        with watching.attached(handlers, fit.trainer):
            fit.run()

    distributed.on_first(lambda: save_model(model, folder))
    return Outcome(
        out=folder,
        count=len(scans.train),
        failures=tuple(scans.failures),
        warnings=doubts,
        backend="torch",
        metrics=fit.best_metrics,
    )


def _split(
    data: str | PathLike[str], val: str | PathLike[str] | None, seed: int, layout: dict[str, Any]
) -> list[Sample]:
    samples = labelled_samples(data, ["train", "val"] if val is None else ["train"], **layout)
    if all(sample.split == "val" for sample in samples):
        raise InputError(f"{data} has splits, but no train split")
    if val is None:
        return samples if any(sample.split == "val" for sample in samples) else hold_out(samples, seed)
    samples = [replace(sample, split="train") for sample in samples]
    samples += [replace(sample, split="val") for sample in labelled_samples(val, ["val"], **layout)]
    check_no_conflicts(samples)
    return samples


def _complete(given: ModelConfig, samples: list[Sample], bars: Progress) -> tuple[ModelConfig, PreparedScans]:
    """Preprocess the scans, and choose from them whatever the config leaves out."""
    classes = given.classes or classes_of(samples)
    labels = class_numbers(samples, classes)
    with seeded(0):  # Built and dropped, to meet a wrong name or argument before the scans are read.
        Pipeline("augmentation", given.augmentation or [], trust=True)
        registry.build(offline(given.network))
    channels = channels_of(given.network) if given.network else None
    preprocessing = given.preprocessing
    if preprocessing is None:
        preprocessing = defaults.default_preprocessing([sample for sample in samples if sample.split == "train"])
    scans = PreparedScans(labels, Pipeline("preprocessing", preprocessing, trust=True), channels, bars)
    scans.check_enough(classes)

    channels, *size = scans.train[0].shape
    affines = [scans.batch([scan])["image"].affine[0].numpy() for scan in scans.train[:_GRIDS_SEEN]]
    affine = sorted(affines, key=np.linalg.det)[len(affines) // 2]
    network = given.network or defaults.default_network(channels, size, len(classes))
    counted = [scan.label for scan in scans.train]
    full = ModelConfig(
        classes=classes,
        network=network,
        preprocessing=preprocessing,
        augmentation=default_augmentation(size, affine) if given.augmentation is None else given.augmentation,
        handlers=given.handlers or [],
        training=defaults.completed_training(given.training or TrainingSettings(), counted, network),
    )
    return full, scans
