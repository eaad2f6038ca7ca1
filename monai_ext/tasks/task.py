"""The base of every task, and how a config or a model folder finds its own."""

import copy
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from monai.data import MetaTensor

from monai_ext import registry
from monai_ext.checks import at_least, one_of
from monai_ext.cohort.layout import Columns, Layout, as_list, in_place_of
from monai_ext.errors import InputError
from monai_ext.models.config import DEFAULT_TASK, ConfigSource, ModelConfig
from monai_ext.models.folder import load_model, stored_config
from monai_ext.models.hardware import PLAIN_CPU, Hardware
from monai_ext.models.model import ScanModel
from monai_ext.models.networks.ensemble import Ensemble
from monai_ext.models.networks.with_variables import WithVariables
from monai_ext.models.run_folder import CONFIG
from monai_ext.registry.components import has
from monai_ext.registry.stored_code import add_archive

_SECTIONS_OF_SOME_TASKS = (
    *("positive_class", "threshold", "balance", "calibration", "members", "inferer", "postprocessing"),
    *("labels", "largest_component", "mirror_axes", "tta", "averaging"),
    *("thresholds", "label_column", "label_scale", "features", "roi_column", "roi_class", "field_of_view"),
    *("training.patch_size", "training.foreground_share"),
    *("training.balance_classes", "training.calibrate", "training.threshold"),
)


class Options(NamedTuple):
    """The arguments of `predict` and `evaluate` that reach the task. Every task takes the first two."""

    precision: str = "fp32"
    backend: str = "auto"
    tta: int = 1
    explain: str | PathLike[str] | None = None
    positive_class: str | None = None
    threshold: float | None = None
    tolerance: float = 2.0
    classes: Sequence[str] | None = None
    folds: int | None = None
    skip_air: bool = False
    format: str = "nifti"
    config: ConfigSource | None = None


_NO_OPTIONS = Options()


class Task:
    """One kind of problem, under one config. A command makes one with `task_of`, and knows nothing else of it."""

    titles: ClassVar[Mapping[str, str]] = {}
    """The scores of a headline, by their names in ``metrics.json``."""
    better: ClassVar[Mapping[str, int]] = {}
    """The scores that a report judges by, the chief one first: 1 if more is better, and -1 if less is."""
    needs: ClassVar[tuple[str, ...]] = ("network", "preprocessing")
    uses: ClassVar[tuple[str, ...]] = ()
    """Which it takes of the `Options`, and of the sections that only some tasks have."""
    predictor: ClassVar[Any]
    """Its subclass of `Predictor`."""
    evaluation: ClassVar[Any]
    """Its subclass of `Evaluation`."""
    training: ClassVar[Any] = None
    """Its subclass of `Training`, if it can be trained."""

    outputs: Any
    """How many the network has."""

    def __init__(self, config: ModelConfig, options: Options = _NO_OPTIONS) -> None:
        self.config, self.options = config, options
        self.update()

    def update(self, **sections: Any) -> None:
        """Change the config. A subclass derives here what depends on it."""
        self.config = self.config.model_copy(update=sections)

    def layout(self, given: Layout) -> Layout:
        """What to read of a table: the config's columns, under the headers that the flags give them."""
        config = self.config
        if given.roi_class and not config.roi_column:
            raise InputError("--roi-class is for a model with a region of interest")
        roi = in_place_of(as_list(config.roi_column), given.roi_column, "--roi-column")
        features = [feature.name for feature in config.features or ()]
        return given._replace(
            label_column=self.label_columns(given.label_column),
            modalities=config.modalities,
            roi_column=next(iter(roi), None),
            roi_class=given.roi_class or config.roi_class,
            feature_column=in_place_of(features, given.feature_column, "--feature-column"),
        )

    def label_columns(self, given: Columns) -> Columns:
        if len(names := as_list(given)) > 1:
            kind = self.config.task or DEFAULT_TASK
            raise InputError(f"--label-column is given {len(names)} times ({', '.join(names)}), and {kind} takes one")
        return given or self.config.label_column

    def build(self, source: object = "the config", **settings: bool) -> ScanModel:
        """The model of the config, with `ScanModel`'s settings. ``source`` is for messages."""
        for section in self.needs:
            if getattr(self.config, section) is None:
                raise InputError(f"{source} needs a {section} section")
        try:
            model = ScanModel(self.config, **settings)
            self.check_model(model)
            if features := self.config.features:
                model.network = WithVariables(model.network, features, self.outputs, self.checked_output).eval()
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        if (count := self.config.members or 1) > 1:
            model.network = self.ensemble_of([copy.deepcopy(model.network) for _ in range(count)]).eval()
        return model

    def ensemble_of(self, members: Sequence[torch.nn.Module]) -> Ensemble:
        return Ensemble(members, self.combine)

    def load(self, folder: Path, *, trust: bool, hardware: Hardware = PLAIN_CPU) -> ScanModel:
        """The model in the folder that the config is from."""
        if trust:
            add_archive(folder, self.config)
        model = self.build(folder / CONFIG, trust=trust, stored=True)
        load_model(model, folder)
        model.move_to(hardware)
        return model

    def check_model(self, model: ScanModel) -> None:
        """Refuse one that does not suit the task, as far as that shows before it runs."""

    def checked_output(self, output: Any, images: torch.Tensor) -> torch.Tensor:
        """Return the network's output for a batch in float32, or refuse a network that does not suit the task."""
        raise NotImplementedError

    def try_on(self, model: ScanModel, scan: MetaTensor, name: str) -> None:
        """Take a scan through the model, so that `pack` finds now what a job would."""
        images = model.preprocessing(scan, name)[0].as_tensor().float()[None]
        zeros = torch.zeros(1, sum(feature.width + 1 for feature in self.config.features or ()))
        self.checked_output(model.output(images, name, variables=zeros), images)

    @staticmethod
    def combine(outputs: torch.Tensor) -> torch.Tensor:
        """One output from those of several networks or passes, which lie along the first axis."""
        return outputs.mean(0)

    def digits(self, score: str) -> int:
        """How many decimals of a score people read."""
        return 3

    def headline(self, metrics: Mapping[str, Any]) -> str:
        return ", ".join(f"{title} {shown(metrics[name], self.digits(name))}" for name, title in self.titles.items())

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        """Sentences to print after the headline."""
        return []


def shown(score: float | None, digits: int = 3) -> str:
    return "undefined" if score is None else f"{score:.{digits}f}"


def task_of(config: ModelConfig, source: object = "the config", options: Options = _NO_OPTIONS) -> Task:
    """Look the config's task up in the registry, and refuse the sections and options that it would ignore."""
    name = config.task or DEFAULT_TASK
    if not has(name, "task"):
        one_of(f"{source}: task", name, registry.names("task"))
    kind: Any = registry.get(name)
    data = config.as_data()
    data |= {f"training.{key}": value for key, value in data.get("training", {}).items()}
    for key in _SECTIONS_OF_SOME_TASKS:
        if key not in kind.uses and data.get(key, False) is not False and data[key] != []:
            users = [other for other in registry.names("task") if key in getattr(registry.get(other), "uses", ())]
            hint = f"; add task: {users[0]}" * (config.task is None)
            raise InputError(f"{source} has {key}, which only {' and '.join(users)} use{'s' * (len(users) < 2)}{hint}")
    for key, value, default in list(zip(Options._fields, options, _NO_OPTIONS, strict=True))[2:]:
        if key not in kind.uses and value != default:
            raise InputError(f"--{key.replace('_', '-')} is not for {name}")
    return kind(config, options._replace(tta=at_least("tta", options.tta, 1)))


def task_in(folder: Path, options: Options = _NO_OPTIONS, tta: int | None = 1) -> Task:
    """Without ``tta``, it takes the config's."""
    config = stored_config(folder)
    return task_of(config, folder / CONFIG, options._replace(tta=(config.tta or 1) if tta is None else tta))
