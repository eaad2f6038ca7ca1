"""The modules in which a release defined a public name or a pickled class, and where each of those is now.

A pickle names its class's module, and an editor imports from there, so these paths keep working.
"""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "classification.outcome": "jobs.outcome",
    "handlers._batches": "handlers._state.batches",
    "handlers._classification_report": "handlers.classification_report",
    "handlers._classification_saver": "handlers.classification_saver",
    "handlers._gradient_stats": "handlers.gradient_stats",
    "handlers._guard": "handlers._hooks.guard",
    "handlers._keys": "handlers._state.keys",
    "handlers._loop_logger": "handlers.loop_logger",
    "handlers._monitor": "handlers.monitoring",
    "handlers._nan_guard": "handlers.nan_guard",
    "handlers._scalars": "handlers._state.scalars",
    "handlers._stats": "handlers.stats",
    "handlers._tensorboard_image": "handlers.tensorboard_image",
    "handlers._tensorboard_stats": "handlers.tensorboard_stats",
    "handlers._tensorboard_volume": "handlers.tensorboard_volume",
    "handlers._throughput": "handlers.throughput",
    "handlers._worst_cases": "handlers.worst_cases",
    "io.monai_readers": "io.images.monai_readers",
    "io.scans": "io.images.scans",
    "registry._building": "registry.building",
    "registry._names": "registry.components",
    "transforms._engine": "transforms._steps",
    "transforms._engine.world_motion": "transforms._steps.world_motion",
    "viewer._plugin": "viewer.plugin",
    "visualize._add_volume": "visualize.volumes",
    "visualize._layout": "visualize.render.layout",
    "visualize._overlay": "visualize.overlay",
    "visualize._summaries": "visualize.summaries",
}
_PREFIX = "monai_ext."


def keep_released_paths() -> None:
    sys.meta_path.insert(0, _Forwarder())  # First, or a file of a moved package would be loaded under both names.


class _Forwarder(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        has_moved = fullname.startswith(_PREFIX) and fullname.removeprefix(_PREFIX) in MOVED
        return ModuleSpec(fullname, self) if has_moved else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_PREFIX + MOVED[module.__name__.removeprefix(_PREFIX)])
