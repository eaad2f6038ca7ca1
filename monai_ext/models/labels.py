"""A config's ``classes`` and ``labels`` sections as a label set, and the other way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from monai_ext.checks import one_of
from monai_ext.cohort.label_set import LabelSet, checked_label_set
from monai_ext.errors import InputError
from monai_ext.models.config import Labels, ModelConfig, read_config


def label_set_of(config: ModelConfig) -> LabelSet:
    if config.classes is None:
        raise InputError("the config needs a classes section")
    given = config.labels or Labels()
    labels = checked_label_set("labels", config.classes, given.values, given.regions, given.ignore)
    for key, names in ("structures", given.structures), ("optional", given.optional):
        for name in names or ():
            one_of(f"each class in labels.{key}", name, labels.names[1:])
    return replace(labels, structures=given.structures or {}, optional=given.optional or ())


def named_classes(config: ModelConfig) -> list[str] | None:
    """Those of ``classes``, or else those that ``labels.structures`` gives names."""
    given = config.labels or Labels()
    if not config.classes and (given.values or given.regions or (given.optional and not given.structures)):
        raise InputError("the config has labels, so it needs classes, with a name for each")
    return config.classes or (["background", *given.structures] if given.structures else None)


def listed_labels(config: ModelConfig, classes: Sequence[str] | None) -> LabelSet | None:
    """Those of a command's ``--config``, whose classes ``--classes`` replaces. None if neither names any."""
    names = read_config({"classes": list(classes)}).classes if classes else named_classes(config)
    return label_set_of(config.model_copy(update={"classes": names})) if names else None


def sections_of(labels: LabelSet) -> dict[str, Any]:
    """``labels`` is None where the values are simply the classes' numbers."""
    is_counted = labels.values == tuple(range(len(labels.names))) and not labels.regions
    section = Labels(
        values=None if is_counted else list(labels.values),
        regions=[list(region) for region in labels.regions] if labels.regions else None,
        ignore=labels.ignore,
        structures={name: list(own) for name, own in labels.structures.items()} or None,
        optional=list(labels.optional) or None,
    )
    return {"classes": list(labels.names), "labels": None if section == Labels() else section}
