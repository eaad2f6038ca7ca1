"""A sample's input, label and prediction as TensorBoard images."""

from collections.abc import Callable
from typing import Any

import monai.handlers
import numpy as np
from ignite.engine import Engine, Events

from monai_ext.errors import InputError
from monai_ext.handlers._batches import first_field, images_and_labels, predictions, unchanged
from monai_ext.handlers._board import board_for
from monai_ext.handlers._samples import Sample, pick
from monai_ext.handlers._tensorboard import BoardMixin
from monai_ext.registry import register
from monai_ext.visualize import _classes
from monai_ext.visualize._gif import animation
from monai_ext.visualize._planes import slices
from monai_ext.visualize._window import grey_levels, rgb_levels


@register
class TensorBoardImageHandler(BoardMixin, monai.handlers.TensorBoardImageHandler):
    """Show one sample's input, label and prediction in TensorBoard: images in 2D, animations in 3D.

    It takes the arguments of `monai.handlers.TensorBoardImageHandler`, and finds the three in the usual batches and
    outputs without any transform. Class labels and scores are no pictures, and are left out. Segmentations are drawn
    in fixed class colours. A volume that has an affine is drawn upright, unmirrored and in true proportion, and
    ``frame_dim`` then names an anatomical plane: -3 sagittal, -2 coronal, -1 axial.

    Args:
        all_ranks: write in every process of a distributed run, not only on rank 0. Give each its own folder.

    Example:
        >>> TensorBoardImageHandler(log_dir="runs/first", frame_dim=-1).attach(evaluator)  # doctest: +SKIP
    """

    def __init__(
        self,
        summary_writer: Any = None,
        log_dir: str = "./runs",
        interval: int = 1,
        epoch_level: bool = True,
        batch_transform: Callable = unchanged,
        output_transform: Callable = unchanged,
        global_iter_transform: Callable = unchanged,
        index: int = 0,
        max_channels: int = 1,
        frame_dim: int = -3,
        max_frames: int = 64,
        *,
        all_ranks: bool = False,
    ) -> None:
        if frame_dim not in range(-3, 5):
            raise InputError(f"frame_dim must be -3, -2 or -1 (or 2, 3 or 4, counting in NCHWD), not {frame_dim!r}")
        board = board_for(summary_writer, log_dir)
        super().__init__(
            board.writer,
            log_dir,
            interval,
            epoch_level,
            batch_transform,
            output_transform,
            global_iter_transform,
            index,
            max_channels,
            frame_dim,
            max_frames,
        )
        self._join(board, summary_writer, all_ranks)
        self._last_batch: Any = None
        self._background_by_channel_count: dict[int, bool] = {}

    def attach(self, engine: Engine) -> None:
        if engine.has_event_handler(self._keep_batch):
            return
        self._steps(engine)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._keep_batch)
        super().attach(engine)

    def _keep_batch(self, engine: Engine) -> None:
        # Ignite clears the batch before it finds that a loader of unknown length has run out.
        self._last_batch = engine.state.batch if engine.state.epoch_length is None else None

    def __call__(self, engine: Engine) -> None:
        with self._guard.attempt("draw the batch in TensorBoardImageHandler"):
            # The user's functions run on every rank, because they may gather from the ranks.
            step = self._step(engine)
            batch = self._last_batch if engine.state.batch is None else engine.state.batch
            output = engine.state.output
            fallback = output if self.batch_transform is unchanged else None
            images, labels = images_and_labels(self.batch_transform(batch), fallback)
            predicted = predictions(self.output_transform(output))
            if self.output_transform is unchanged and isinstance(predicted, tuple):
                predicted = first_field(predicted)
            if self._writes():
                image = pick(images, self.index)
                self._draw_all(image, pick(labels, self.index, image), pick(predicted, self.index, image), step)

    def _step(self, engine: Engine) -> int:
        if self.global_iter_transform is not unchanged:
            return self.global_iter_transform(engine.state.epoch if self.epoch_level else engine.state.iteration)
        steps = self._steps(engine)
        return steps.epoch(engine) if self.epoch_level else steps.iteration(engine)

    def _draw_all(self, image: Sample | None, label: Sample | None, output: Sample | None, step: int) -> None:
        if not (image or label or output):
            self._guard.warn("empty", "TensorBoardImageHandler finds no 2D or 3D image; pass it a batch_transform")
        if image:
            self._draw("input_0", image, False, step)
        segments = label is not None and _holds_classes(label)
        if label:
            if segments and output and not _has_channels(label.values):
                self._background_by_channel_count.setdefault(len(output.values), True)
            self._draw("input_1", label, segments, step)
        if output:
            if _has_channels(output.values):
                # With no label to go by, an output of the input's shape is taken for a reconstruction.
                segments = segments if label else not (image and image.values.shape == output.values.shape)
            else:
                segments = segments and _classes.is_whole(output.values)
            self._draw("output", output, segments or _holds_classes(output), step)
        self._board.flush()

    def _has_background(self, channels: np.ndarray) -> bool:
        """Go by the first label, or else prediction, and never again: a change of mind would shift every colour."""
        known = self._background_by_channel_count
        if len(channels) not in known:
            known[len(channels)] = _classes.has_background(channels)
        return known[len(channels)]

    def _draw(self, name: str, sample: Sample, is_classes: bool, step: int) -> None:
        values = sample.values
        if values.ndim == 3 and len(values) == self.max_channels == 3:
            self._board.image(f"{name}_CHW", np.moveaxis(rgb_levels(values), 0, -1), step)
            return
        channels = values[None] if values.ndim == 2 else values
        if is_classes and len(channels) > 1 and self.max_channels == 1:
            channels = _classes.classes_of(channels, self._has_background(channels))[None]
        colored = is_classes and len(channels) == 1
        channels = channels[: self.max_channels]
        for number, channel in enumerate(channels):
            levels = _classes.palette_indices(channel) if colored else grey_levels(channel)
            if channel.ndim == 2:
                tag = f"{name}_HW" if values.ndim == 2 else f"{name}_HW_{number}"
                self._board.image(tag, _classes.PALETTE[levels] if colored else levels, step)
            else:
                tag = f"{name}_HWD/image" if len(channels) == 1 else f"{name}_HWD/image/{number}"
                axis = self.frame_dim + 3 if self.frame_dim < 0 else max(self.frame_dim - 2, 0)
                frames = slices(levels, sample.affine, axis, smooth=not colored)
                gif = animation(frames, _classes.PALETTE if colored else None)
                self._board.animation(tag, gif, frames.shape[1], frames.shape[2], step)


def _has_channels(values: np.ndarray) -> bool:
    return values.ndim > 2 and len(values) > 1


def _holds_classes(sample: Sample) -> bool:
    values = sample.values
    if _has_channels(values):
        return _classes.is_membership(values)
    return _classes.is_label_map(values if values.ndim == 2 else values[0])
