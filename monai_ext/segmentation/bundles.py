"""What a model's config can take from a MONAI bundle. References are followed, and no expression is evaluated."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.io.documents import read_document
from monai_ext.registry.signatures import parameters_of

_REFERENCE = re.compile(r"\$?[@%]([\w#:]+)(\.to\(@\w+\))?")
_ALIAS = re.compile(r"(D|Dict)$")
_MOST_VALUES = 100_000
_PLUMBING = ("LoadImaged", "EnsureChannelFirstd", "ToDeviced", "ToTensord", "EnsureTyped")
_OUR_POSTPROCESSING = ("AsDiscreted", "SaveImaged", "EnsureTyped", "ToDeviced")
_OURS_TO_CHOOSE = ("device", "sw_device", "progress", "_requires_", "_desc_", "lazy", "log_stats")
_OUTPUT_CHANNELS = ("out_channels", "num_classes", "n_classes")


class Bundle(NamedTuple):
    source: Path
    config: dict[str, Any]
    weights: Path
    notes: list[str]
    """What is not carried over."""


def read_bundle(folder: Path) -> Bundle:
    files = [folder / "configs" / f"inference{suffix}" for suffix in (".json", ".yaml", ".yml")]
    source = next(filter(Path.is_file, files), None)
    if source is None:
        raise InputError(f"{folder} is not a bundle's folder: it has no configs/inference.json or inference.yaml")
    document = read_document(source)
    if not isinstance(document, Mapping):
        raise InputError(f"{source} is not a mapping")
    try:
        reader = _Reader(document)
        network = reader.component("network_def" if "network_def" in document else "network")
        config = {"task": "segmentation", "network": network, "preprocessing": reader.preprocessing()}
        config |= {"inferer": reader.component("inferer")} if "inferer" in document else {}
        config["classes"] = _classes(folder / "configs" / "metadata.json", network, reader.notes)
        reader.check_postprocessing(_output_channels(network) or len(config["classes"]))
    except RecursionError:
        raise InputError(f"{source}: its references have no end") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    return Bundle(source, config, folder / "models" / "model.pt", reader.notes)


class _Reader:
    def __init__(self, document: Mapping[str, Any]) -> None:
        self._document, self._values = document, 0
        self.notes: list[str] = []

    def component(self, name: str) -> Any:
        component = self._whole(self._entry(name), name)
        if not isinstance(component, dict) or "_target_" not in component:
            raise InputError(f"{name} should be a mapping with a _target_")
        return component

    def preprocessing(self) -> list[dict[str, Any]]:
        """The steps for the image, under our name for it."""
        image, kept = None, []
        for name, step in self._steps("preprocessing"):
            keys = self._whole(step.get("keys"), f"the keys of {name}")
            keys = keys if isinstance(keys, list) else [keys]
            image = image or ("image" if "image" in keys else keys[0])
            if name == "LoadImaged" and {"reverse_indexing", "swap_ij", "affine_lps_to_ras"} & step.keys():
                self.notes.append("the options of the bundle's LoadImaged are not carried over; check the first masks")
            if name in _PLUMBING or image not in keys:
                continue
            arguments = self._whole(step, name)
            if arguments.get("source_key", image) != image:
                raise InputError(f"{name} needs {arguments['source_key']!r}, and a model has only the scan")
            for argument in ("mode", "padding_mode", "align_corners", "dtype"):
                if len(keys) > 1 and isinstance(each := arguments.get(argument), list) and len(each) == len(keys):
                    arguments[argument] = each[keys.index(image)]
            kept.append(arguments | {key: "image" for key in ("keys", "source_key") if key in arguments})
        return kept

    def check_postprocessing(self, channels: int) -> None:
        steps = list(self._steps("postprocessing")) if "postprocessing" in self._document else []
        order = [name for name, _ in steps]
        picks_one = any(name == "AsDiscreted" and step.get("argmax") for name, step in steps)
        for name, step in steps:
            if name == "Activationsd":
                if channels > 1 and self._whole(step.get("sigmoid"), name) and not picks_one:
                    raise InputError("its classes may overlap, as a sigmoid's do, and a mask gives each voxel one")
            elif name == "Invertd":
                is_late = "AsDiscreted" in order[: order.index(name)]
                if is_late or self._whole(step.get("nearest_interp", True), name):
                    self.notes.append("the bundle brings masks back by nearest neighbour; here they are interpolated")
            elif name == "AsDiscreted" and self._whole(step.get("threshold"), name) not in (None, 0.5):
                self.notes.append(f"the bundle's threshold, {step['threshold']}, is not carried over; here it is 0.5")
            elif name not in _OUR_POSTPROCESSING:
                self.notes.append(f"{name} in the bundle's postprocessing is not carried over, so masks may differ")
        evaluator = self._document.get("evaluator")
        if isinstance(evaluator, Mapping) and _short(evaluator.get("_target_")) != "SupervisedEvaluator":
            self.notes.append(f"the bundle's own evaluator, {evaluator.get('_target_')}, is not carried over")

    def _steps(self, section: str, value: Any = None) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """Each transform's name and its arguments as written, with every Compose opened."""
        value = self._followed(self._entry(section) if value is None else value, section)
        if isinstance(value, list):
            for item in value:
                yield from self._steps(section, item or [])
        elif not isinstance(value, Mapping) or "_target_" not in value:
            raise InputError(f"{section} should hold transforms, not {value!r:.80}")
        elif str(self._followed(value.get("_disabled_"), section)).lower() != "true":
            if (name := _ALIAS.sub("d", _short(value["_target_"]))) == "Compose":
                yield from self._steps(section, value.get("transforms") or [])
            else:
                yield name, value

    def _whole(self, value: Any, where: str) -> Any:
        """Plain data."""
        value = self._followed(value, where)
        if isinstance(value, list):
            return [self._whole(item, where) for item in value]
        if not isinstance(value, Mapping):
            return value
        whole = {key: self._whole(item, f"{where}.{key}") for key, item in value.items() if key not in _OURS_TO_CHOOSE}
        return whole | ({"_target_": _short(whole["_target_"])} if "_target_" in whole else {})

    def _followed(self, value: Any, where: str) -> Any:
        self._values += 1
        while isinstance(value, str) and value.startswith(("$", "@", "%")) and self._values <= _MOST_VALUES:
            self._values += 1
            if reference := _REFERENCE.fullmatch(value):
                value = self._entry(reference[1])
                continue
            try:
                value = ast.literal_eval(value[1:] if value.startswith("$") else "")
                return list(value) if isinstance(value, tuple) else value
            except (ValueError, SyntaxError, TypeError):
                raise InputError(
                    f"{where} is {value!r}, which pack does not evaluate; write its value in a copy of the bundle"
                ) from None
        if self._values > _MOST_VALUES:
            raise InputError(f"the references in {where} have no end")
        return value

    def _entry(self, path: str) -> Any:
        value: Any = self._document
        try:
            for part in re.split("#|::", path):
                value = value[int(part) if isinstance(value, list) else part]
        except (LookupError, ValueError, TypeError):
            raise InputError(f"it has no {path}") from None
        return value


def _short(target: Any) -> str:
    """A dotted path into MONAI's own packages of components names what the registry has."""
    is_monais = str(target).startswith(
        ("monai.transforms.", "monai.networks.nets.", "monai.inferers.", "monai.engines.")
    )
    return str(target).rpartition(".")[2] if is_monais else str(target)


def _output_channels(network: Mapping[str, Any]) -> int | None:
    target = network["_target_"]
    parameters = {} if "." in target else parameters_of(registry.get(target))
    arguments = {name: parameter.default for name, parameter in parameters.items()} | dict(network)
    return next((arguments[name] for name in _OUTPUT_CHANNELS if isinstance(arguments.get(name), int)), None)


def _classes(path: Path, network: Mapping[str, Any], notes: list[str]) -> list[str]:
    try:
        (output, *_) = read_document(path)["network_data_format"]["outputs"].values() if path.is_file() else [{}]
        named = {int(number): str(name) for number, name in output["channel_def"].items()}
    except (LookupError, TypeError, ValueError, AttributeError):
        named = {}
    count = _output_channels(network) or len(named)
    if not count:
        raise InputError(f"neither its network nor {path.name} tells how many classes there are")
    if count == 1 and len(named) == 1:
        return ["background", *named.values()]
    if sorted(named) == list(range(max(count, 2))) and len(set(named.values())) == len(named):
        return [named[number] for number in sorted(named)]
    notes.append(f"{path.name} does not name each of the network's channels, so the classes are numbered")
    return ["background", *map(str, range(1, max(count, 2)))]
