"""Weights to start from: those of one of our models, or of a checkpoint."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai_ext.cohort.numbers import is_numeral
from monai_ext.errors import InputError
from monai_ext.inferers import NnUNetInferer
from monai_ext.io.digests import file_digest
from monai_ext.models.config import DEFAULT_TASK
from monai_ext.models.model import ScanModel, offline
from monai_ext.models.networks.with_variables import image_network
from monai_ext.models.run_folder import WEIGHTS
from monai_ext.models.weights import Weights, load_what_fits, read_checkpoint
from monai_ext.tasks.task import task_in

_CLASS_COUNTS = ("out_channels", "num_classes", "n_classes")
_BLOCK = re.compile(r"(?:^|\.)layer([1-4])\.(\d+)\.conv1\.weight$")


class Start:
    def __init__(self, path: Path, *, trust: bool) -> None:
        self._path, self._task = path, task_in(path) if path.is_dir() else None
        self._model = self._task and self._task.load(path, trust=trust)
        file = path / WEIGHTS if self._model else path
        self._weights, self.digest = read_checkpoint(file), file_digest(file).hexdigest()
        self.learned = self._model.distribution.learned if self._model and self._model.distribution else []

    def preprocessing(self) -> list[dict[str, Any]] | None:
        return self._model.config.preprocessing if self._model else None

    def inputs(self) -> dict[str, Any]:
        """The sections that name its further inputs. Categories are found afresh, unless they look like numbers."""
        if not self._model:
            return {}
        config = self._model.config
        features = [
            one.model_dump() if one.categories and all(map(is_numeral, one.categories)) else one.name
            for one in config.features or ()
        ]
        return {"roi_column": config.roi_column, "roi_class": config.roi_class, "features": features}

    def field_of_view(self, roi_column: str | None) -> list[float] | None:
        """A box that was chosen for a region of interest does not suit whole scans, nor the other way."""
        config = self._model and self._model.config
        return config.field_of_view if config and bool(config.roi_column) == bool(roi_column) else None

    def pet_units(self) -> str | None:
        return self._model.config.units_of_pet if self._model else None

    def patch_size(self) -> list[int] | None:
        """nnU-Net's. Its instance norms have learned the statistics of windows of that size."""
        inferer = self._model and self._model.inferer
        return list(inferer.roi_size) if isinstance(inferer, NnUNetInferer) else None

    def check_columns(self, given: Sequence[str] | None) -> None:
        """Its preprocessing and first layer are made for one order of the channels."""
        if self._model:
            self._model.columns(given)

    def network(self, outputs: int) -> dict[str, Any]:
        """For a config that names none."""
        network = offline(self._model.config.network) if self._model else _resnet_of(self._weights)
        if network is None:
            raise InputError(f"{self._path} is no ResNet in MedicalNet's layout, so the config must name its network")
        if getattr(self._task, "outputs", None) == outputs:
            return network
        if network["_target_"] == "SelectedOutputs":  # A new last layer needs no other order.
            network = network["network"]
        return network | {next((name for name in _CLASS_COUNTS if name in network), _CLASS_COUNTS[0]): outputs}

    def load_into(self, model: ScanModel) -> str:
        """Return a line that says which layers were loaded. The last one is new if it stood for something else."""
        network = image_network(model.network)
        names = [name for name, _ in network.named_parameters()]
        configs = (self._model or model).config, model.config
        before, now = ((config.task or DEFAULT_TASK, config.classes or [], config.label_column) for config in configs)
        head = _layer(names[-1]) if before != now else None
        loaded = load_what_fits(network, self._weights, [name for name in names if _layer(name) == head])
        layers = list(dict.fromkeys(map(_layer, names)))
        new = list(dict.fromkeys(_layer(name) for name in names if name not in loaded))
        if 2 * len(new) > len(layers):
            kind = type(network).__name__
            raise InputError(
                f"{self._path} fits only {len(layers) - len(new)} of {kind}'s {len(layers)} layers, and not {new[0]}"
            )
        return (
            f"Loaded {len(layers) - len(new)} of {len(layers)} layers from {self._path}"
            + f"; new: {', '.join(new)}" * bool(new)
        )


def _layer(parameter: str) -> str:
    return parameter.rpartition(".")[0]


def _resnet_of(weights: Weights) -> dict[str, Any] | None:
    """MONAI's ResNet has MedicalNet's names. Without its decoder, the features are pooled for a new head."""
    blocks = {(int(found[1]), int(found[2])): weights[name] for name in weights if (found := _BLOCK.search(name))}
    stem = next(
        (tensor for name, tensor in weights.items() if name.endswith("conv1.weight") and "layer" not in name), None
    )
    if stem is None or stem.ndim != 5 or any((stage, 0) not in blocks for stage in range(1, 5)):
        return None
    return {
        "_target_": "ResNet",
        "block": "bottleneck" if any(name.endswith("conv3.weight") for name in weights) else "basic",
        "layers": [sum(own == stage for own, _ in blocks) for stage in range(1, 5)],
        "block_inplanes": [len(blocks[stage, 0]) for stage in range(1, 5)],
        "n_input_channels": stem.shape[1],
        "conv1_t_size": stem.shape[2],
        "conv1_t_stride": 2,
        "shortcut_type": "B" if any(".downsample." in name for name in weights) else "A",
        "bias_downsample": any(name.endswith("downsample.0.bias") for name in weights),
        "num_classes": 2,
    }
