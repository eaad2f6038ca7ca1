"""A model's config: its sections, read and checked before anything is built."""

import difflib
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, ValidationError, field_validator

from monai_ext.errors import InputError
from monai_ext.io.discovery.pairing import modality_code
from monai_ext.io.documents import read_document, yaml_round_trip

FORMAT = 2
_LARGEST_BATCH = 65_536
_MOST_FOLDS = 100
_LONGEST_MM = 5000
_SINCE_FORMAT_2 = {"labels", "largest_component", "mirror_axes", "steps_per_epoch", "patch_size", "foreground_share"}
_SINCE_FORMAT_2 |= {"precision", "averaging", "tta", "modalities", "pet_units"}
_SINCE_FORMAT_2 |= {"label_column", "label_scale", "thresholds", "features", "roi_column", "field_of_view"}
DEFAULT_TASK = "classification"
LOSSES = ("cross_entropy", "weighted_cross_entropy", "focal")
THRESHOLD_RULE = re.compile(r"(?i)youden|sensitivity[=: ]+(0?\.0*[1-9]\d*|1(\.0*)?)")

ConfigSource = str | PathLike[str] | Mapping[str, Any]


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _with_target(value: Any) -> Any:
    if not isinstance(value, Mapping) or "_target_" not in value:
        raise ValueError(f"should be a mapping with a _target_, not {value!r}")
    return value


def _a_loss(value: Any) -> Any:
    if value not in (None, *LOSSES) and not (isinstance(value, Mapping) and "_target_" in value):
        raise ValueError(f"should be {', '.join(LOSSES)} or a mapping with a _target_, not {value!r}")
    return value


def _one_or_more(value: Any) -> Any:
    return value if isinstance(value, list) or value is None else [value]


def _for_each_axis(value: Any) -> Any:
    lengths = _one_or_more(value)
    return lengths * 3 if lengths and len(lengths) == 1 else lengths


def _named(value: Any) -> Any:
    return value if isinstance(value, Mapping | BaseModel) else {"name": value}


def _a_rule(value: Any) -> Any:
    if value is not None and not THRESHOLD_RULE.fullmatch(str(value)):
        raise ValueError(f"should be youden, or a wanted sensitivity such as sensitivity=0.9, not {value!r}")
    return value


_Count = Annotated[int, BeforeValidator(_no_flag), Field(ge=1)]
_Amount = Annotated[float, BeforeValidator(_no_flag), Field(ge=0, allow_inf_nan=False)]
_Value = Annotated[int, BeforeValidator(_no_flag), Field(ge=0, lt=2**16)]
_Names = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_one_or_more), Field(min_length=1)]
_Length = Annotated[_Amount, Field(gt=0, le=_LONGEST_MM)]
_Component = Annotated[dict[str, Any], BeforeValidator(_with_target)]


class TrainingSettings(BaseModel):
    """The ``training`` section. None stands for a value that `train` chooses from the data."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    epochs: _Count | None = None
    steps_per_epoch: _Count | None = None
    patch_size: Annotated[list[_Count], Field(min_length=3, max_length=3)] | None = None
    foreground_share: Annotated[_Amount, Field(le=1)] | None = None
    batch_size: Annotated[_Count, Field(le=_LARGEST_BATCH)] | None = None
    learning_rate: Annotated[_Amount, Field(gt=0)] | None = None
    weight_decay: _Amount | None = None
    balance_classes: bool | None = None
    seed: Annotated[int, BeforeValidator(_no_flag), Field(ge=0, lt=2**63)] | None = None
    loss: Annotated[Any, BeforeValidator(_a_loss)] = None
    precision: Literal["fp32", "bf16"] | None = None
    patience: _Count | None = None
    folds: Annotated[_Count, Field(ge=2, le=_MOST_FOLDS)] | None = None
    calibrate: bool | None = None
    threshold: Annotated[Any, BeforeValidator(_a_rule)] = None


class Calibration(BaseModel):
    """The probabilities are the softmax of ``scale * logits + shifts``."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    scale: Annotated[_Amount, Field(gt=0)]
    shifts: list[FiniteFloat]


class Balance(BaseModel):
    """For a network that was trained as if its classes were equally common."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    shifts: list[FiniteFloat]
    """Added to the logits, before any calibration."""
    frequencies: list[Annotated[_Amount, Field(gt=0)]]
    """A scan gets the class whose probability is the greatest multiple of this, unless there is a threshold."""


class LabelScale(BaseModel):
    """A regressor's prediction is ``mean + sd * output``."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    mean: FiniteFloat
    sd: Annotated[_Amount, Field(gt=0)]


class Feature(BaseModel):
    """A clinical variable. Without categories it is a number, unless `train` finds it to be text."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: Annotated[str, Field(min_length=1)]
    categories: _Names | None = None

    @property
    def width(self) -> int:
        return len(self.categories) if self.categories else 1


class Labels(BaseModel):
    """How masks hold the classes, where that is not simply by their numbers or names."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    values: list[_Value] | None = None
    """What is written for each class, from the background on."""
    regions: list[Annotated[list[_Value], Field(min_length=1)]] | None = None
    """For classes that overlap: the values that each one after the background is made of."""
    ignore: _Value | None = None
    """In a true mask, the value of the voxels that nobody has labelled."""
    structures: dict[str, _Names] | None = None
    """By class, the other names that it has in an RTSTRUCT, a DICOM SEG or a 3D Slicer file."""
    optional: _Names | None = None
    """The classes that such a file may lack."""


class ModelConfig(BaseModel):
    """The whole file. None stands for a section that was left out."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    format: int = FORMAT
    task: str | None = None
    classes: list[str] | None = None
    labels: Labels | None = None
    positive_class: str | None = None
    threshold: Annotated[_Amount, Field(le=1)] | None = None
    thresholds: list[Annotated[_Amount, Field(le=1)]] | None = None
    balance: Balance | None = None
    calibration: Calibration | None = None
    label_column: str | None = None
    label_scale: LabelScale | None = None
    image_columns: list[str] | None = None
    features: Annotated[list[Annotated[Feature, BeforeValidator(_named)]] | None, BeforeValidator(_one_or_more)] = None
    roi_column: str | None = None
    roi_class: _Names | None = None
    field_of_view: Annotated[
        Annotated[list[_Length], Field(min_length=3, max_length=3)] | None, BeforeValidator(_for_each_axis)
    ] = None
    modalities: Annotated[list[_Names], BeforeValidator(_one_or_more), Field(min_length=1)] | None = None
    pet_units: Literal["suv", "stored"] | None = None
    network: _Component | None = None
    members: Annotated[_Count, Field(le=_MOST_FOLDS)] | None = None
    preprocessing: list[_Component] | None = None
    inferer: _Component | None = None
    postprocessing: list[_Component] | None = None
    largest_component: list[str] | None = None
    mirror_axes: list[Annotated[int, BeforeValidator(_no_flag), Field(ge=0, le=2)]] | None = None
    tta: _Count | None = None
    averaging: Literal["probabilities", "logits"] | None = None
    augmentation: list[_Component] | None = None
    handlers: list[_Component] | None = None
    training: TrainingSettings | None = None

    @field_validator("preprocessing", "augmentation", "handlers", mode="before")
    @classmethod
    def _as_list(cls, steps: Any) -> Any:
        """A heading with nothing under it asks for no steps, and one component is a list of one."""
        return [] if steps is None else [steps] if isinstance(steps, Mapping) else steps

    @field_validator("classes")
    @classmethod
    def _distinct_names(cls, classes: list[str] | None) -> list[str] | None:
        if classes is None:
            return None
        names = [name.strip() for name in classes]
        if len(set(names)) < max(len(names), 2) or not all(names):
            raise ValueError(f"should be two or more different names, not {classes}")
        return names

    @field_validator("positive_class", mode="before")
    @classmethod
    def _as_typed(cls, name: Any) -> Any:
        return str(name).lower() if isinstance(name, bool) else name

    @field_validator("pet_units", mode="before")
    @classmethod
    def _in_lower_case(cls, units: Any) -> Any:
        return units.lower() if isinstance(units, str) else units

    @field_validator("modalities")
    @classmethod
    def _as_codes(cls, channels: list[list[str]] | None) -> list[list[str]] | None:
        return channels and [list(map(modality_code, own)) for own in channels]

    @property
    def units_of_pet(self) -> str:
        """Format 1 is from before PET was converted."""
        return self.pet_units or ("stored" if self.format == 1 else "suv")

    @property
    def suv(self) -> bool:
        return self.units_of_pet == "suv"

    def as_data(self) -> dict[str, Any]:
        """Return the sections that are set, as plain data."""
        data = {key: value for key, value in self.model_dump().items() if value is not None}
        for name in {"training", "labels"} & data.keys():
            data[name] = getattr(self, name).model_dump(exclude_none=True)
        if self.features:
            data["features"] = [feature.model_dump(exclude_none=True) for feature in self.features]
        if self.modalities:
            data["modalities"] = [own[0] if len(own) == 1 else own for own in self.modalities]
        is_newer = self.balance or self.postprocessing or _SINCE_FORMAT_2 & {*data, *data.get("training", ())}
        data["format"] = 2 if is_newer else 1  # The oldest that has all its sections.
        return data


def name_of(source: ConfigSource) -> str:
    return "the config" if isinstance(source, Mapping) else str(source)


def read_config(source: ConfigSource) -> ModelConfig:
    """Read a YAML or JSON file, or take a mapping, and check all that can be checked without building it."""
    name = name_of(source)
    data = (
        yaml_round_trip(source) if isinstance(source, Mapping) else read_document(Path(source), text_lists=["classes"])
    )
    if not isinstance(data, Mapping):
        found = "is empty" if data is None else "is not a mapping"
        raise InputError(f"{name} {found}; a config has sections such as classes, network and preprocessing")
    if data.get("format", FORMAT) not in (1, "1", FORMAT, str(FORMAT)):
        raise InputError(f"{name} has format {data['format']!r}, and this monai-ext reads up to {FORMAT}; upgrade it")
    try:
        return ModelConfig.model_validate(dict(data))
    except ValidationError as error:
        raise InputError(f"{name}: {_explain(error.errors()[0])}") from error


def _explain(fault: Mapping[str, Any]) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).lstrip(".")
    if fault["type"] == "extra_forbidden":
        nested: dict[str, type[BaseModel]] = {"training": TrainingSettings, "labels": Labels, "features": Feature}
        known = list((nested.get(fault["loc"][0], ModelConfig) if len(fault["loc"]) > 1 else ModelConfig).model_fields)
        wrong = fault["loc"][-1]
        if wrong in TrainingSettings.model_fields and len(fault["loc"]) == 1:
            return f"{wrong} belongs under training"
        close = difflib.get_close_matches(wrong.casefold(), known, n=1)
        return f"unknown key {key!r}; " + (f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}")
    if fault["type"] == "value_error":
        return f"{key} {fault['ctx']['error']}"
    if fault["type"] == "model_type":
        return f"{key} should be a mapping, not {fault['input']!r}"
    return f"{key} {fault['msg'].removeprefix('Input ')}, not {fault['input']!r}"
