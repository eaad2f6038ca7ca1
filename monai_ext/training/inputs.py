"""The region of interest and the clinical variables of a run."""

from typing import Any

from monai_ext import registry
from monai_ext.cohort.columns import NO_COLUMN
from monai_ext.cohort.layout import Columns, as_list, headers
from monai_ext.errors import InputError
from monai_ext.io.tables.delimited import column_name
from monai_ext.models.config import DEFAULT_TASK, ModelConfig, read_config
from monai_ext.registry.components import has
from monai_ext.training.fine_tuning import Start

_SECTIONS = ("features", "roi_column", "roi_class", "field_of_view")


def with_inputs(
    config: ModelConfig,
    start: Start | None,
    roi_column: str | None,
    roi_class: Columns,
    roi_size: float | None,
    feature_column: Columns,
) -> ModelConfig:
    """Flags go before the config, and that before a model that is fine-tuned. A flag may also say ``none``."""
    name = config.task or DEFAULT_TASK
    takes_any = has(name, "task") and "features" in getattr(registry.get(name), "uses", ())
    if (roi_column or feature_column) and has(name, "task") and not takes_any:
        raise InputError(f"--{'roi' if roi_column else 'feature'}-column is not for {name}")
    sections: dict[str, Any] = (start.inputs() if start and takes_any else {}) | config.as_data()
    if names := headers(feature_column, "a variable's"):
        known = {column_name(feature.name): feature.model_dump() for feature in config.features or ()}
        sections["features"] = [known.get(column_name(one), one) for one in names if column_name(one) != NO_COLUMN]
    if roi_column:
        is_none = column_name(roi_column) == NO_COLUMN
        is_same = column_name(roi_column) == column_name(sections.get("roi_column") or "")
        sections |= {} if is_same else {"roi_column": None if is_none else roi_column}
        sections |= {"roi_class": None} if is_none else {}
        sections |= {"field_of_view": None} if is_none and config.roi_column else {}
    if (roi_class or roi_size is not None) and not sections.get("roi_column"):
        raise InputError(f"--roi-{'class' if roi_class else 'size'} needs --roi-column")
    sections |= {"roi_class": as_list(roi_class)} if roi_class else {}
    sections |= {} if roi_size is None else {"field_of_view": roi_size}
    inputs = read_config({key: sections[key] for key in _SECTIONS if sections.get(key) not in (None, [])})
    return config.model_copy(update={key: getattr(inputs, key) for key in _SECTIONS})
