"""A classifier's figures, as ``metrics.json`` has them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monai_ext.classification.evaluation.intervals import with_intervals
from monai_ext.cohort.samples import Sample
from monai_ext.metrics.classes import measure
from monai_ext.models.decision import Decision


def figures_of(
    samples: Sequence[Sample], labels: np.ndarray, chances: np.ndarray, decision: Decision
) -> dict[str, Any]:
    predicted, units = decision.decide(chances), [sample.unit() for sample in samples]
    return {
        **with_intervals(labels, chances, units, decision.classes, predicted, decision.positive),
        **measure(labels, chances, predicted),
        "classes": decision.classes,
        "positive_class": decision.positive_class,
        "threshold": decision.threshold,
    }
