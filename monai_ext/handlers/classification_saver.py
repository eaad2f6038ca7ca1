"""Each sample's name and prediction as a row of a CSV file."""

from itertools import zip_longest
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from ignite.engine import Engine
from monai.data import CSVSaver

from monai_ext._monai.fall_through import monais_names
from monai_ext._monai.handlers import SaverHooks, file_of
from monai_ext.distributed import rank, world_size
from monai_ext.errors import InputError
from monai_ext.handlers._hooks.guard import Guard
from monai_ext.handlers._hooks.runs import is_whole_epoch
from monai_ext.handlers._state.batches import first_field, predictions, sample_names, unchanged
from monai_ext.handlers._state.keys import Picker, field_picker
from monai_ext.handlers._state.shards import RankGroup, Shard
from monai_ext.io.tables.rows import Row, RowFile, Successor
from monai_ext.registry import register
from monai_ext.visualize.inputs.arrays import as_array

__getattr__ = monais_names(__name__)  # MONAI has a module of this name too.


@register
class ClassificationSaver(SaverHooks):
    """Write each sample's file name and prediction to a CSV file, batch by batch.

    Replaces `monai.handlers.ClassificationSaver`, and keeps its arguments and file format. Finished rows survive
    however the run ends, and an earlier file is replaced only when the epoch is whole. Every sample gets a row, under
    its index if it has no name; only a distributed sampler's padding is dropped.

    Args:
        batch_transform: a function or key that gives the names, or metadata that holds them. The usual batches need
            none.
        output_transform: a function or key that gives the predictions. The usual outputs need none.
        saver: one that is no plain ``CSVSaver`` gets all rows at once, when the epoch ends or is terminated.

    Example:
        >>> import torch
        >>> from ignite.engine import Engine
        >>> classifier = Engine(lambda engine, batch: torch.tensor([[0.75, 0.25], [0.0, 1.0]]))
        >>> ClassificationSaver(output_dir="results").attach(classifier)
        >>> state = classifier.run([{"filename_or_obj": ["a.nii.gz", "b.nii.gz"]}])
        >>> from pathlib import Path
        >>> print(Path("results/predictions.csv").read_text(), end="")
        a.nii.gz,0.75,0.25
        b.nii.gz,0.0,1.0
    """

    def __init__(
        self,
        output_dir: str = "./",
        filename: str = "predictions.csv",
        delimiter: str = ",",
        overwrite: bool = True,
        batch_transform: Picker = unchanged,
        output_transform: Picker = unchanged,
        name: str | None = None,
        save_rank: int = 0,
        saver: CSVSaver | None = None,
    ) -> None:
        batch_transform, output_transform = field_picker(batch_transform), field_picker(output_transform)
        super().__init__(
            output_dir, filename, delimiter, overwrite, batch_transform, output_transform, name, save_rank, saver
        )
        self._guard = Guard()
        self._rank_groups: WeakKeyDictionary[Engine, RankGroup] = WeakKeyDictionary()
        self._rows: list[Row] | None = None

    def attach(self, engine: Engine) -> None:
        """Save each of the engine's epochs. In a distributed run, attach on every rank at the same point."""
        if engine not in self._rank_groups:
            self._rank_groups[engine] = RankGroup(engine)
            self._end_on_termination(engine)
        super().attach(engine)

    def _begin_epoch(self, engine: Engine) -> None:
        if self.save_rank not in range(world_size()):
            raise InputError(f"save_rank is {self.save_rank!r}, but the last rank is {world_size() - 1}")
        self._ranks = self._rank_groups.get(engine) or RankGroup(None)
        members = self._ranks.members
        self._saves = rank() == (self.save_rank if self.save_rank in members else min(members, default=0))
        self._file = self._open()
        self._shard: Shard | None = None
        self._batch_count = 0
        self._rows = []

    def _open(self) -> RowFile | None:
        if self.saver is None:
            path, delimiter, overwrite = Path(self.output_dir) / self.filename, self.delimiter, self.overwrite
        elif type(self.saver) is CSVSaver:  # A CSVSaver clears its file when it is built, and then only appends.
            path, delimiter, overwrite = file_of(self.saver), self.saver.delimiter, False
        else:
            return None
        if self._saves:
            self._successor = Successor(path, overwrite)
            return RowFile(self._successor.path, delimiter, overwrite)
        return RowFile(path.with_name(f"{path.name}.rank{rank()}"), delimiter, overwrite=True)

    def __call__(self, engine: Engine) -> None:
        """Add the rows of the engine's current batch."""
        if self._rows is None:
            self._begin_unattached(engine)
        assert self._rows is not None
        with self._guard.attempt("read the batch's predictions in ClassificationSaver"):
            self._rows += self._read(engine)
        self._batch_count += 1
        if self._file and self._rows:
            with self._guard.attempt(f"write {self._file.path} for now"):
                self._file.extend(self._rows)

    def _read(self, engine: Engine) -> list[Row]:
        names = sample_names(self.batch_transform(engine.state.batch))
        outputs = self._per_sample(self.output_transform(engine.state.output), len(names))
        if not outputs:
            self._guard.warn("empty", "ClassificationSaver finds no predictions; pass it an output_transform")
        elif names and len(names) != len(outputs):
            self._guard.warn("count", f"ClassificationSaver has {len(names)} names for {len(outputs)} predictions")
        rows = [Row(*pair) for pair in zip_longest(names[: len(outputs)], outputs)]

        # Built at the first batch, since another EPOCH_STARTED handler may set the sampler's epoch after ours.
        self._shard = self._shard or Shard(engine.state.dataloader, engine.state.epoch_length)
        indices = self._shard.indices(self._batch_count, len(rows))
        if indices is None:
            return rows
        return [
            Row(str(index) if row.name is None else row.name, row.values)
            for row, index in zip(rows, indices, strict=True)
            if index is not None
        ]

    def _per_sample(self, output: Any, name_count: int) -> list[np.ndarray]:
        output = predictions(output)
        if isinstance(output, tuple) and (self.output_transform is unchanged or len(output) != name_count):
            batch = first_field(output)
            output = output if batch is None else batch
        if output is None:
            return []
        samples = map(as_array, output) if isinstance(output, list | tuple) else np.atleast_1d(as_array(output))
        arrays = [np.array(sample) for sample in samples]  # Copies, because a step may reuse its buffer.
        for array in arrays:
            if array.dtype.kind not in "biuf":
                raise InputError(f"the prediction {array.tolist()!r} is not made of numbers")
        return arrays

    def _end_epoch(self, engine: Engine | None) -> None:
        own_rows, self._rows = self._rows, None
        if own_rows is None:  # TERMINATE can follow EPOCH_COMPLETED.
            return
        gather_task = "gather the ranks' predictions, so each rank's rows stay in its own file"
        rows = None
        with self._guard.attempt(gather_task):
            rows = self._ranks.gather(own_rows)
        saved = False
        try:
            if self._saves:
                self._save(own_rows if rows is None else rows, gathered=len(self._ranks.members) > 1)
                saved = True
                if self._file:
                    self._successor.finish(is_whole_epoch(engine))
        finally:
            # The other ranks keep their own files until they hear that the rows are safe.
            with self._guard.attempt(gather_task):
                if rows is not None and any(self._ranks.gather([saved])) and self._file and not self._saves:
                    self._file.path.unlink(missing_ok=True)

    def _save(self, rows: list[Row], gathered: bool) -> None:
        """A failure here raises, because the rows would otherwise be lost without a trace."""
        if self._file:
            (self._file.replace if gathered else self._file.extend)(rows)
        elif rows and self.saver is not None:
            names = [str(number) if row.name is None else row.name for number, row in enumerate(rows)]
            self.saver.save_batch(torch.from_numpy(np.stack([row.values for row in rows])), {"filename_or_obj": names})
        if self.saver is not None:
            self.saver.finalize()
