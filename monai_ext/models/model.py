"""A network with its classes and preprocessing."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.inferers import Inferer

from monai_ext import registry
from monai_ext.cohort.layout import Columns, image_names
from monai_ext.cohort.loading import ScanError
from monai_ext.errors import InputError, one_line
from monai_ext.io.images.origin import ORIGINS
from monai_ext.io.images.scans import UNORIENTED
from monai_ext.models.config import ModelConfig
from monai_ext.models.field_of_view import doubts_about
from monai_ext.models.hardware import PLAIN_CPU, Hardware
from monai_ext.models.out_of_distribution import ScanStatistics, TrainingDistribution
from monai_ext.models.preprocessing import Preprocessing
from monai_ext.models.variables import Variables
from monai_ext.registry.signatures import parameters_of
from monai_ext.registry.trust import FETCHING_ARGUMENTS
from monai_ext.wording import counted

Run = Callable[..., Any]


class ScanModel:
    """All that prediction needs. `Task.build` makes one of a config."""

    def __init__(self, config: ModelConfig, *, trust: bool, pretrained: bool = False, stored: bool = False) -> None:
        assert config.network is not None
        assert config.preprocessing is not None
        self.config = config
        self.classes = config.classes or []
        self.preprocessing = Preprocessing(config, trust=trust, stored=stored)
        self.network = registry.build(config.network if pretrained else offline(config.network), trust=trust)
        if not isinstance(self.network, torch.nn.Module):
            raise InputError(f"network: {config.network['_target_']} does not build a torch module")
        self.network.eval()
        self.inferer = registry.build(config.inferer, trust=trust)
        if config.inferer and not isinstance(self.inferer, Inferer | None):
            raise InputError(f"inferer: {config.inferer['_target_']} is no inferer; try SlidingWindowInferer")
        self.channels = channels_of(config.network)
        self.trusted = trust
        self.hardware = PLAIN_CPU
        self.distribution: TrainingDistribution | None = None
        self.digest = ""
        """Of an opened folder: it differs between any two models that could give different results."""

    def move_to(self, hardware: Hardware) -> None:
        self.hardware = hardware
        hardware.place(self.network)

    def columns(self, given: Columns) -> Columns:
        """The image columns to read from a table. Those that it was trained on must keep their order."""
        own = self.config.image_columns
        if own and given and image_names(given) != image_names(own) and {*image_names(given)} == {*image_names(own)}:
            raise InputError(f"the model takes the image columns in the order {', '.join(own)}")
        return given or own

    def doubts(self, scan: MetaTensor, variables: Variables = ()) -> tuple[str, ...]:
        """Say how a scan, as it was read, is unlike those that the model is made for."""
        found = [
            f"{origin.path} is {origin.modality}, where the model takes {' or '.join(known)}"
            for origin, known in zip(scan.meta.get(ORIGINS, ()), self.config.modalities or (), strict=False)
            if origin.modality and origin.modality not in known
        ]
        found += doubts_about(scan, self.config.field_of_view)
        if self.distribution:
            if variables and (linear := self.distribution.baseline and self.distribution.baseline.linear):
                found += linear.doubts(self.config.features or [], variables)
            found += self.distribution.doubts(statistics := ScanStatistics.of(scan))
            orders = self.distribution.orientations
            if orders and statistics.orientation not in orders and not self.preprocessing.orients:
                found.append(
                    f"it is stored as {statistics.orientation} and the training scans as {' or '.join(orders)}, "
                    "and preprocessing does not orient it"
                )
        if self.preprocessing.orients and scan.meta.get(UNORIENTED):
            found.append("its file states no orientation, so left and right may be swapped")
        if self.preprocessing.fills_nan and (bad := int(np.count_nonzero(~np.isfinite(scan.numpy())))):
            found.append(f"{counted(bad, 'voxel is', 'voxels are')} NaN or infinite, and preprocessing replaces them")
        return tuple(found)

    def output(self, images: torch.Tensor, name: str, run: Run | None = None, variables: Any = ()) -> Any:
        """Run the network, or what stands in for it, on a batch of plain tensors, or raise `ScanError`.

        ``variables`` has a row for each image, if the config has features.
        """
        if self.channels is not None and images.shape[1] != self.channels:
            raise ScanError(
                f"{name}: it has {counted(images.shape[1], 'channel')}, and the network takes {self.channels}"
            )
        try:
            try:
                return self._forward(images, run, variables)
            except RuntimeError as error:
                if not self.hardware.undo_channels_last(self.network, error):
                    raise
            return self._forward(images, run, variables)
        except Exception as error:
            shape = tuple(images.shape[1:])
            raise ScanError(f"{name}: the network fails on its shape {shape}: {one_line(error)}") from error

    def _forward(self, images: torch.Tensor, run: Run | None, variables: Any) -> Any:
        inputs = [images, torch.as_tensor(variables, dtype=torch.float32)] if self.config.features else [images]
        with self.hardware.autocast():
            return (self.network if run is None else run)(*(tensor.to(self.hardware.device) for tensor in inputs))


def channels_of(network: Mapping[str, Any]) -> int | None:
    """Return how many channels a network's config or defaults say it takes, under either of MONAI's names for that."""
    inner = network.get("network")
    if network["_target_"] == "SelectedOutputs" and isinstance(inner, Mapping) and "_target_" in inner:
        return channels_of(inner)
    arguments = arguments_of(network)
    channels = arguments.get("in_channels", arguments.get("n_input_channels"))
    return channels if isinstance(channels, int) else None


def arguments_of(network: Mapping[str, Any]) -> dict[str, Any]:
    """Those of its config, and for a network in the registry the defaults of the others."""
    target = network["_target_"]
    parameters = parameters_of(registry.get(target)) if "." not in target else {}
    return {name: parameter.default for name, parameter in parameters.items()} | dict(network)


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
