"""The steps that make a bundle's network input, as steps on the one key of a model."""

from collections.abc import Sequence
from typing import Any

from monai_ext.errors import InputError
from monai_ext.importers.bundles.document import Document, Step, as_list

_FOR_EACH_KEY = ("mode", "padding_mode", "align_corners", "dtype", "anti_aliasing", "scale_extent")
_NAMES_OF_RECORDS = ("meta_key", "start_coord_key", "end_coord_key")
_CONVERSIONS = ("EnsureTyped", "ToTensord", "ToDeviced")
_VOXEL_BY_VOXEL = ("ScaleIntensityRanged", "ThresholdIntensityd", "CastToTyped")
# On the channels of one image, these give what they give on each channel alone. The second kind must be told to.
_CHANNEL_BY_CHANNEL = (
    *_VOXEL_BY_VOXEL,
    *("Orientationd", "Spacingd", "Resized", "Flipd", "SpatialPadd", "DivisiblePadd", "CenterSpatialCropd"),
    "ResizeWithPadOrCropd",
)
_CHANNEL_WISE = ("NormalizeIntensityd", "ScaleIntensityd", "ScaleIntensityRangePercentilesd")
_READERS = (None, "NibabelReader", "ITKReader", "NrrdReader")
_ONLY_METADATA = (
    *("keys", "image_only", "meta_keys", "meta_key_postfix", "overwriting", "simple_keys", "prune_meta_pattern"),
    *("prune_meta_sep", "allow_missing_keys", "expanduser", "squeeze_non_spatial_dims", "strict_check"),
)

Carried = tuple[Step, dict[str, Any]]


def carried_preprocessing(
    document: Document, steps: Sequence[Step], image: str, channels: int
) -> tuple[list[Carried], list[str]]:
    """Pair the bundle's steps with ours, going backwards, and name the loaded keys that become the image's channels."""
    keys, carried, has_channel_axis = [image], list[Carried](), False
    for step in reversed(steps):
        name = step.name
        if name in ("ConcatItemsd", "CopyItemsd"):
            keys = _sources(document, step, keys)
        elif not any(key in step.keys for key in keys):
            _check_unrelated(document, step, keys)
        elif not all(key in step.keys for key in keys):
            raise InputError(f"{name} changes only some of {', '.join(keys)}, and a model's steps take all channels")
        elif name == "EnsureChannelFirstd":
            document.check_arguments(step.written, _ONLY_METADATA, _channel_axes(channels // len(keys)))
            has_channel_axis = True
        elif name == "LoadImaged":
            first = _loading(document, step, channels // len(keys))
            adds_axis = document.whole(step.written.get("ensure_channel_first"), name)
            if not (has_channel_axis or adds_axis or channels > len(keys)):  # A list of files has that axis.
                raise InputError("its preprocessing gives a scan no channel axis, and a model's scans have one")
            return [*((step, ours) for ours in first), *reversed(carried)], keys
        elif ours := _on_image(document, step, keys, channels):
            if has_channel_axis and ours["_target_"] not in _VOXEL_BY_VOXEL and not _adds_axis(document, steps):
                raise InputError(f"{name} comes before EnsureChannelFirstd, and a model's scans arrive channel first")
            carried.append((step, ours))
    raise InputError(f"no LoadImaged in its preprocessing loads {', '.join(keys)}")


def _adds_axis(document: Document, steps: Sequence[Step]) -> bool:
    loaders = [step for step in steps if step.name == "LoadImaged"]
    return all(document.whole(step.written.get("ensure_channel_first"), step.name) for step in loaders)


def _sources(document: Document, step: Step, keys: list[str]) -> list[str]:
    """The keys that hold the channels before a step that joins or copies some."""
    given = document.whole(step.written, step.name)
    if step.name == "ConcatItemsd":
        made = {given.get("name"): step.keys}
    else:
        names = given.get("names") or [f"{key}_{n}" for n in range(given.get("times", 1)) for key in step.keys]
        made = {name: [step.keys[n % len(step.keys)]] for n, name in enumerate(as_list(names))}
    if made.keys() & keys and given.get("dim", 0) != 0:
        raise InputError(f"ConcatItemsd joins along axis {given['dim']}, and a model's scans join as channels")
    sources = [source for key in keys for source in made.get(key, [key])]
    if len(set(sources)) < len(sources):
        raise InputError(f"{step.name} makes several channels of one scan, which pack cannot carry over")
    return sources


def _check_unrelated(document: Document, step: Step, keys: list[str]) -> None:
    """A step for other keys is left out, unless it could write to ours."""
    written = [value for name, value in step.written.items() if name not in ("source_key", "key_dst")]
    values = [item for value in written for item in as_list(value) if isinstance(item, str) and item[:1] != "$"]
    if "." in step.name or any(key in as_list(document.whole(value, step.name)) for value in values for key in keys):
        raise InputError(f"{step.name} may make {keys[0]} from {', '.join(map(str, step.keys))}; pack cannot tell how")


def _channel_axes(channels: int) -> dict[str, list[Any]]:
    """Those that say where `read_scan` finds a file's channels."""
    return {"channel_dim": [None, -1, 3] if channels > 1 else [None, "no_channel"]}


def _loading(document: Document, step: Step, channels: int) -> list[dict[str, Any]]:
    """The steps that stand for the options of LoadImaged and of its reader."""
    options = document.whole(step.written, step.name)
    reader = options.pop("reader", None)
    if isinstance(reader, dict):
        reader, options = reader["_target_"], {**reader, **options}
    reader = next((name for name in _READERS if str(name).lower() == str(reader).lower()), reader)
    if reader not in _READERS:
        raise InputError(f"LoadImaged has the reader {reader}, whose axes may not be those of a model's scans")
    choices: dict[str, list[Any]] = {
        **_channel_axes(channels),
        "as_closest_canonical": [False, True] if reader in (None, "NibabelReader") else [False],
        "ensure_channel_first": [False, True],
        "reverse_indexing": [False],
        "affine_lps_to_ras": [True],
        "dtype": ["float32"],
    }
    document.check_arguments(options, _ONLY_METADATA, choices)
    is_canonical = options.get("as_closest_canonical")
    return [{"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"}] if is_canonical else []


def _on_image(document: Document, step: Step, keys: list[str], channels: int) -> dict[str, Any] | None:
    name, arguments = step.name, document.whole(step.written, step.name)
    if "." in name and step.keys != ["image"]:
        raise InputError(f"{name} is the bundle's own code for other keys than image, and a model has only that one")
    for argument in _FOR_EACH_KEY:
        if len(step.keys) > 1 and isinstance(each := arguments.get(argument), list) and len(each) == len(step.keys):
            arguments[argument], *others = (each[step.keys.index(key)] for key in keys)
            if any(other != arguments[argument] for other in others):
                raise InputError(f"{name} has another {argument} for each channel, which pack cannot carry over")
    if name in _CONVERSIONS:
        free = ("keys", "dtype", "wrap_sequence", "allow_missing_keys", "non_blocking")
        document.check_arguments(arguments, free, {"data_type": ["tensor"], "track_meta": [None, True]})
        if not arguments.get("dtype"):
            return None
        name, arguments = "CastToTyped", {"_target_": "CastToTyped", "keys": "image", "dtype": arguments["dtype"]}
    if len(keys) > 1 and name not in _CHANNEL_BY_CHANNEL:
        if name not in _CHANNEL_WISE or channels != len(keys) or arguments.keys() & {"subtrahend", "divisor"}:
            raise InputError(f"{name} takes {', '.join(keys)} one by one, and a model's steps take all channels")
        arguments["channel_wise"] = True
    for argument, value in arguments.items():
        if argument.endswith(("_key", "key_dst")) and not argument.endswith(_NAMES_OF_RECORDS) and value is not None:
            if [value] != keys:
                raise InputError(f"{name} needs {value!r}, and a model has only the scan")
            arguments[argument] = "image"
    return arguments | {"keys": "image"}
