"""From the labels that people write to class numbers."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from unicodedata import normalize

from monai_ext.cohort.numbers import is_numeral
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError

_NUMBER = re.compile(r"-?\d+(\.\d*)?([eE][-+]?\d\d?)?")
_MISSING = re.compile(r"nan|#?n/?a|null|-?inf|\?|#.+[!?]|")
_FEW_NUMBERS = 4
_MOST_NUMBERED_CLASSES = 12


def classes_of(samples: Sequence[Sample], *, are_classes: bool = False) -> list[str]:
    """Return the distinct labels, numbers first and by value. Two that look like one class are an error.

    So are numbers that could be measurements, unless the user has said that they ``are_classes``.
    """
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
        raise InputError(
            f"training needs two classes or more, and every {samples[0].label_cell().column} is {classes[0]!r}, "
            f"from {samples[0].where} on"
        )
    counts = Counter(_name(sample.label) for sample in samples)
    if not are_classes:
        _check_not_measurements(samples)
    for sample in first.values():
        if counts[_name(sample.label)] == 1 and len(classes) > 2:
            raise InputError(
                f"{sample.where}: no other scan has the label {sample.label!r}; "
                "correct it if it is a typo, or list it under classes in a config"
            )
    return classes


def are_measurements(labels: Sequence[str]) -> bool:
    """Beyond doubt: many numbers, unless they count up from 0 or 1 as those of classes would."""
    numbers = _numbers_among(labels)
    whole = sorted({value for label in numbers if (value := _number(label)) is not None})
    if any(_number(label) is None for label in numbers):
        return len(numbers) > _FEW_NUMBERS
    return len(whole) > _MOST_NUMBERED_CLASSES and not (whole[0] in (0, 1) and whole[-1] - whole[0] < len(whole))


def _numbers_among(labels: Sequence[str]) -> list[str]:
    """The distinct ones, if most labels are numbers."""
    numbers = [label for label in dict.fromkeys(labels) if is_numeral(label)]
    return numbers if 2 * len(numbers) > len(set(labels)) else []


def _check_not_measurements(samples: Sequence[Sample]) -> None:
    numbers = _numbers_among([sample.label for sample in samples])
    fractions = [label for label in numbers if _number(label) is None]
    are_rare = len(numbers) > _FEW_NUMBERS and len(samples) < 2 * len(numbers)
    if fractions or are_rare or len(numbers) > _MOST_NUMBERED_CLASSES:
        sample = next(sample for sample in samples if sample.label == (fractions or numbers)[0])
        raise InputError(
            f"{sample.where}: the {sample.label_cell().column} {sample.label!r} is one of {len(numbers)} numbers that "
            "could be measurements or classes; pass --task regression or --task classification"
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
