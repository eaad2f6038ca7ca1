"""The parts of a bundle that its evaluator runs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from monai_ext.errors import InputError
from monai_ext.importers.bundles.document import CALL, Document, name_of, texts_in

_PARTS = ("val_data_loader", "network", "inferer", "postprocessing", "val_handlers")
_WITHOUT_EFFECT = ("amp", "amp_kwargs", "non_blocking", "key_val_metric", "additional_metrics", "compile")
_LOADERS = ("DataLoader", "ThreadDataLoader")
_DATASETS = ("Dataset", "CacheDataset", "PersistentDataset")
_HANDLERS = (
    *("CheckpointLoader", "StatsHandler", "TensorBoardStatsHandler", "TensorBoardImageHandler", "MLFlowHandler"),
    *("MetricsSaver", "LogfileHandler", "GarbageCollector", "ClassificationSaver"),
)
_SCRIPTS = ("initialize", "run", "evaluating", "inference")


class Parts(NamedTuple):
    """Each is as the bundle writes it."""

    network: Mapping[str, Any]
    preprocessing: Any
    inferer: Any
    postprocessing: Any
    handlers: list[Mapping[str, Any]]


def parts_of(document: Document) -> Parts:
    """What the evaluator is given, or without one, the entries of the usual names."""
    entries = document.entries
    document.check_lines(lines := [entries.get(script) for script in _SCRIPTS])
    called = [entry for line in texts_in(lines) for entry in CALL.findall(line)]
    handlers = document.components(called or entries.get("checkpointloader"), "handlers")
    if "evaluator" not in entries:
        given = {**entries, "network": "@network" if "network" in entries else "@network_def"}
        preprocessing: Any = "@preprocessing"
    else:
        given = dict(_one_of(document, "@evaluator", "evaluator", ("SupervisedEvaluator",)))
        document.check_arguments(given, _PARTS + _WITHOUT_EFFECT, {"mode": ["eval"], "decollate": [True]})
        loader = _one_of(document, given.get("val_data_loader"), "data loader", _LOADERS)
        if "collate_fn" in loader:
            raise InputError("its data loader's collate_fn may change the scans")
        preprocessing = _one_of(document, loader.get("dataset"), "dataset", _DATASETS).get("transform")
    handlers = document.components(given.get("val_handlers"), "val_handlers") + handlers
    for handler in handlers:
        if name_of(handler) not in _HANDLERS and not document.is_disabled(handler):
            raise InputError(f"its handler {name_of(handler)} may change its results")
    network = document.component(given.get("network"), "network")
    return Parts(network, preprocessing, given.get("inferer"), given.get("postprocessing"), handlers)


def _one_of(document: Document, value: Any, what: str, names: tuple[str, ...]) -> Mapping[str, Any]:
    component = document.component(value, what)
    if name_of(component) not in names:
        raise InputError(f"its {what} is {name_of(component)}, and pack can follow only {' or '.join(names)}")
    return component
