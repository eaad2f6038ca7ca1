"""What a bundle's ``metadata.json`` and its network's arguments say of the input and the output."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from monai_ext.io.documents import read_document
from monai_ext.models.model import arguments_of

FILE = "metadata.json"
_OUTPUT_CHANNELS = ("out_channels", "num_classes", "n_classes", "classes")


class Format(NamedTuple):
    """Of the first input or output. Each is empty where the file does not say."""

    names: dict[int, str]
    shape: list[Any] | None
    channels: int | None

    def each_of(self, count: int) -> list[str] | None:
        """The names, if each of so many channels has its own."""
        if sorted(self.names) == list(range(count)) and len(set(self.names.values())) == count:
            return [self.names[number] for number in range(count)]
        return None


def read_formats(folder: Path) -> tuple[Format, Format]:
    path = folder / "configs" / FILE
    metadata = read_document(path) if path.is_file() else {}
    return _format(metadata, "inputs"), _format(metadata, "outputs")


def _format(metadata: Any, part: str) -> Format:
    try:
        (first, *_) = metadata["network_data_format"][part].values()
        shape, channels = first.get("spatial_shape"), first.get("num_channels")
    except (LookupError, TypeError, ValueError, AttributeError):
        return Format({}, None, None)
    try:
        names = {int(number): str(name) for number, name in first["channel_def"].items()}
    except (LookupError, TypeError, ValueError, AttributeError):
        names = {}
    return Format(names, shape if isinstance(shape, list) else None, channels if isinstance(channels, int) else None)


def output_channels(network: Mapping[str, Any]) -> int | None:
    return _number(network, _OUTPUT_CHANNELS)


def spatial_dims(network: Mapping[str, Any], given: Format) -> int:
    return _number(network, ("spatial_dims",)) or len(given.shape or ()) or 3


def class_names(output: Format, count: int, first: str, notes: list[str]) -> list[str]:
    """One output stands for the second of two classes. ``first`` is the first class, where it has no name."""
    if count == 1 and len(output.names) == 1 and first not in output.names.values():
        return [first, *output.names.values()]
    if names := output.each_of(max(count, 2)):
        return names
    notes.append(f"{FILE} does not name each of the network's channels, so the classes are numbered")
    return [first, *map(str, range(1, max(count, 2)))]


def _number(network: Mapping[str, Any], names: tuple[str, ...]) -> int | None:
    arguments = arguments_of(network)
    return next((arguments[name] for name in names if isinstance(arguments.get(name), int)), None)
