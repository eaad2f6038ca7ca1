"""The method through which MONAI's metrics score a batch."""

from collections.abc import Callable
from typing import Any

Metric: Any = object  # Stands, for the type checker, for the class that follows among the bases.


class Scoring(Metric):
    """Put this before the MONAI class among the bases, and write `_score`."""

    def _score(self, y_pred: Any, y: Any, by_monai: Callable[[Any, Any], Any], **options: Any) -> Any:
        raise NotImplementedError

    def _compute_tensor(self, y_pred: Any, y: Any = None, **options: Any) -> Any:
        theirs = super()._compute_tensor
        return self._score(y_pred, y, lambda *pair: theirs(*pair, **options), **options)
