"""The folder that stores a model."""

import hashlib
import warnings
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from monai_ext.checks import check_not_file
from monai_ext.errors import InputError
from monai_ext.io.atomic import write_files
from monai_ext.io.digests import file_digest
from monai_ext.io.documents import as_yaml
from monai_ext.io.images.formats import DICOM, format_of, stem_of
from monai_ext.io.locks import LOCK
from monai_ext.models.config import DEFAULT_TASK, ModelConfig, read_config
from monai_ext.models.model import ScanModel
from monai_ext.models.out_of_distribution import TrainingDistribution
from monai_ext.models.run_folder import CONFIG, WEIGHTS, RunFolder, is_run_folder, state_of
from monai_ext.models.sharing import shareable
from monai_ext.models.weights import load_weights, read_checkpoint
from monai_ext.registry.stored_code import archive_of

_DISTRIBUTION = "training_scans"
_MASK_RULES = ("labels", "largest_component", "mirror_axes", "averaging")
_INPUTS_AND_SCALES = ("features", "roi_column", "roi_class", "field_of_view", "label_scale", "thresholds")


def stored_config(folder: Path) -> ModelConfig:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a model folder; `monai-ext pack` makes one from a checkpoint")
    for name in (CONFIG, WEIGHTS):
        if (folder / name).is_file():
            continue
        if is_run_folder(folder):
            raise InputError(f"{folder} is a run folder; the model folder is beside it, without .run in its name")
        unfinished = "; its training has not finished (see --resume)" * bool(RunFolder(folder).to_resume())
        if not folder.exists():
            raise InputError(f"the model folder {folder} does not exist{unfinished}")
        raise InputError(f"{folder} is not a model folder: it has no {name}{unfinished}")
    return read_config(folder / CONFIG)


def load_model(model: ScanModel, folder: Path) -> None:
    """Give a model that was built from the folder's config its weights, its training distribution and its digest."""
    config = model.config
    load_weights(model.network, read_checkpoint(folder / WEIGHTS), folder / WEIGHTS)
    model.distribution, digest = _stored_distribution(folder / WEIGHTS), file_digest(folder / WEIGHTS)
    if model.distribution and (patients := RunFolder(folder).patients().get(digest.hexdigest())):
        model.distribution = model.distribution.with_patients(patients)
    digest.update(ascii([config.classes, config.network, config.preprocessing, config.augmentation]).encode())
    if config.task not in (None, DEFAULT_TASK):
        digest.update(ascii([config.task, config.inferer, *(config.postprocessing or ())]).encode())
    if config.threshold is not None or config.calibration:
        digest.update(ascii([config.positive_class, config.threshold, config.as_data().get("calibration")]).encode())
    if config.suv:
        digest.update(b"suv")
    if config.balance:
        digest.update(ascii(config.balance.model_dump()).encode())
    if mask_rules := [(key, value) for key, value in config.as_data().items() if key in _MASK_RULES and value]:
        digest.update(ascii(mask_rules).encode())
    if inputs := [(key, value) for key, value in config.as_data().items() if key in _INPUTS_AND_SCALES]:
        digest.update(ascii(inputs).encode())
    model.digest = digest.hexdigest()


def is_folder_of_masks(folder: Path) -> bool:
    """As far as can be told without reading any: it has scans, and no part of a model."""
    is_model = is_model_folder(folder) or (folder / CONFIG).exists()
    return folder.is_dir() and not is_model and any(stem_of(p.name) or format_of(p) == DICOM for p in folder.rglob("*"))


def save_model(model: ScanModel, folder: Path) -> None:
    """The hashes of patients' IDs go to the run folder, where the earlier model's stay until this one is whole."""
    # Copies, because safetensors takes neither shared nor channels-last tensors.
    state = model.network.state_dict()
    weights = {key: value.cpu().clone(memory_format=torch.contiguous_format) for key, value in state.items()}
    distribution, run = model.distribution, RunFolder(folder)
    hashes = [sorted(record.patients) for record in distribution.learned] if distribution else []
    metadata = (
        {_DISTRIBUTION: distribution.with_patients([[]] * len(hashes)).model_dump_json()} if distribution else None
    )
    content = safetensors.torch.save(weights, metadata)
    patients = {hashlib.sha256(content).hexdigest(): hashes} if any(hashes) else {}
    run.store_patients(run.patients() | patients)
    config = shareable(model.config)
    write_files(folder, files := {WEIGHTS: content, **archive_of(config), CONFIG: as_yaml(config).encode()})
    run.store_patients(patients)
    if others := sorted({entry.name for entry in folder.iterdir()} - {*files, LOCK}):
        warnings.warn(
            f"{folder} also holds {', '.join(others[:5])}, which the model does not need; "
            f"share only {' and '.join(reversed(files))}",
            stacklevel=2,
        )


def check_free(folder: Path, *, overwrite: bool, also: str = "") -> None:
    """Refuse to write a model into a folder that holds anything, unless asked to."""
    check_not_file(folder)
    if not overwrite and folder.is_dir() and any(entry.name != LOCK for entry in folder.iterdir()):
        raise InputError(f"{folder} is not empty; choose another folder or pass --overwrite{also}")


def check_no_model(folder: Path, *, overwrite: bool, also: str = "") -> None:
    """As `check_free`, for a model folder and its run folder."""
    check_free(folder, overwrite=overwrite, also=also)
    run = RunFolder(folder)
    run.check_ours()
    if not overwrite and run.holds_a_run():
        raise InputError(f"{run.path} holds an earlier run; choose another folder or pass --overwrite{also}")


def is_model_folder(folder: Path) -> bool:
    return (folder / WEIGHTS).exists() or bool(state_of(folder))


def _stored_distribution(weights: Path) -> TrainingDistribution | None:
    """Return what a safetensors file says of the scans that it was trained on."""
    with safetensors.safe_open(weights, "pt") as file:
        text = (file.metadata() or {}).get(_DISTRIBUTION)
    try:
        return TrainingDistribution.model_validate_json(text) if text else None
    except ValueError as error:
        raise InputError(f"{weights}: its record of the training scans is damaged") from error
