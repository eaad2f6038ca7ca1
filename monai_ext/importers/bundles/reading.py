"""A bundle's folder: the parts that its evaluator runs, its classes and its weights."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.importers.bundles.document import Document, as_list, name_of
from monai_ext.importers.bundles.postprocessing import carried_postprocessing
from monai_ext.importers.bundles.preprocessing import carried_preprocessing
from monai_ext.importers.imported import Imported
from monai_ext.io.documents import read_document
from monai_ext.models.config import read_config
from monai_ext.models.model import channels_of
from monai_ext.registry.signatures import parameters_of

_OUTPUT_CHANNELS = ("out_channels", "num_classes", "n_classes")
_EVALUATORS_PARTS = ("val_data_loader", "network", "inferer", "postprocessing", "val_handlers")
_WITHOUT_EFFECT = ("amp", "amp_kwargs", "non_blocking", "key_val_metric", "additional_metrics", "compile")
_LOADERS = ("DataLoader", "ThreadDataLoader")
_DATASETS = ("Dataset", "CacheDataset", "PersistentDataset")
_HANDLERS = (
    *("CheckpointLoader", "StatsHandler", "TensorBoardStatsHandler", "TensorBoardImageHandler", "MLFlowHandler"),
    *("MetricsSaver", "LogfileHandler", "GarbageCollector"),
)
_SCRIPTS = ("initialize", "run", "evaluating", "inference")
_HARMLESS_LINE = re.compile(
    r"\$(@evaluator\.run\(\)|@checkpointloader\(@evaluator\)( if @\w+ else None)?|@network\.eval\(\)"
    r"|(monai\.utils\.set_determinism|print|setattr\(torch\.backends)[^@]*)"
)


def read_bundle(folder: Path, weights: Path | None = None) -> Imported:
    files = [folder / "configs" / f"inference{suffix}" for suffix in (".json", ".yaml", ".yml")]
    source = next(filter(Path.is_file, files), None)
    if source is None:
        raise InputError(f"{folder} is not a bundle's folder: it has no configs/inference.json or inference.yaml")
    entries = read_document(source)
    if not isinstance(entries, Mapping):
        raise InputError(f"{source} is not a mapping")
    document, notes = Document(entries), list[str]()
    try:
        parts = _parts(document)
        config = _config(document, parts, folder / "configs" / "metadata.json", notes)
        return Imported(
            str(source), read_config(config), weights or folder / "models" / _weights(document, parts), notes
        )
    except RecursionError:
        raise InputError(f"{source}: its references have no end") from None
    except InputError as error:
        raise InputError(
            f"{source}: {error}. Change that in a copy of the bundle, or write a model's config and use pack --config"
        ) from error


def _parts(document: Document) -> dict[str, Any]:
    """What the evaluator is given, or without one, the entries of the usual names."""
    entries = document.entries
    for line in (line for script in _SCRIPTS for line in as_list(entries.get(script, []))):
        if not _HARMLESS_LINE.fullmatch(str(line)):
            raise InputError(f"it runs {line!r:.80}, which may change its masks")
    if "evaluator" not in entries:
        network = "@network_def" if "network_def" in entries else "@network"
        return {**entries, "network": network, "preprocessing": "@preprocessing"}
    evaluator = _one_of(document, "@evaluator", "evaluator", ("SupervisedEvaluator",))
    document.check_arguments(evaluator, _EVALUATORS_PARTS + _WITHOUT_EFFECT, {"mode": ["eval"], "decollate": [True]})
    for handler in document.components(evaluator.get("val_handlers"), "val_handlers"):
        if name_of(handler) not in _HANDLERS and not document.is_disabled(handler):
            raise InputError(f"its handler {name_of(handler)} may change its masks")
    loader = _one_of(document, evaluator.get("val_data_loader"), "data loader", _LOADERS)
    if "collate_fn" in loader:
        raise InputError("its data loader's collate_fn may change the scans")
    dataset = _one_of(document, loader.get("dataset"), "dataset", _DATASETS)
    return {**evaluator, "preprocessing": dataset.get("transform")}


def _one_of(document: Document, value: Any, what: str, names: tuple[str, ...]) -> Mapping[str, Any]:
    component = document.component(value, what)
    if name_of(component) not in names:
        raise InputError(f"its {what} is {name_of(component)}, and pack can follow only {' or '.join(names)}")
    return component


def _config(document: Document, parts: Mapping[str, Any], metadata: Path, notes: list[str]) -> dict[str, Any]:
    network = document.whole(document.component(parts.get("network"), "network"), "network_def")
    before = list(document.steps(parts["preprocessing"], "preprocessing"))
    keys = [key for step in before for key in (*step.keys, *as_list(step.written.get("name", [])))]
    image = "image" if "image" in keys or "evaluator" in document.entries or not keys else keys[0]
    carried, loaded = carried_preprocessing(document, before, image, channels_of(network) or 1)
    classes = _classes(metadata, network, notes)
    after = list(document.steps(parts.get("postprocessing"), "postprocessing"))
    config = {
        "task": "segmentation",
        "classes": classes,
        "image_columns": loaded if len(loaded) > 1 else None,
        "network": network,
        "preprocessing": [ours for _, ours in carried],
        "inferer": document.whole(parts.get("inferer"), "inferer"),
        "postprocessing": carried_postprocessing(
            document, after, before, carried, _output_channels(network) or len(classes)
        ),
    }
    return {key: value for key, value in config.items() if value is not None}


def _weights(document: Document, parts: Mapping[str, Any]) -> str:
    """The file in ``models`` that the bundle's CheckpointLoader names at the end of its path."""
    handlers = document.components([parts.get("val_handlers"), document.entries.get("checkpointloader")], "handlers")
    path = next((handler.get("load_path") for handler in handlers if name_of(handler) == "CheckpointLoader"), None)
    if path is None:
        return "model.pt"
    while isinstance(path, str) and re.fullmatch(r"\$?@[\w#:]+", path):
        path = document.entry(path.lstrip("$@"))
    end = "$" + str(path).rpartition("+")[2].strip() if str(path).startswith("$") and "+" in str(path) else path
    name = str(document.followed(end, "the end of load_path")).rpartition("models/")[2].lstrip("/")
    if ".." in name or not re.fullmatch(r"\w[\w./-]*", name):
        raise InputError(f"load_path is {path!r:.80}, which is not in its folder of models; pass --weights")
    return name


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
