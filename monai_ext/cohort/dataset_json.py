"""The labels in a ``dataset.json``. The Decathlon maps each value to its name, and nnU-Net each name to its values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai_ext.cohort.label_set import LabelSet, checked_label_set
from monai_ext.errors import InputError
from monai_ext.io.documents import read_document

_ORDER = "regions_class_order"


def labels_in(path: Path) -> LabelSet | None:
    document: Any = read_document(path) if path.is_file() else {}
    labels = document.get("labels") if isinstance(document, Mapping) else None
    if not isinstance(labels, Mapping) or not labels:
        return None
    is_by_value = all(key.strip().isdecimal() for key in labels) and all(isinstance(n, str) for n in labels.values())
    pairs = [(name, key) if is_by_value else (key, name) for key, name in labels.items()]
    entries = [(name.strip(), _numbers(given, f"{path}: the label {name!r}")) for name, given in pairs]
    if not all(name for name, _ in entries):
        raise InputError(f"{path} has a label with no name")
    ignored = [value for name, values in entries if name.casefold() == "ignore" for value in values]
    if len(ignored) > 1:
        raise InputError(f"{path}: the label 'ignore' is {ignored}, and should be one value")
    entries = [(name, values) for name, values in entries if name.casefold() != "ignore"]
    if all(values != [0] for _, values in entries):
        entries.append(("background", [0]))
    _check_distinct(path, entries)
    if len(entries) < 2:
        raise InputError(f"{path} has no label but the background")
    ignore = ignored[0] if ignored else None
    if all(len(values) == 1 for _, values in entries):
        entries.sort(key=lambda entry: entry[1])
        return checked_label_set(path, [name for name, _ in entries], [one for _, (one,) in entries], None, ignore)
    names, (_, *regions) = zip(*sorted(entries, key=lambda entry: entry[1] != [0]), strict=True)
    order = None if document.get(_ORDER) is None else _numbers(document[_ORDER], f"{path}: {_ORDER}")
    if order and len(order) != len(regions):
        raise InputError(f"{path}: {_ORDER} has {len(order)} values for {len(regions)} regions")
    return checked_label_set(path, names, order and [0, *order], regions, ignore, _ORDER)


def _numbers(given: Any, what: str) -> list[int]:
    texts = [str(one).strip().removesuffix(".0") for one in (given if isinstance(given, list) else [given])]
    if not texts or not all(text.isdecimal() for text in texts):
        raise InputError(f"{what} is {given!r}, and should be a whole number from 0, or a list of them")
    return [int(text) for text in texts]


def _check_distinct(path: Path, entries: list[tuple[str, list[int]]]) -> None:
    names: dict[str, str] = {}
    meanings: dict[str, str] = {}
    for name, values in entries:
        value = str(values[0] if len(values) == 1 else sorted(values))
        if value in names:
            raise InputError(f"{path} calls the value {value} both {names[value]!r} and {name!r}; give it one name")
        if name in meanings:
            raise InputError(
                f"{path} calls both the values {meanings[name]} and {value} {name!r}; give each its own name"
            )
        names[value], meanings[name] = name, value
