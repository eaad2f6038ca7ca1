"""Keep each scan and each group within one split, and make a validation split where there is none."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError

_GROUP_ADVICE = "a group stays within one split, so rename that column if it is no patient's ID"
_VALIDATION_SHARE = 0.2


def check_no_conflicts(samples: Iterable[Sample]) -> None:
    """Refuse a scan that is in two splits, labels or groups, and a group that is in two splits."""
    scans: dict[str, Sample] = {}
    groups: dict[str, Sample] = {}
    for sample in samples:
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
        key = sample.group_key()
        if key is not None and (other := groups.setdefault(key, sample)).split != sample.split:
            raise InputError(
                f"the group {sample.group!r} has the split {other.split!r} in {other.where} and {sample.split!r} in "
                f"{sample.where}; {_GROUP_ADVICE}"
            )


def hold_out(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """Move a fifth of each label's scans to the validation split. A group, or a file listed twice, moves as one.

    Groups with the same set of labels are drawn together and one of them always stays, so no label leaves training.
    """
    random = np.random.default_rng(seed)
    units = [sample.unit() for sample in samples]
    labels: dict[str, set[str]] = {}
    for unit, sample in zip(units, samples, strict=True):
        labels.setdefault(unit, set()).add(sample.label)
    strata: dict[tuple[str, ...], list[str]] = {}
    for unit, own in labels.items():
        strata.setdefault(tuple(sorted(own)), []).append(unit)
    held = set()
    for _, members in sorted(strata.items()):
        count = min(max(round(len(members) * _VALIDATION_SHARE), 1), len(members) - 1)
        held |= {members[index] for index in random.permutation(len(members))[:count]}
    if not held and samples[0].group is not None:
        raise InputError(
            f"no group can be held out for validation: no two of {len(labels)} have the same labels; {_GROUP_ADVICE}"
        )
    return [
        replace(sample, split="val" if unit in held else "train") for unit, sample in zip(units, samples, strict=True)
    ]


def folds_of(samples: Sequence[Sample], count: int, seed: int) -> list[int]:
    """Give each scan a fold from 1 on, with each label in about equal shares, and each group within one fold."""
    from sklearn.model_selection import StratifiedGroupKFold

    units = [sample.unit() for sample in samples]
    for label, number in Counter(
        label for label, _ in {(s.label, u) for s, u in zip(samples, units, strict=True)}
    ).items():
        if number < count:
            raise InputError(f"{count} folds need {count} scans or groups of each class, and {label!r} has {number}")
    distinct = list(dict.fromkeys(units))
    # We shuffle by renaming, since scikit-learn's own shuffle spoils the balance in some versions.
    names = dict(zip(distinct, np.random.default_rng(seed).permutation(len(distinct)), strict=True))
    parts = StratifiedGroupKFold(count).split(units, [sample.label for sample in samples], [names[u] for u in units])
    folds = np.zeros(len(samples), int)
    for number, (_, held) in enumerate(parts, start=1):
        folds[held] = number
    return folds.tolist()
