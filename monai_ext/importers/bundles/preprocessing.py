"""The steps that make a bundle's network input, as steps on the one key of a model."""

from collections.abc import Sequence
from typing import Any

from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.importers.bundles.document import Document, Step, as_list, texts_in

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
_DTYPES = ("float32", "float64", "uint8", "int8", "int16", "int32", "int64")
_READERS = (None, "NibabelReader", "ITKReader", "NrrdReader")
_ONLY_METADATA = (
    *("keys", "image_only", "meta_keys", "meta_key_postfix", "overwriting", "simple_keys", "prune_meta_pattern"),
    *("prune_meta_sep", "allow_missing_keys", "expanduser", "squeeze_non_spatial_dims", "strict_check"),
)

Carried = tuple[Step, dict[str, Any]]


def carried_preprocessing(
    document: Document, steps: Sequence[Step], image: str, channels: int, dims: int
) -> tuple[list[Carried], list[str]]:
    """Pair the bundle's steps with ours, going backwards, and name the loaded keys that become the image's channels."""
    keys, carried, has_channel_axis = [image], list[Carried](), False
    for place, step in reversed(list(enumerate(steps))):
        name = step.name
        if name in ("ConcatItemsd", "CopyItemsd"):
            keys = _sources(document, step, keys)
        elif sources := _joined_by(document, step, steps[:place], keys):
            carried.append((step, _on_channels(sources, document.whole(step.written, name)) | {"result": keys[0]}))
            keys = sources
        elif step.keys and not any(key in step.keys for key in keys):
            _check_unrelated(document, step, keys)
        elif step.keys and not all(key in step.keys for key in keys) and not _changes_only_values(step):
            raise InputError(f"{name} changes only some of {', '.join(keys)}, and a model's steps take all channels")
        elif name == "EnsureChannelFirstd":
            document.check_arguments(step.written, _ONLY_METADATA, _channel_axes(channels // len(keys), dims))
            has_channel_axis = True
        elif name == "LoadImaged":
            first = _loading(document, step, channels // len(keys), dims)
            adds_axis = document.whole(step.written.get("ensure_channel_first"), name)
            if not (has_channel_axis or adds_axis or channels > len(keys)):  # A list of files has that axis.
                raise InputError("its preprocessing gives a scan no channel axis, and a model's scans have one")
            return [*((step, ours) for ours in first), *reversed(carried)], keys
        elif ours := _on_image(document, step, keys, channels):
            if "." in name and (needed := _mentioned(document, step) & _made_by(document, steps[:place]) - {*keys}):
                raise InputError(f"{name} needs {min(needed)!r}, and a model has only the scan")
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


def _joined_by(document: Document, step: Step, earlier: Sequence[Step], keys: list[str]) -> list[str]:
    """If the step is the bundle's own code that first makes our one key, the keys that it names to make it from."""
    if "." not in step.name or len(keys) > 1:
        return []
    made, named = _made_by(document, earlier), texts_in(document.whole(step.written, step.name))
    return [key for key in dict.fromkeys(named) if key in made] if keys[0] not in made else []


def _made_by(document: Document, steps: Sequence[Step]) -> set[str]:
    """The keys that may hold an image after these steps."""
    made = {key for step in steps if step.name == "LoadImaged" for key in step.keys}
    for step in steps:
        if step.name in ("ConcatItemsd", "CopyItemsd"):
            made |= _mentioned(document, step)
        elif "." in step.name:
            made |= _mentioned(document, step) & {"image"}
    return made


def _mentioned(document: Document, step: Step) -> set[str]:
    return set(texts_in(document.whole(step.written, step.name) | {"_target_": None}))


def _changes_only_values(step: Step) -> bool:
    if "." in step.name or step.name in _CONVERSIONS:
        return False
    bases = getattr(registry.get(step.name), "__mro__", ())
    return step.name == "CastToTyped" or any(base.__module__.startswith("monai.transforms.intensity") for base in bases)


def _on_channels(keys: list[str], transform: dict[str, Any]) -> dict[str, Any]:
    return {"_target_": "OnChannelsd", "keys": "image", "names": keys, "transform": transform}


def _check_unrelated(document: Document, step: Step, keys: list[str]) -> None:
    """A step for other keys is left out, unless it could write to ours."""
    written = [value for name, value in step.written.items() if name not in ("source_key", "key_dst")]
    values = [item for value in written for item in as_list(value) if isinstance(item, str) and item[:1] != "$"]
    if "." in step.name or any(key in as_list(document.whole(value, step.name)) for value in values for key in keys):
        raise InputError(f"{step.name} may make {keys[0]} from {', '.join(map(str, step.keys))}; pack cannot tell how")


def _channel_axes(channels: int, dims: int) -> dict[str, list[Any]]:
    """Those that say where `read_scan` finds a file's channels."""
    return {"channel_dim": [None, -1, dims] if channels > 1 else [None, "no_channel"]}


def _loading(document: Document, step: Step, channels: int, dims: int) -> list[dict[str, Any]]:
    """The steps that stand for the options of LoadImaged and of its reader."""
    options = document.whole(step.written, step.name)
    reader = options.pop("reader", None)
    if isinstance(reader, dict):
        reader, options = reader["_target_"], {**reader, **options}
    reader = next((name for name in _READERS if str(name).lower() == str(reader).lower()), reader)
    if reader not in _READERS:
        raise InputError(f"LoadImaged has the reader {reader}, whose axes may not be those of a model's scans")
    choices: dict[str, list[Any]] = {
        **_channel_axes(channels, dims),
        "as_closest_canonical": [False, True] if reader in (None, "NibabelReader") else [False],
        "ensure_channel_first": [False, True],
        "reverse_indexing": [False],
        "affine_lps_to_ras": [True],
        "dtype": list(_DTYPES),
    }
    document.check_arguments(options, _ONLY_METADATA, choices)
    ours: list[dict[str, Any]] = []
    if options.get("as_closest_canonical"):
        ours.append({"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"})
    if options.get("dtype", "float32") != "float32":
        ours.append({"_target_": "CastToTyped", "keys": "image", "dtype": options["dtype"]})
    return ours


def _on_image(document: Document, step: Step, keys: list[str], channels: int) -> dict[str, Any] | None:
    name, arguments = step.name, document.whole(step.written, step.name)
    if "." in name:
        if keys != ["image"] or step.keys not in ([], keys):
            raise InputError(f"{name} is code for other keys than image, and a model has only that one")
        if not step.keys:
            return arguments
    needed = [value for argument, value in arguments.items() if _names_an_image(argument) and value is not None]
    if absent := [key for value in needed for key in as_list(value) if key not in keys]:
        raise InputError(f"{name} needs {absent[0]!r}, and a model has only the scan")
    if len(keys) > 1 and _changes_only_values(step) and not _treats_alike(step, keys, arguments):
        if channels != len(keys):
            raise InputError(f"{name} takes {', '.join(keys)} one by one, and they do not have one channel each")
        return _on_channels(keys, arguments | {"allow_missing_keys": True})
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
    if len(keys) > 1 and name == "CropForegroundd" and channels == len(keys):
        arguments["channel_indices"] = [keys.index(key) for key in needed]
    elif len(keys) > 1 and name not in _CHANNEL_BY_CHANNEL:
        if name not in _CHANNEL_WISE or channels != len(keys):
            raise InputError(f"{name} takes {', '.join(keys)} one by one, and a model's steps take all channels")
        arguments["channel_wise"] = True
    renamed = [argument for argument, value in arguments.items() if _names_an_image(argument) and value is not None]
    return arguments | dict.fromkeys(["keys", *renamed], "image")


def _names_an_image(argument: str) -> bool:
    return argument.endswith(("_key", "key_dst")) and not argument.endswith(_NAMES_OF_RECORDS)


def _treats_alike(step: Step, keys: list[str], arguments: dict[str, Any]) -> bool:
    """Whether a step that changes only values can run once, on all the channels."""
    is_known = step.name in (*_VOXEL_BY_VOXEL, *_CHANNEL_WISE) and not arguments.keys() & {"subtrahend", "divisor"}
    return is_known and all(key in step.keys for key in keys)
