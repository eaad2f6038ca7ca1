"""Clinical variables, from a row's cells to numbers."""

from collections.abc import Sequence

from monai_ext.cohort.numbers import category_key, is_missing, is_numeral, number_in
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.models.config import Feature

_MOST_CATEGORIES = 32
_FEW_CATEGORIES = 5

Variables = tuple[float, ...]
"""Each number or one-hot category, with 0 in a gap, and then for each variable 1 if it is a gap."""


def fitted_features(given: Sequence[Feature], samples: Sequence[Sample]) -> list[Feature]:
    """A column of which most cells are not numbers gets the categories of these training rows."""
    features = []
    for place, feature in enumerate(given):
        cells = [cell for sample in samples if not is_missing(cell := sample.features[place].text)]
        distinct = {category_key(cell): cell for cell in reversed(cells)}
        about = f"the column {feature.name!r} of {samples[0].where.rpartition(', ')[0] or 'the data'}"
        if len(distinct) < 2:
            has = f"only the value {cells[0]!r}" if cells else "no value"
            raise InputError(f"{about} has {has} in the training rows, so it can tell nothing; leave it out")
        if feature.categories or 2 * sum(map(is_numeral, cells)) > len(cells):
            features.append(feature)
            continue
        if len(distinct) > min(max(len(cells) / 3, _FEW_CATEGORIES), _MOST_CATEGORIES):
            raise InputError(
                f"{about} has {len(distinct)} different texts in {len(cells)} training rows, such as {cells[0]!r}, "
                "which are too many for categories; write numbers without their unit, or merge the rare ones"
            )
        features.append(Feature(name=feature.name, categories=[distinct[key] for key in sorted(distinct)]))
    return features


def variables_of(features: Sequence[Feature], sample: Sample, unseen: list[str] | None = None) -> Variables:
    """With ``unseen``, a category that training lacked is a gap, and what would be the error is added to that list."""
    values, gaps = list[float](), list[float]()
    for feature, cell in zip(features, sample.features, strict=True):
        is_gap = is_missing(cell.text)
        if feature.categories:
            own = [float(category_key(cell.text) == category_key(category)) for category in feature.categories]
            if not any(own) and not is_gap:
                known = ", ".join(feature.categories)
                message = sample.about(cell, f"{cell.text!r} is none of the training rows' categories, {known}")
                if unseen is None:
                    raise InputError(message)
                unseen.append(message)
        else:
            own = [0.0 if is_gap else sample.parsed(cell, number_in)]
        values += own
        gaps.append(float(not any(own) if feature.categories else is_gap))
    return (*values, *gaps)
