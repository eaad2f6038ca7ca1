"""A bundle with a sigmoid for each class, and a ``Lambdad`` that merges their masks into one, as a model with regions.

The function is not run. It is folded for one voxel, with each combination of the channels' values.
"""

import ast
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from monai.transforms import ConvertToMultiChannelBasedOnBratsClasses

from monai_ext.importers.bundles.document import Document, Step
from monai_ext.importers.bundles.entries import SUFFIXES
from monai_ext.importers.bundles.expressions import Expression, NotConstantError
from monai_ext.importers.bundles.metadata import FILE, Format

_MOST_CHANNELS = 12
_WHERE = dict.fromkeys(("torch.where", "np.where", "numpy.where"), lambda test, yes, no: yes if test else no)

Merging = dict[int, int]
"""The value that each channel writes, in the order of writing. A channel that writes none is left out."""


class _Voxel(NamedTuple):
    channels: Sequence[int]

    def __getitem__(self, index: Any) -> Any:
        """Only an index that keeps the channel axis, and one channel on it."""
        (value,) = self.channels[index] if isinstance(index, slice) else (self.channels[number] for number in index)
        return value


def merging_of(document: Document, step: Step, channels: int) -> Merging | None:
    """None unless the step gives each voxel the value of one of its channels, by a fixed order of precedence."""
    text = step.written.get("func")
    if isinstance(text, str) and text.startswith("@"):
        text = document.entry(text[1:])
    if not isinstance(text, str) or not text.startswith("$") or channels > _MOST_CHANNELS:
        return None
    try:
        expression = Expression(text)
        if not isinstance(function := expression.tree, ast.Lambda) or len(function.args.args) != 1:
            return None

        def merged(*present: int) -> Any:
            voxel = {function.args.args[0].arg: _Voxel([int(channel in present) for channel in range(channels)])}
            return document.folding(expression, "Lambdad.func", voxel, **_WHERE).value(function.body)

        merging = _precedence(merged, channels)
    except (NotConstantError, SyntaxError, TypeError, ValueError, LookupError, ArithmeticError):
        return None
    if merging:
        document.check_arguments(
            step.written, ("keys", "func", "inv_func", "allow_missing_keys"), {"overwrite": [True]}
        )
    return merging


def _precedence(merged: Callable[..., Any], channels: int) -> Merging | None:
    values = {channel: value for channel in range(channels) if (value := merged(channel))}
    if len(set(values.values())) < len(values) or any(value != int(value) or value < 0 for value in values.values()):
        return None
    order = sorted(values, key=lambda own: sum(merged(own, other) == values[own] for other in values))
    for count in range(channels + 1):
        for present in itertools.combinations(range(channels), count):
            if merged(*present) != next((values[channel] for channel in reversed(order) if channel in present), 0):
                return None
    return {channel: int(values[channel]) for channel in order}


def region_sections(
    document: Document, merging: Merging, network: dict[str, Any], channels: int, output: Format
) -> dict[str, Any]:
    """The config's ``classes``, ``labels`` and ``network``, whose outputs are then in the order of writing."""
    names = output.each_of(channels)
    if names is None:
        document.notes.append(f"{FILE} does not name each of the network's channels, so the classes are numbered")
    classes = [names[channel] if names else str(value) for channel, value in merging.items()]
    regions = _brats_regions(document.folder, merging, channels)
    if regions is None:
        regions = [[value] for value in merging.values()]
        document.notes.append(
            "where classes overlap, the mask has the later one, and volumes and scores count only that; "
            "if one class is part of another, add its value to that one's regions in the model's config"
        )
    if list(merging) != list(range(channels)):
        network = {"_target_": "SelectedOutputs", "network": network, "channels": list(merging)}
    labels = {"values": [0, *merging.values()], "regions": regions}
    return {"classes": ["background", *classes], "labels": labels, "network": network}


def _brats_regions(folder: Path, merging: Merging, channels: int) -> list[list[int]] | None:
    """How the classes nest is known if the bundle makes its training targets with MONAI's transform for BraTS."""
    convert, values = ConvertToMultiChannelBasedOnBratsClasses(), np.array(sorted(merging.values()))
    files = (file for file in (folder / "configs").glob("*") if file.suffix in SUFFIXES and file.is_file())
    if channels != 3 or not any(type(convert).__name__.encode() in file.read_bytes() for file in files):
        return None
    members = np.asarray(convert(values.reshape(-1, 1, 1))).reshape(channels, -1).astype(bool)
    regions = [values[members[channel]].tolist() for channel in merging]
    written = list(merging.values())
    return regions if all(set(region) == set(written[place:]) for place, region in enumerate(regions)) else None
