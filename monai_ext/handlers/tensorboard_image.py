"""A sample's input, label and prediction as TensorBoard images."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import monai.handlers
from ignite.engine import Engine, Events

from monai_ext.checks import at_least
from monai_ext.handlers._board.board import board_for
from monai_ext.handlers._board.drawing_thread import drawing_thread
from monai_ext.handlers._board.handler import BoardMixin
from monai_ext.handlers._cases.case import Case, checked_drawing
from monai_ext.handlers._cases.views import DEFAULT_VIEWS, MOST_PIXELS, Views, checked_views
from monai_ext.handlers._state.batches import first_field, images_and_labels, predictions, sample_names, unchanged
from monai_ext.handlers._state.keys import Picker, field_picker
from monai_ext.handlers._state.samples import as_picture, disagree, finest_head, item_of, short_name
from monai_ext.registry import register
from monai_ext.visualize.inputs.classes import ClassNames
from monai_ext.visualize.summaries import frame_axis


@register
class TensorBoardImageHandler(BoardMixin, monai.handlers.TensorBoardImageHandler):
    """Show one sample's input, label and prediction in TensorBoard, each alone and all in one overlay.

    Replaces `monai.handlers.TensorBoardImageHandler`, and keeps its arguments and tags. Segmentations are drawn in
    fixed class colours. Class labels and scores are no pictures, and are left out. A volume that has an affine is drawn
    upright, unmirrored and in true proportion. The loop only copies the sample; another thread draws it.

    Args:
        batch_transform: a function or keys that give ``(images, labels)``. The usual batches need none.
        output_transform: a function or key that gives the predictions. The usual outputs need none.
        frame_dim: for a volume with an affine, the anatomical plane: -3 sagittal, -2 coronal, -1 axial.
        views: any of ``input``, ``label`` and ``output`` (MONAI's three), ``overlay``, ``montage`` and ``animation``.
        class_names: for the legend, by class number.
        drawing: ``window``, ``style``, ``convention``, ``channels``, ``rgb`` and ``background``, as for
            `monai_ext.visualize.Overlay`.
        max_pixels: of the input, the label and the output, each over all its frames, and a third of that in 2D.
            Larger ones are thinned evenly.
        all_ranks: write in every process of a distributed run, not only on rank 0. Give each its own folder.

    Example:
        >>> TensorBoardImageHandler(log_dir="runs/first/train").attach(trainer)
        >>> TensorBoardImageHandler(
        ...     log_dir="runs/first/val", views=["overlay", "montage"], frame_dim=-1, drawing={"style": "fill"}
        ... ).attach(evaluator)
    """

    def __init__(
        self,
        summary_writer: Any = None,
        log_dir: str = "./runs",
        interval: int = 1,
        epoch_level: bool = True,
        batch_transform: Picker = unchanged,
        output_transform: Picker = unchanged,
        global_iter_transform: Callable = unchanged,
        index: int = 0,
        max_channels: int = 1,
        frame_dim: int = -3,
        max_frames: int = 64,
        *,
        views: str | Sequence[str] = DEFAULT_VIEWS,
        class_names: ClassNames = None,
        drawing: Mapping[str, Any] | None = None,
        max_pixels: int | None = MOST_PIXELS,
        all_ranks: bool = False,
    ) -> None:
        frame_axis(frame_dim)
        max_pixels = None if max_pixels is None else at_least("max_pixels", max_pixels, 1024)
        self._views = Views(checked_views(views), checked_drawing(drawing, class_names), max_pixels)
        board = board_for(summary_writer, log_dir)
        super().__init__(
            board.writer,
            log_dir,
            interval,
            epoch_level,
            field_picker(batch_transform, as_tuple=True),
            field_picker(output_transform),
            global_iter_transform,
            index,
            max_channels,
            frame_dim,
            max_frames,
        )
        self._join(board, summary_writer, all_ranks)
        self._last_batch: Any = None
        self._counts_own_epochs = False

    def attach(self, engine: Engine) -> None:
        """Draw after every ``interval`` of the engine's epochs, or iterations with ``epoch_level=False``."""
        if engine.has_event_handler(self._keep_batch):
            return
        self._steps(engine).is_renumbered |= self.global_iter_transform is not unchanged
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._keep_batch)
        if self._counts_own_epochs:  # For `monitor`: each run of a plain evaluator is its epoch 1.
            due = itertools.cycle([False] * (self.interval - 1) + [True])
            engine.add_event_handler(Events.EPOCH_COMPLETED(event_filter=lambda _engine, _epoch: next(due)), self)
        else:
            super().attach(engine)

    def _keep_batch(self, engine: Engine) -> None:
        # Ignite clears the batch before it finds that a loader of unknown length has run out.
        self._last_batch = engine.state.batch if engine.state.epoch_length is None else None

    def __call__(self, engine: Engine) -> None:
        """Copy the sample at ``index`` from the engine's batch and output, and have it drawn."""
        with self._guard.attempt("draw the batch in TensorBoardImageHandler"):
            # The user's functions run on every rank, because they may gather from the ranks.
            step = self._step(engine)
            batch = self._last_batch if engine.state.batch is None else engine.state.batch
            output = engine.state.output
            images, labels = images_and_labels(batch, output, self.batch_transform)
            predicted = predictions(self.output_transform(output))
            if self.output_transform is unchanged and isinstance(predicted, tuple):
                predicted = first_field(predicted)
            if self._writes() and (case := self._copy(sample_names(batch), images, labels, predicted)):
                pictures = partial(self._views.pictures, case, self.max_channels, frame_axis(self.frame_dim))
                self._draw(pictures, step, "the batch")

    def close(self) -> None:
        """Wait until all pictures are written, and close the writer unless it is the caller's own."""
        drawing_thread.finish()
        super().close()

    def _step(self, engine: Engine) -> int:
        steps = self._steps(engine)
        if self.global_iter_transform is not unchanged:
            return self.global_iter_transform(engine.state.epoch if self.epoch_level else engine.state.iteration)
        return steps.epoch(engine) if self.epoch_level else steps.iteration(engine)

    def _copy(self, names: list[str | None], images: Any, labels: Any, predicted: Any) -> Case | None:
        given = item_of(images, self.index)
        image = as_picture(given)
        output = finest_head(item_of(predicted, self.index, image), given)
        samples = [image, as_picture(item_of(labels, self.index, image), image), as_picture(output, image)]
        name = short_name(item_of(names, self.index) or "")
        if disagree(*samples):
            self._guard.warn(
                "affines",
                f"the image and the label of {name or 'a case'} have different affines: the overlay follows them, "
                "but a loss pairs their voxels as stored; bring both to one grid",
            )
        if not any(samples):
            self._guard.warn("empty", "TensorBoardImageHandler finds no 2D or 3D image; pass it a batch_transform")
            return None
        return Case(name, *samples).copy()
