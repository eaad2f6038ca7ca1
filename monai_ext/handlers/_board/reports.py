"""The base of the handlers that turn an epoch's labels and predictions into scalars and charts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from ignite.engine import Engine

from monai_ext.errors import InputError
from monai_ext.handlers._board.handler import Folder
from monai_ext.handlers._board.results import Result, ResultsHandler
from monai_ext.handlers._state.keys import Picker
from monai_ext.handlers._state.samples import as_picture
from monai_ext.handlers._state.shards import RankGroup
from monai_ext.visualize.inputs.arrays import as_array
from monai_ext.visualize.inputs.classes import ClassNames, class_name
from monai_ext.wording import counted

Report = tuple[dict[str, float], Iterable[tuple[str, bytes]]]
"""The scalars, and the charts by their tags. Those are drawn only as they are asked for."""


class ReportHandler(ResultsHandler):
    def __init__(
        self,
        summary_writer: Any,
        log_dir: Folder,
        interval: int,
        tag: str,
        batch_transform: Picker,
        output_transform: Picker,
    ) -> None:
        self.metrics: dict[str, float] = {}
        self._tag = tag
        super().__init__(summary_writer, log_dir, interval, batch_transform, output_transform)

    def _report(self, rows: np.ndarray) -> Report:
        """Each row has a case's label and then its prediction. With Matplotlib, the charts take a second to import."""
        raise NotImplementedError

    def _reset_epoch(self) -> None:
        super()._reset_epoch()
        self._batches: list[np.ndarray] = []

    def _add_results(self, engine: Engine, results: list[Result]) -> None:
        if results:
            self._batches.append(np.array([np.concatenate(numbers_of(result)) for result in results]))

    def _summarize(self, ranks: RankGroup, step: int, *, writes: bool, draws: bool) -> None:
        self.metrics = {}
        if not (batches := ranks.gather(self._batches)):
            return
        self.metrics, charts = self._report(np.concatenate(batches))
        if writes:
            for name, value in self.metrics.items():
                self._summaries.scalar(f"{self._tag}/{name}", value, step)
            self._board.flush()
        if draws:
            self._draw(lambda: ((f"{self._tag}/{name}", chart) for name, chart in charts), step, "the charts")


def numbers_of(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """A case's label and its prediction, which must be as many numbers."""
    label, prediction = (as_array(part).astype(np.float64).ravel() for part in (result.label, result.prediction))
    if as_picture(result.prediction) or label.size != prediction.size:
        raise InputError(f"a case has {counted(prediction.size, 'predicted number')} for {label.size} in its label")
    return label, prediction


def distinct_names(class_names: ClassNames, count: int) -> list[str]:
    names = [class_name(class_names, number) for number in range(count)]
    return [name if names.count(name) == 1 else f"{name} {number}" for number, name in enumerate(names)]
