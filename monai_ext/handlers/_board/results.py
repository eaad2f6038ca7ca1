"""Follow an evaluator's cases over an epoch and over the ranks."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ignite.engine import Engine, Events

from monai_ext.checks import at_least
from monai_ext.distributed import rank, world_size
from monai_ext.errors import InputError
from monai_ext.handlers._board.handler import BoardHandler, Folder
from monai_ext.handlers._state.batches import (
    ARRAYS,
    by_case,
    first_field,
    images_and_labels,
    predictions,
    sample_names,
    unchanged,
)
from monai_ext.handlers._state.keys import Picker, field_picker
from monai_ext.handlers._state.samples import finest_head
from monai_ext.handlers._state.shards import RankGroup, Shard


class Result(NamedTuple):
    """One case, and its row in the batch."""

    name: str
    row: int
    image: Any
    label: Any
    prediction: Any


class ResultsHandler(BoardHandler):
    """Passes each case to `_add_results`, except a distributed sampler's padding, and then calls `_summarize`."""

    def __init__(
        self, summary_writer: Any, log_dir: Folder, interval: int, batch_transform: Picker, output_transform: Picker
    ) -> None:
        self._interval = at_least("interval", interval, 1)
        self._batch_transform = field_picker(batch_transform, as_tuple=True)
        self._output_transform = field_picker(output_transform)
        super().__init__(summary_writer, log_dir)
        self._rank_groups: WeakKeyDictionary[Engine, RankGroup] = WeakKeyDictionary()
        self._epochs_done = 0
        self._reset_epoch()

    def attach(self, engine: Engine) -> None:
        """Sum up each of the engine's epochs. In a distributed run, attach on every rank at the same point."""
        if engine not in self._rank_groups:
            self._rank_groups[engine] = RankGroup(engine)
            self._steps(engine)
            engine.add_event_handler(Events.EPOCH_STARTED, self._reset_epoch)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._iteration_completed)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._epoch_completed)
            engine.add_event_handler(Events.TERMINATE, self._terminated)

    def _add_results(self, engine: Engine, results: list[Result]) -> None:
        raise NotImplementedError

    def _summarize(self, ranks: RankGroup, step: int, *, writes: bool, draws: bool) -> None:
        raise NotImplementedError

    def _reset_epoch(self) -> None:
        self._shard: Shard | None = None
        self._batch_count = self._case_count = 0

    def _iteration_completed(self, engine: Engine) -> None:
        with self._guard.attempt(f"read the batch's results in {type(self).__name__}"):
            self._add_results(engine, self._results(engine))
        self._batch_count += 1

    def _epoch_completed(self, engine: Engine) -> None:
        ranks = self._rank_groups[engine]
        self._epochs_done += 1
        with self._guard.attempt(f"sum up the epoch in {type(self).__name__}"):
            step, writes = self._steps(engine).epoch(engine), rank() == min(ranks.members, default=0)
            self._summarize(ranks, step, writes=writes, draws=writes and self._epochs_done % self._interval == 0)
        self._reset_epoch()

    def _terminated(self, engine: Engine) -> None:
        if self._batch_count:  # The other ranks wait for this one's cases.
            self._epoch_completed(engine)

    def _results(self, engine: Engine) -> list[Result]:
        state = engine.state
        images, labels = images_and_labels(state.batch, state.output, self._batch_transform)
        output = self._output_transform(state.output)
        predicted = predictions(output)
        if isinstance(output, tuple):
            predicted = first_field(output)
            labels = output[1] if len(output) == 2 and predicted is output[0] else labels
        elif predicted is not output and self._batch_transform is unchanged:
            # Postprocessing brings the output's label, not the batch's, into the prediction's form.
            labels = labels if (processed := _labels_of(output)) is None else processed
        if not _is_batch(predicted) or not _is_batch(labels):
            raise InputError(
                "there is no prediction or no label; pass an output_transform that returns both, "
                'or have the step return {"pred": ..., "label": ...}'
            )
        if len(predicted) != len(labels):
            raise InputError(f"there are {len(predicted)} predictions for {len(labels)} labels")

        # Built at the first batch, since another EPOCH_STARTED handler may set the sampler's epoch after ours.
        self._shard = self._shard or Shard(state.dataloader, state.epoch_length)
        count, names = len(labels), dict(enumerate(sample_names(state.batch)))
        indices = self._shard.indices(self._batch_count, count)
        place = f" of rank {rank()}" if indices is None and world_size() > 1 else ""
        numbers = range(self._case_count, self._case_count + count) if indices is None else indices
        self._case_count += count
        images = images if _is_batch(images) and len(images) == count else [None] * count
        images, labels, predicted = map(by_case, (images, labels, predicted))
        predicted = [finest_head(predicted[row], images[row]) for row in range(count)]
        return [
            Result(names.get(row) or f"case {number}{place}", row, images[row], labels[row], predicted[row])
            for row, number in enumerate(numbers)
            if number is not None
        ]


def _labels_of(output: Any) -> Any:
    if isinstance(output, list):
        return [sample["label"] for sample in output] if "label" in output[0] else None
    return output.get("label")


def _is_batch(field: Any) -> bool:
    return (isinstance(field, ARRAYS) and field.ndim > 0) or (
        isinstance(field, list | tuple) and not any(item is None for item in field)
    )
