"""One case, followed over the epochs in TensorBoard's Volumes tab."""

from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

from ignite.engine import Engine, Events

from monai_ext.checks import at_least
from monai_ext.handlers._board.handler import BoardHandler, Folder
from monai_ext.handlers._cases.case import Backgrounds, Case, checked_drawing, is_segmenting, is_volume, record_of
from monai_ext.handlers._state.batches import (
    batch_size,
    first_field,
    images_and_labels,
    predictions,
    sample_names,
    unchanged,
)
from monai_ext.handlers._state.keys import Picker, field_picker
from monai_ext.handlers._state.samples import as_picture, finest_head, item_of, short_name
from monai_ext.registry import register
from monai_ext.visualize.inputs.classes import ClassNames, is_segmentation
from monai_ext.visualize.record.case import DEFAULT_BYTES, checked_budget


@register
class TensorBoardVolumeHandler(BoardHandler):
    """Log one 3D case with its label, prediction and heat map to TensorBoard's Volumes tab after each epoch.

    It finds the image, label and prediction in the usual batches and outputs. The loop only copies them; another
    thread compresses and writes. In a distributed run, rank 0 logs one of its own cases.

    Args:
        case: a place in the epoch, or the end of a file's path. A case that was chosen by its place is from then on
            known by its file name, if it has one, so shuffling does not change it.
        heatmap: a key of the output, or a function of it, that gives a heat map for each case of the batch.
        log_dir: the folder of the event files.
        summary_writer: a ``SummaryWriter`` to use instead of ``log_dir``.
        class_names: by class number.
        drawing: ``window``, ``convention``, ``channels`` and ``background``, as for `monai_ext.visualize.Overlay`.
        interval: log after every so many of the engine's epochs.
        tag: one that no scalar or picture of the run has.
        max_bytes: each record's budget, which the image and heat map are made to fit. Label maps stay exact.
        batch_transform: a function or keys that give ``(images, labels)``.
        output_transform: a function or keys that give the predictions.

    Example:
        >>> handler = TensorBoardVolumeHandler(log_dir="runs/first", class_names=["background", "brain", "lesion"])
        >>> handler.attach(evaluator)
    """

    def __init__(
        self,
        *,
        case: int | str = 0,
        heatmap: Picker | None = None,
        log_dir: Folder = "./runs",
        summary_writer: Any = None,
        class_names: ClassNames = None,
        drawing: Mapping[str, Any] | None = None,
        interval: int = 1,
        tag: str = "volume",
        max_bytes: int = DEFAULT_BYTES,
        batch_transform: Picker = unchanged,
        output_transform: Picker = unchanged,
    ) -> None:
        self._place = None if isinstance(case, str) else at_least("case", case, 0)
        self._name = case if isinstance(case, str) else None
        self._heatmap = None if heatmap is None else field_picker(heatmap)
        self._drawing = checked_drawing(drawing, class_names)
        self._backgrounds = Backgrounds(self._drawing.get("background"))
        self._interval = at_least("interval", interval, 1)
        self._tag, self._max_bytes = tag, checked_budget(max_bytes)
        self._batch_transform = field_picker(batch_transform, as_tuple=True)
        self._output_transform = field_picker(output_transform)
        super().__init__(summary_writer, log_dir)
        self._expects_volumes = True
        self._epochs_done = 0
        self._reset_epoch()

    def attach(self, engine: Engine) -> None:
        """Look for the case in the engine's batches, and log it when the epoch ends."""
        if not engine.has_event_handler(self._find_case):
            self._steps(engine)
            engine.add_event_handler(Events.EPOCH_STARTED, self._reset_epoch)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._find_case)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._log)

    def _reset_epoch(self) -> None:
        self._kept: Case | None = None
        self._seen = 0
        self._found = False

    def _find_case(self, engine: Engine) -> None:
        if self._found or (self._epochs_done + 1) % self._interval or not self._writes():
            return
        with self._guard.attempt("read the batch in TensorBoardVolumeHandler"):
            batch, output = engine.state.batch, engine.state.output
            images, labels = images_and_labels(batch, output, self._batch_transform)
            count = len(images) if isinstance(images, list) else batch_size(images)
            names = dict(enumerate(sample_names(batch)))
            if (row := self._row(names, count)) is not None:
                title = short_name(names.get(row) or f"case {self._seen + row}")
                self._kept = self._copy(title, row, images, labels, output)
            self._seen += count

    def _row(self, names: Mapping[int, str | None], count: int) -> int | None:
        """Return the case's row by name. Until the name is seen, fall back on its position: an epoch may lack it."""
        wanted = PurePath(self._name or "").parts
        for row, name in names.items():
            if wanted and name and PurePath(name).parts[-len(wanted) :] == wanted:
                self._found = True
                return row
        if self._place is None or (row := self._place - self._seen) not in range(count):
            return None
        if self._name is None:
            self._name, self._found = names.get(row), True
        return row

    def _copy(self, title: str, row: int, images: Any, labels: Any, output: Any) -> Case | None:
        image = as_picture(given := item_of(images, row))
        if image is None or not is_volume(image):
            return None
        predicted = predictions(self._output_transform(output))
        predicted = first_field(predicted) if isinstance(predicted, tuple) else predicted
        heats = self._heatmap(output) if self._heatmap else None
        items = (finest_head(item_of(field, row, image), given) for field in (labels, predicted, heats))
        samples = (as_picture(item, image) for item in items)
        label, prediction, heat = (sample if sample and is_volume(sample) else None for sample in samples)
        if heats is not None and (heat is None or len(heat.values) > 1):
            shape = tuple(getattr(item_of(heats, row), "shape", ()))
            wanted = "a volume" if heat is None else "of one channel"
            self._guard.warn("heat", f"a heat map must be {wanted}, not of shape {shape}; it is left out")
            heat = None
        return Case(title, image, label, prediction, heat).copy()

    def _log(self, engine: Engine) -> None:
        self._epochs_done += 1
        if self._kept:
            job = partial(self._write, self._kept, self._steps(engine).epoch(engine))
            self._submit(job, "log the volume in TensorBoardVolumeHandler")
        elif self._seen and self._expects_volumes:
            case = self._name if self._place is None else self._place
            self._guard.warn("none", f"TensorBoardVolumeHandler finds no 3D image for case {case!r} among {self._seen}")
        self._reset_epoch()

    def _write(self, case: Case, step: int) -> None:
        image, label, output = (sample and sample.values for sample in case[1:4])
        if label is None and output is not None and not is_segmenting(image, None, False, output):
            case, output = case.with_output_as_heat(), None
        drawing = self._drawing
        if label is None or is_segmentation(label):
            drawing = drawing | {"background": self._backgrounds.of(label, output)}
        self._summaries.volume(self._tag, record_of(case, drawing, self._max_bytes), step)
