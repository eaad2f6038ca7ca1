"""Which classes the true masks have, and whether other masks count them in the same way."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from monai_ext.cohort.label_maps import whole_numbers
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.images.scans import voxels_in
from monai_ext.io.structures.names import fits, is_default, plain
from monai_ext.io.structures.reading import structures_in
from monai_ext.segmentation.masks import boxes_by_value, named_segments
from monai_ext.segmentation.structures import by_class

_NAMES_SHOWN = 20


class StructureName(NamedTuple):
    name: str
    number: int | None


class MaskContents(NamedTuple):
    values: set[int]
    """But 0."""
    segments: dict[int, str]
    """The file's names for them."""
    structures: Sequence[StructureName] | None = None
    """In place of both, for a file of named structures."""

    def values_in(self, labels: LabelSet) -> set[int]:
        return self.values | {value for value, own in by_class(self.structures or (), labels).items() if own}


def contents_of(path: Path) -> MaskContents:
    """A file that is at fault has none, and is left for the job to name."""
    try:
        if found := structures_in(path):
            return MaskContents(set(), {}, [StructureName(one.name, one.number) for one in found.structures])
        return MaskContents(set(boxes_by_value(whole_numbers(voxels_in(path), path, ""))), named_segments(path))
    except InputError:
        return MaskContents(set(), {})


def classes_in_truth(samples: Sequence[Sample], contents: Sequence[MaskContents] = ()) -> LabelSet:
    """A class for each named segment of a 3D Slicer file, and for each other value that occurs.

    Of named structures, those count that at least half of the files have.
    ``contents`` are those of the true masks, if they have been read.
    """
    numbers = {0}
    names: dict[str, tuple[int, str]] = {}
    contents = contents or [contents_of(sample.masks[0]) for sample in samples]
    for values, segments, _ in contents:
        numbers |= values - segments.keys()
        for value, name in segments.items():
            names.setdefault(plain(name), (value, name))
    for name, number in _usual_structures([own.structures for own in contents if own.structures is not None]):
        names.setdefault(plain(name), (number or 1, name))
    classes: dict[int, str] = {}
    for value, name in names.values():
        classes[max(*numbers, *classes) + 1 if value in classes else value] = name
    numbered = {value: str(value) for value in numbers - {0} or ([] if classes else [1])}
    _check_numbered_alike((path for sample in samples for path in sample.masks), names.keys())
    return LabelSet.of({0: "background"} | dict(sorted((numbered | classes).items())))


def agreed_labels(own: LabelSet, stated: LabelSet | None, data: object) -> LabelSet:
    """A model's label set with the data's ignore value, unless the two give a class or a value different meanings."""
    if stated is None:
        return own
    theirs = dict(zip(map(plain, stated.names), [(0,), *stated.members], strict=True))
    for name, values in zip(own.names, [(0,), *own.members], strict=True):
        if (other := theirs.get(plain(name), values)) != values:
            here, there = (one[0] if len(one) == 1 else list(one) for one in (values, other))
            raise InputError(f"the class {name!r} is {here} in the model and {there} in {data}")
        if stated.ignore in values:
            raise InputError(f"the value {stated.ignore} is {name!r} in the model and the ignore label in {data}")
    if own.ignore in stated.known:
        raise InputError(f"the value {own.ignore} is the ignore label in the model and a class in {data}")
    return own if stated.ignore is None else replace(own, ignore=stated.ignore)


def check_classes_occur(masks: Iterable[Path], labels: LabelSet, whose: str) -> None:
    """Refuse masks that hold something, but never a class, as those of 0 and 1 do against truth of 0 and 255."""
    classes, values_known = labels.by_value, labels.known
    names = {*classes.values(), *(name for own in labels.patterns.values() for name in own)}
    first: object = None
    by_value = all(name.isdecimal() for value, name in classes.items() if value)
    for path in masks:
        values, segments, structures = contents_of(path)
        if any(by_class(structures or (), labels).values()):
            return
        first = first or (structures and f"{path} has {', '.join(repr(one.name) for one in structures)}")
        values -= set() if labels.ignore is None else {labels.ignore}
        found = [segments[value] if value in segments and not by_value else value for value in sorted(values)]
        if any(
            any(fits(one, name) for name in names) if isinstance(one, str) else one in values_known for one in found
        ):
            return
        first = first or (found and f"{path} holds {', '.join(map(repr, found[:5]))}")
    if first:
        known = [name if name == str(value) else f"{value} ({name})" for value, name in classes.items() if value]
        raise InputError(
            f"none of the {whose} masks has any of the classes: {first}, and the classes are {', '.join(known[:10])}; "
            "number or name them alike, or give each class its names in a config's labels.structures"
        )


def _usual_structures(files: Sequence[Sequence[StructureName]]) -> list[StructureName]:
    """A structure that few files have is a planner's aid, or a class's name mistyped."""
    firsts: dict[str, StructureName] = {}
    counts: Counter[str] = Counter()
    for own in files:
        named = [one._replace(name=str(one.number)) if one.number and is_default(one.name) else one for one in own]
        counts.update(dict.fromkeys((plain(one.name) for one in named), 1))
        for one in named:
            firsts.setdefault(plain(one.name), one)
    rare = [f"{firsts[key].name!r} ({count})" for key, count in counts.most_common() if 2 * count < len(files)]
    listed = ", ".join(rare[:_NAMES_SHOWN]) + ", ..." * (len(rare) > _NAMES_SHOWN)
    if files and len(rare) == len(firsts):
        raise InputError(
            f"no structure is in half of the {len(files)} masks, which have {listed or 'none'}; "
            "name the classes, and give each its structures in a config's labels.structures"
        )
    if rare:
        warnings.warn(f"these structures are in under half of the masks, and are no classes: {listed}", stacklevel=4)
    return [one for key, one in firsts.items() if 2 * counts[key] >= len(files)]


def _check_numbered_alike(masks: Iterable[Path], classes: Collection[str]) -> None:
    """Beside a file that has only numbers, each segment's name must stand for one number."""
    firsts: dict[str | int, tuple[str | int, Path]] = {}
    bare = clash = None
    for path in masks:
        with suppress(InputError):
            segments = named_segments(path)
            if found := structures_in(path):
                own = [one for one in found.structures if plain(one.name) in classes]
                segments = {one.number: one.name for one in own if one.number}
                if len(classes) > 1 and len(segments) < len(own):
                    clash = f"{path} does not number its structures"
            elif not segments:
                bare = path
            for value, name in segments.items():
                for key, meaning in ((plain(name), value), (value, plain(name))):
                    if (other := firsts.setdefault(key, (meaning, path)))[0] != meaning:
                        clash = f"{other[1]} and {path} number their segments differently ({name!r} is {value} there)"
    if bare and clash:
        raise InputError(f"{clash}, and {bare} has only numbers; say which is which with --classes")
