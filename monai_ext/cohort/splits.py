"""Keep each scan and each group within one split, and make a validation split where there is none."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from sklearn.model_selection import StratifiedGroupKFold

from monai_ext.cohort.numbers import category_key
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError

_GROUP_ADVICE = (
    "a group stays within one split, so if that is no patient's ID, name another column or none with --group-column"
)
_VALIDATION_SHARE = 0.2


def check_no_conflicts(samples: Sequence[Sample]) -> None:
    """Refuse a scan that is in two splits, labels or groups, and a group or any one file that is in two splits."""
    scans: dict[str, Sample] = {}
    groups: dict[str, Sample] = {}
    files: dict[str, Sample] = {}
    for sample, places in zip(samples, _without_templates([sample.places() for sample in samples]), strict=True):
        other = scans.setdefault(sample.identity(), sample)
        differs = {
            "split": other.split != sample.split,
            "label": other.label != sample.label,
            "group": other.group_key() != sample.group_key(),
        }
        for what in filter(differs.get, differs):
            raise InputError(
                f"{sample.name} has the {what} {getattr(other, what)!r} in {other.where} "
                f"and {getattr(sample, what)!r} in {sample.where}"
            )
        for (column, first), (_, again) in zip(other.features, sample.features, strict=True):
            if category_key(first) != category_key(again):
                raise InputError(
                    f"{sample.name} has the {column} {first!r} in {other.where} and {again!r} in {sample.where}"
                )
        key = sample.group_key()
        if key is not None and (other := groups.setdefault(key, sample)).split != sample.split:
            raise InputError(
                f"the group {sample.group!r} has the split {other.split!r} in {other.where} and {sample.split!r} in "
                f"{sample.where}; {_GROUP_ADVICE}"
            )
        for place in places:
            if (other := files.setdefault(place, sample)).split != sample.split:
                raise InputError(
                    f"{place} has the split {other.split!r} in {other.where} and {sample.split!r} in {sample.where}; "
                    "rows that share a file stay within one split"
                )


def linked_units(samples: Sequence[Sample], fingerprints: Sequence[Sequence[str]] = ()) -> list[int]:
    """Number the sets of rows that must stay on one side: those joined by any chain of groups, files and voxels.

    ``fingerprints`` has those of each row's channels, if they have been read.
    """
    links = [(row, ("group", key)) for row, sample in enumerate(samples) if (key := sample.group_key())]
    for kind, lists in (("file", [sample.places() for sample in samples]), ("voxels", fingerprints)):
        links += [(row, (kind, key)) for row, keys in enumerate(_without_templates(lists)) for key in keys]
    sets, holders = DisjointSet(range(len(samples))), {link: row for row, link in links}
    for row, link in links:
        sets.merge(row, holders[link])
    return [sets[row] for row in range(len(samples))]


def _without_templates(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """A further channel that every row has, such as an atlas, tells nothing of any patient."""
    common = set(rows[0]).intersection(*(row[1:] for row in rows)) if len(rows) > 2 else set()
    return [[key for key in row if key not in common] for row in rows]


def hold_out(
    samples: Sequence[Sample],
    seed: int,
    units: Sequence[Hashable] | None = None,
    *,
    by_label: bool = True,
    share: float = _VALIDATION_SHARE,
) -> list[Sample]:
    """Move a share of the scans to the validation split. Each of the `linked_units` moves as one.

    ``by_label`` draws among groups with the same set of labels. One of them always stays, so no label leaves training.
    """
    random = np.random.default_rng(seed)
    units = units or linked_units(samples)
    labels: dict[Hashable, set[str]] = {}
    for unit, sample in zip(units, samples, strict=True):
        labels.setdefault(unit, set()).add(sample.label * by_label)
    strata: dict[tuple[str, ...], list[Hashable]] = {}
    for unit, own in labels.items():
        strata.setdefault(tuple(sorted(own)), []).append(unit)
    held = set()
    for _, members in sorted(strata.items()):
        count = min(max(round(len(members) * share), 1), len(members) - 1)
        held |= {members[index] for index in random.permutation(len(members))[:count]}
    if not held and samples[0].group is not None:
        raise InputError(
            f"no group can be held out for validation: no two of {len(labels)} have the same labels; {_GROUP_ADVICE}"
        )
    return [
        replace(sample, split="val" if unit in held else "train") for unit, sample in zip(units, samples, strict=True)
    ]


def folds_of(
    samples: Sequence[Sample], count: int, seed: int, units: Sequence[Hashable], *, by_label: bool = True
) -> list[int]:
    """Give each scan a fold from 1 on, with each unit within one fold. ``by_label`` shares each label out evenly."""
    labels = [sample.label * by_label for sample in samples]
    for label, number in Counter(label for label, _ in set(zip(labels, units, strict=True))).items():
        if number < count:
            which = f" of each class, and {label!r} has" if by_label else ", and there are"
            raise InputError(f"{count} folds need {count} scans or groups{which} {number}")
    distinct = list(dict.fromkeys(units))
    # We shuffle by renaming, since scikit-learn's own shuffle spoils the balance in some versions.
    names = dict(zip(distinct, np.random.default_rng(seed).permutation(len(distinct)), strict=True))
    parts = StratifiedGroupKFold(count).split(units, labels, [names[u] for u in units])
    folds = np.zeros(len(samples), int)
    for number, (_, held) in enumerate(parts, start=1):
        folds[held] = number
    return folds.tolist()
