"""A network with its classes and preprocessing, and the folder that stores them."""

import hashlib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from monai_ext import registry
from monai_ext.classification.config import ModelConfig, read_config
from monai_ext.classification.familiarity import Familiar
from monai_ext.classification.hardware import PLAIN_CPU, Hardware
from monai_ext.classification.loading import ScanError
from monai_ext.classification.pipeline import Pipeline
from monai_ext.classification.weights import load_weights, read_checkpoint
from monai_ext.errors import InputError, one_line
from monai_ext.handlers.prediction_table import two_or_more_logits
from monai_ext.io.atomic import write_files
from monai_ext.io.documents import as_yaml
from monai_ext.registry.signatures import parameters_of
from monai_ext.registry.trust import FETCHING_ARGUMENTS

CONFIG = "config.yaml"
WEIGHTS = "weights.safetensors"
RESUME_STATE = "resume.pt"
LOGS = "logs"

NEEDED_SECTIONS = ("classes", "network", "preprocessing")
_FAMILIAR = "training_scans"


class ScanModel:
    """All that prediction needs, built from a config that has the `NEEDED_SECTIONS`."""

    def __init__(self, config: ModelConfig, *, trust: bool, pretrained: bool = False, stored: bool = False) -> None:
        assert config.classes is not None
        assert config.network is not None
        assert config.preprocessing is not None
        self.config = config
        self.classes = config.classes
        self.preprocessing = Pipeline("preprocessing", config.preprocessing, trust=trust, stored=stored)
        self.network = registry.build(config.network if pretrained else offline(config.network), trust=trust)
        if not isinstance(self.network, torch.nn.Module):
            raise InputError(f"network: {config.network['_target_']} does not build a torch module")
        self.network.eval()
        self.channels = channels_of(config.network)
        self.trusted = trust
        self.hardware = PLAIN_CPU
        self.familiar: Familiar | None = None
        self.digest = ""
        """Of an opened folder: it differs between any two models that could give different results."""

    @classmethod
    def open(cls, folder: str | PathLike[str], *, trust: bool, hardware: Hardware = PLAIN_CPU) -> "ScanModel":
        folder = Path(folder)
        if not folder.exists():
            raise InputError(f"the model folder {folder} does not exist")
        if not folder.is_dir():
            raise InputError(f"{folder} is a file, not a model folder; `monai-ext pack` makes one from a checkpoint")
        for name in (CONFIG, WEIGHTS):
            if not (folder / name).is_file():
                unfinished = "; its training has not finished (see --resume)" * (folder / RESUME_STATE).exists()
                raise InputError(f"{folder} is not a model folder: it has no {name}{unfinished}")
        config = read_config(folder / CONFIG, required=NEEDED_SECTIONS)
        try:
            model = cls(config, trust=trust, stored=True)
        except InputError as error:
            raise InputError(f"{folder / CONFIG}: {error}") from error
        load_weights(model.network, read_checkpoint(folder / WEIGHTS), folder / WEIGHTS)
        model.familiar = stored_familiar(folder / WEIGHTS)
        with (folder / WEIGHTS).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(ascii([config.classes, config.network, config.preprocessing, config.augmentation]).encode())
        model.digest = digest.hexdigest()
        model.move_to(hardware)
        return model

    def move_to(self, hardware: Hardware) -> None:
        self.hardware = hardware
        hardware.place(self.network)

    def save(self, folder: Path) -> None:
        # Copies, because safetensors takes neither shared nor channels-last tensors.
        state = self.network.state_dict()
        weights = {key: value.cpu().clone(memory_format=torch.contiguous_format) for key, value in state.items()}
        metadata = {_FAMILIAR: self.familiar.model_dump_json()} if self.familiar else None
        content = safetensors.torch.save(weights, metadata)
        write_files(folder, {WEIGHTS: content, CONFIG: as_yaml(self.config.as_data()).encode()})

    def logits(self, images: torch.Tensor, name: str, run: Callable[[torch.Tensor], Any] | None = None) -> torch.Tensor:
        """Run the network, or what stands in for it, on plain tensors; return one logit for each class and image."""
        if self.channels is not None and images.shape[1] != self.channels:
            raise ScanError(f"{name}: it has {images.shape[1]} channel(s), and the network takes {self.channels}")
        try:
            with self.hardware.autocast():
                output = (self.network if run is None else run)(images.to(self.hardware.device))
        except Exception as error:
            shape = tuple(images.shape[1:])
            raise ScanError(f"{name}: the network fails on its shape {shape}: {one_line(error)}") from error
        if not isinstance(output, torch.Tensor) or output.ndim < 2 or output.shape[2:].numel() != 1:
            gives = f"shape {tuple(output.shape)}" if isinstance(output, torch.Tensor) else type(output).__name__
            raise InputError(f"the network is no classifier: its output is {gives}, not (batch, classes)")
        logits = two_or_more_logits(output.flatten(1).float())
        if logits.shape[1] != len(self.classes):
            raise InputError(f"the network has {output.shape[1]} output(s), but classes lists {len(self.classes)}")
        return logits


def stored_familiar(weights: Path) -> Familiar | None:
    """Return what a safetensors file says of the scans that it was trained on."""
    with safetensors.safe_open(weights, "pt") as file:
        text = (file.metadata() or {}).get(_FAMILIAR)
    try:
        return Familiar.model_validate_json(text) if text else None
    except ValueError as error:
        raise InputError(f"{weights}: its record of the training scans is damaged") from error


def channels_of(network: Mapping[str, Any]) -> int | None:
    """Return how many channels a network's config or defaults say it takes, under either of MONAI's names for that."""
    target = network["_target_"]
    parameters = parameters_of(registry.get(target)) if "." not in target else {}
    arguments = {name: parameter.default for name, parameter in parameters.items()} | dict(network)
    channels = arguments.get("in_channels", arguments.get("n_input_channels"))
    return channels if isinstance(channels, int) else None


def check_free(folder: Path, *, overwrite: bool, also: str = "") -> None:
    """Refuse to write a model into a folder that holds anything, unless asked to."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder")
    if not overwrite and folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; choose another folder or pass --overwrite{also}")


def offline(config: Any) -> Any:
    """Switch off the fetching of pretrained weights, which the model's own are about to replace."""
    if isinstance(config, list):
        return [offline(item) for item in config]
    if not isinstance(config, Mapping):
        return config
    target = config.get("_target_")
    takes = parameters_of(registry.get(target)) if isinstance(target, str) and "." not in target else ()
    off = {name: False if name == "pretrained" else None for name in FETCHING_ARGUMENTS if name in {*takes, *config}}
    return {**{key: offline(value) for key, value in config.items()}, **off}
