"""The predictions table, written row by row."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events

from monai_ext.errors import InputError
from monai_ext.handlers._hooks.runs import is_whole_epoch
from monai_ext.handlers._state.batches import first_field, is_list_of, predictions, sample_names, unchanged
from monai_ext.io.tables.predictions import class_columns, rows_of_own_table, write_rows
from monai_ext.io.tables.rows import Successor
from monai_ext.metrics.probabilities import probabilities_of
from monai_ext.registry import register


@register
class PredictionTable:
    """Write ``image,prediction,p_<class>...,error`` to a CSV file, each row as soon as its iteration ends.

    The engine's output may be a list with a dict for each scan, as MONAI's evaluators give; a dict of batches; or a
    batch of predictions, alone or first in a tuple. A dict has ``pred``, or else ``error``, the cause of a failure.
    A row is named after the dict's ``image`` if that is text, or else after the file that the batch's image came from,
    or else after its position. Each run of the engine starts the table anew, and an earlier one is kept until that
    is whole. Give each process its own file.

    Args:
        path: the CSV file.
        classes: the class names, in the order of the network's outputs.
        logits: whether ``pred`` still needs a softmax; one logit for two classes is the second class's. Pass False
            for probabilities.
        output_transform: turns ``engine.state.output`` into one of the forms above.
        overwrite: also replace a file that is not a table with these columns.

    Example:
        >>> from pathlib import Path
        >>> from ignite.engine import Engine
        >>> results = [{"image": "a.nii.gz", "pred": [0.25, 0.75]}, {"image": "b.nii.gz", "error": "truncated"}]
        >>> classifier = Engine(lambda engine, batch: batch)  # A real step computes its results.
        >>> PredictionTable("predictions.csv", ["control", "patient"], logits=False).attach(classifier)
        >>> state = classifier.run([results])
        >>> print(Path("predictions.csv").read_text(), end="")
        image,prediction,p_control,p_patient,error
        a.nii.gz,patient,0.25,0.75,
        b.nii.gz,,,,truncated
    """

    def __init__(
        self,
        path: str | PathLike[str],
        classes: Sequence[str],
        *,
        logits: bool = True,
        output_transform: Callable[[Any], Any] | None = None,
        overwrite: bool = False,
    ) -> None:
        self._path = Path(path)
        self._successor = Successor(self._path, replaces=False)
        self._classes = [str(name) for name in classes]
        self._header = ["image", *class_columns(self._classes), "error"]
        self._logits = logits
        self._output_transform = unchanged if output_transform is None else output_transform
        self._overwrite = overwrite
        self._count = 0

    def attach(self, engine: Engine) -> None:
        """Start the table when the engine starts, and add to it after each iteration."""
        if not engine.has_event_handler(self, Events.ITERATION_COMPLETED):
            engine.add_event_handler(Events.STARTED, self._start)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish)
            engine.add_event_handler(Events.TERMINATE, self._finish)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        """Add a row for each scan in the engine's output."""
        output = self._output_transform(engine.state.output)
        names = dict(enumerate(sample_names(engine.state.batch) or sample_names(output)))
        rows = []
        for index, item in enumerate(_items(output)):
            name = item["image"] if isinstance(item.get("image"), str | PathLike) else names.get(index)
            rows.append(self._row(str(name or self._count + index), item))
        write_rows(self._successor.path, "a", rows)
        self._count += len(rows)

    def _start(self) -> None:
        if not self._overwrite:
            next(rows_of_own_table(self._path, self._header), None)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._successor = Successor(self._path)
        write_rows(self._successor.path, "w", [self._header])
        self._count = 0

    def _finish(self, engine: Engine) -> None:
        self._successor.finish(is_whole_epoch(engine))

    def _row(self, name: str, item: Mapping[str, Any]) -> list[object]:
        cause = item.get("error")
        if not cause:
            if "pred" not in item:
                raise InputError(f"the output for {name} has neither 'pred' nor 'error', only {list(item)}")
            values = torch.as_tensor(item["pred"]).detach().cpu().double().flatten()
            values = probabilities_of(values) if self._logits else values
            if len(values) != len(self._classes):
                raise InputError(f"a prediction has {len(values)} values, but there are {len(self._classes)} classes")
            if values.isfinite().all():
                return [name, self._classes[int(values.argmax())], *values.tolist(), ""]
            cause = "the prediction is not finite"
        return [name, *[""] * (1 + len(self._classes)), str(cause)]


def _items(output: Any) -> Sequence[Mapping[str, Any]]:
    """Return one dict for each scan."""
    if is_list_of(output, Mapping):
        return output
    rows = first_field(output) if isinstance(output, tuple) else predictions(output)
    if rows is None:
        raise InputError("PredictionTable finds no predictions in the engine's output; pass it an output_transform")
    return [{"pred": row} for row in rows]
