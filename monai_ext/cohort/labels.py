"""From the labels that people write to class numbers."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from unicodedata import normalize

from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError

_NUMBER = re.compile(r"-?\d+(\.\d*)?([eE][-+]?\d\d?)?")
_MISSING = re.compile(r"nan|#?n/?a|null|-?inf|\?|#.+[!?]|")
_MEASURE = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d\d?)?")
_MOST_NUMBERED_CLASSES = 12


def classes_of(samples: Sequence[Sample]) -> list[str]:
    """Return the distinct labels, numbers first and by value. Two that look like one class are an error."""
    first: dict[tuple[int, int, str], Sample] = {}
    for sample in samples:
        look = "".join(filter(str.isprintable, normalize("NFKC", sample.label))).casefold().strip(" .")
        number = _number(look)
        key = (1, 0, look) if number is None else (0, number, "")
        other = first.setdefault(key, sample)
        if _name(other.label) != _name(sample.label):
            raise InputError(
                f"the label is {other.label!r} in {other.where} and {sample.label!r} in {sample.where}; "
                "spell them alike, or list both under classes in a config"
            )
        if _MISSING.fullmatch(look):
            raise InputError(
                f"{sample.where}: the label {sample.label!r} looks like a missing value; "
                "remove the row, or list it under classes in a config"
            )
    classes = [first[key].label for key in sorted(first)]
    if len(classes) < 2:
        raise InputError(f"training needs two classes or more, and every label is {classes[0]!r}")
    counts = Counter(_name(sample.label) for sample in samples)
    _check_not_measurements(list(first.values()), len(samples))
    for sample in first.values():
        if counts[_name(sample.label)] == 1 and len(classes) > 2:
            raise InputError(
                f"{sample.where}: no other scan has the label {sample.label!r}; "
                "correct it if it is a typo, or list it under classes in a config"
            )
    return classes


def _check_not_measurements(distinct: Sequence[Sample], count: int) -> None:
    """``distinct`` has one sample of each label, and there are ``count`` in all."""
    numbers = [sample for sample in distinct if _MEASURE.fullmatch(sample.label)]
    fractions = [sample for sample in numbers if _number(sample.label) is None]
    are_many = len(numbers) > _MOST_NUMBERED_CLASSES or (len(numbers) > 4 and count < 2 * len(numbers))
    if 2 * len(numbers) > len(distinct) and (fractions or are_many):
        sample = (fractions or numbers)[0]
        raise InputError(
            f"{sample.where}: the label {sample.label!r} is one of {len(numbers)} numbers that look like measurements, "
            "and train learns only classes; put them into ranges, or list them under classes in a config"
        )


def class_numbers(samples: Sequence[Sample], classes: Sequence[str], *, were_names: bool = False) -> dict[Sample, int]:
    """Match labels to classes by name or, if every label is a number and no class is, by position from 0.

    ``were_names`` says that a model was trained on names, so that no number has ever stood for one of its classes.
    """
    by_position = are_numbers(samples) and all(_number(name) is None for name in classes)
    if by_position and were_names:
        raise InputError(
            f"{samples[0].where}: the label {samples[0].label!r} is a number, and the model was trained on the names "
            f"{list(classes)}; write those, since nothing tells which number is which"
        )
    known: Sequence[int | str | None] = range(len(classes)) if by_position else list(map(_name, classes))
    numbers = {}
    for sample in samples:
        label = _number(sample.label) if by_position else _name(sample.label)
        if label not in known:
            also = f", which count from 0 to {len(classes) - 1}" if by_position else ""
            raise InputError(f"{sample.where}: the label {sample.label!r} is none of the classes {list(classes)}{also}")
        numbers[sample] = known.index(label)
    if by_position:
        pairs = ", ".join(f"{number} is {classes[number]!r}" for number in sorted(set(numbers.values())))
        warnings.warn(
            f"the labels are numbers, so they are matched by position: {pairs}; use names to be sure", stacklevel=2
        )
    return numbers


def are_numbers(samples: Iterable[Sample]) -> bool:
    return all(_number(sample.label) is not None for sample in samples)


def _name(label: str) -> str:
    """An accent may be stored as one character or two, and macOS folder names use two."""
    return normalize("NFC", label)


def _number(label: str) -> int | None:
    """The whole number that the label is, written as ``1``, ``1.0`` or NumPy's ``1.0e+00``."""
    value = Decimal(label) if _NUMBER.fullmatch(label) else None
    return int(value) if value is not None and value == int(value) else None
