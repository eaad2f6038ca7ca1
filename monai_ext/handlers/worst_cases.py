"""The validation cases with the worst scores, by name and as pictures."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from ignite.engine import Engine
from monai.metrics import Cumulative

from monai_ext.checks import at_least, one_of
from monai_ext.distributed import rank
from monai_ext.errors import InputError
from monai_ext.handlers._board.handler import Folder
from monai_ext.handlers._board.reports import numbers_of
from monai_ext.handlers._board.results import Result, ResultsHandler
from monai_ext.handlers._cases.case import (
    LEGIBLE_PLANES,
    Backgrounds,
    Case,
    checked_drawing,
    is_volume,
    overlay_of,
    record_of,
)
from monai_ext.handlers._cases.dice import mean_dice
from monai_ext.handlers._state.batches import unchanged
from monai_ext.handlers._state.keys import Picker, field_picker
from monai_ext.handlers._state.samples import as_picture, short_name
from monai_ext.handlers._state.shards import RankGroup
from monai_ext.metrics.labels import UNKNOWN, answers_in
from monai_ext.metrics.probabilities import class_of, class_probabilities, look_like_logits
from monai_ext.registry import register
from monai_ext.visualize.encode.png import png
from monai_ext.visualize.inputs.arrays import as_array, with_channels
from monai_ext.visualize.inputs.classes import ClassNames, class_name, is_segmentation, numbered_names
from monai_ext.visualize.inputs.overlaps import label_maps
from monai_ext.visualize.record.case import DEFAULT_BYTES
from monai_ext.visualize.render.text import REMARK

TASKS = (None, "regression", "multilabel")


class _Scored(NamedTuple):
    """A scored case. It sorts worst first; ``place`` breaks ties and is unique over the ranks."""

    merit: float
    place: tuple[int, int]
    name: str
    score: float
    note: str


@register
class WorstCasesHandler(ResultsHandler):
    """List and draw the k worst cases of each validation epoch. It never holds more than k of them.

    Args:
        k: how many.
        score: by default the mean Dice of a segmentation, the probability that a classifier gives the true class,
            the least of those over several labels, or for numbers and continuous images the negated absolute error.
            Otherwise a key of the output that holds a score for each case, or a function of ``(prediction, label)``,
            such as a MONAI metric or loss, which gets each case as a batch of one. Its values are averaged, and NaN
            counts as worst.
        higher_is_better: pass False for a loss or a distance.
        task: ``regression`` if a label is a measurement, or ``multilabel`` if it has several yes-or-no answers. Classes
            and masks need no name.
        log_dir: the folder of the event files.
        summary_writer: a ``SummaryWriter`` to use instead of ``log_dir``.
        class_names: by class number.
        drawing: options for `monai_ext.visualize.Overlay`, such as ``{"window": "lung"}``.
        interval: draw after every so many of the engine's epochs. The list is written after each.
        tag: the list goes under ``<tag>/list``, and the pictures under ``<tag>/1``, ``<tag>/2`` and so on.
        volumes: also log 3D cases to the Volumes tab, under ``<tag>/1/volume`` and so on.
        batch_transform: a function or keys that give ``(images, labels)``.
        output_transform: a function or keys that give the predictions, or ``(predictions, labels)``.

    Attributes:
        cases: the last epoch's (name, score) pairs over all ranks, worst first.

    Example:
        >>> worst = WorstCasesHandler(k=1, log_dir="runs/first")
        >>> worst.attach(evaluator)
        >>> evaluator.run()
        >>> [(name, dice)] = worst.cases
    """

    def __init__(
        self,
        k: int = 4,
        *,
        score: str | Callable[[torch.Tensor, torch.Tensor], Any] | None = None,
        higher_is_better: bool = True,
        task: str | None = None,
        log_dir: Folder = "./runs",
        summary_writer: Any = None,
        class_names: ClassNames = None,
        drawing: Mapping[str, Any] | None = None,
        interval: int = 1,
        tag: str = "worst",
        volumes: bool = False,
        batch_transform: Picker = unchanged,
        output_transform: Picker = unchanged,
    ) -> None:
        if not (score is None or isinstance(score, str) or callable(score)):
            raise InputError(f"score must be a key or a function of (prediction, label), not {score!r}")
        self.cases: list[tuple[str, float]] = []
        self._k = at_least("k", k, 1)
        # A cumulative metric remembers every case, and the engine may be using the original.
        self._score = copy.deepcopy(score) if isinstance(score, Cumulative) else score
        self._task = one_of("task", task, TASKS)
        self._sign = 1 if higher_is_better else -1
        self._drawing = checked_drawing(drawing, class_names)
        self._backgrounds = Backgrounds(self._drawing.get("background"))
        self._tag = tag
        self._volumes = volumes
        self._seen_logits = False
        super().__init__(summary_writer, log_dir, interval, batch_transform, output_transform)

    def _reset_epoch(self) -> None:
        super()._reset_epoch()
        self._kept: dict[_Scored, Case] = {}
        self._scored = 0

    def _add_results(self, engine: Engine, results: list[Result]) -> None:
        given = field_picker(self._score)(engine.state.output) if isinstance(self._score, str) else None
        if self._score is None and not self._seen_logits:  # One case's logits may look like probabilities.
            rows = (result for result in results if not (as_picture(result.label) and as_picture(result.prediction)))
            shape = (-1, 1) if self._task else (1, -1)  # Several labels' probabilities need not add up to 1.
            self._seen_logits = any(look_like_logits(_scores(result).reshape(shape)) for result in rows)
        for result in results:
            image = as_picture(result.image)
            case = Case("", image, as_picture(result.label, image), as_picture(result.prediction, image))
            score, note = self._score_case(result, case, given)
            self._scored += 1
            merit = -math.inf if math.isnan(score) else self._sign * score
            entry = _Scored(merit, (self._scored, rank()), result.name, score, note)
            if len(self._kept) == self._k:
                if entry > max(self._kept):
                    continue
                del self._kept[max(self._kept)]
            self._kept[entry] = self._copy(case._replace(title=f"{short_name(result.name)}{REMARK}{note}"))

    def _score_case(self, result: Result, case: Case, given: Any) -> tuple[float, str]:
        if given is not None:
            score = _mean(given[result.row])
            return score, f"{self._score} {score:.4g}"
        if callable(self._score):
            prediction = torch.as_tensor(result.prediction)
            label = torch.as_tensor(result.label).to(prediction.device)
            score = self._custom_score(self._score, prediction[None], label[None])
            return score, f"score {score:.4g}"
        if self._task:
            return self._score_numbers(*numbers_of(result))
        if case.label and case.output:
            truth, predicted = with_channels(case.label.values), with_channels(case.output.values)
            if not is_segmentation(truth):
                error = float(np.abs(np.subtract(predicted, truth, dtype=np.float32)).mean())
                return -error, f"mean absolute error {error:.4g}"
            has_failed = np.isnan(predicted.max())  # NaN would count as an empty mask, which can score 1.
            score = math.nan if has_failed else mean_dice(truth, predicted, self._backgrounds.of(truth, predicted))
            return score, f"Dice {score:.3f}"
        chances, true = class_probabilities(_scores(result), self._seen_logits)[0], class_of(as_array(result.label))
        if true not in range(len(chances)):
            raise InputError(f"the label is {true}, but the prediction has {len(chances)} classes")
        true_name, chosen = (class_name(self._drawing["class_names"], int(n)) for n in (true, chances.argmax()))
        return float(chances[true]), f"true: {true_name} (p = {chances[true]:.3f}), predicted: {chosen}"

    def _score_numbers(self, label: np.ndarray, predicted: np.ndarray) -> tuple[float, str]:
        if self._task == "regression":
            place = abs(predicted - label).argmax()
            return -float(abs(predicted - label)[place]), f"true: {label[place]:.4g}, predicted: {predicted[place]:.4g}"
        answers, chances = answers_in(label), class_probabilities(predicted[:, None], self._seen_logits)
        if (answers == UNKNOWN).all():
            return 1.0, "no label is known"
        right = np.where(answers == UNKNOWN, np.inf, np.choose(answers.clip(0), chances.T))
        name = class_name(self._drawing["class_names"], place := int(right.argmin()))
        return float(right[place]), f"true: {'' if answers[place] else 'no '}{name} (p = {right[place]:.3f})"

    def _custom_score(self, score: Callable[..., Any], prediction: torch.Tensor, label: torch.Tensor) -> float:
        """Average the user's score. A NaN that a perfect prediction lacks means a missed class, and gives NaN."""
        values = as_array(score(prediction, label))
        has_missed = False
        if np.isnan(values).any() and prediction.shape == label.shape:
            has_missed = bool((np.isnan(values) > np.isnan(as_array(score(label, label)))).any())
        if isinstance(score, Cumulative):
            score.reset()
        return math.nan if has_missed else _mean(values)

    def _copy(self, case: Case) -> Case:
        """Copy the case, with segmentations reduced to label maps, which take far less memory than scores."""
        if not (case.image and case.label and case.output and is_segmentation(with_channels(case.label.values))):
            return case.copy()
        truth, predicted = with_channels(case.label.values), with_channels(case.output.values)
        background, names = self._backgrounds.of(truth, predicted), self._drawing["class_names"]
        self._drawing["class_names"] = numbered_names(names, max(len(truth), len(predicted)), background)
        maps, overlaps = label_maps(truth, predicted, background)
        label, output = (
            sample._replace(values=classes[None], overlaps=overlaps)
            for sample, classes in zip((case.label, case.output), maps, strict=True)
        )
        return case._replace(label=label, output=output).copy()

    def _summarize(self, ranks: RankGroup, step: int, *, writes: bool, draws: bool) -> None:
        worst = sorted(ranks.gather(list(self._kept)))[: self._k]
        self.cases = [(entry.name, entry.score) for entry in worst]
        # The scores are gathered first, so that only k cases' voxels are sent between ranks.
        places = [entry.place for entry in worst]
        own = [(entry.place, case) for entry, case in self._kept.items() if entry.place in places]
        cases = dict(ranks.gather(own if self._epochs_done % self._interval == 0 else []))
        if writes and worst:
            lines = (f"{number}. {entry.name}   {entry.note}" for number, entry in enumerate(worst, 1))
            self._summaries.text(f"{self._tag}/list", lines, step)
            self._board.flush()
        if draws and worst:
            ranked = [cases[place] for place in places]
            self._draw(partial(self._pictures, ranked), step, "the worst cases")
            if self._volumes:
                self._submit(partial(self._log_volumes, ranked, step), "log the worst cases' volumes")

    def _log_volumes(self, cases: list[Case], step: int) -> None:
        for number, case in enumerate(cases, 1):
            if is_volume(case.image):
                record = record_of(case, self._drawing, DEFAULT_BYTES, through="error")
                self._summaries.volume(f"{self._tag}/{number}/volume", record, step)

    def _pictures(self, cases: list[Case]) -> Iterator[tuple[str, bytes]]:
        for number, case in enumerate(cases, 1):
            if case.image:
                picture = overlay_of(case, self._drawing).planes(through="error", **LEGIBLE_PLANES)
                yield f"{self._tag}/{number}", png(picture)


def _scores(result: Result) -> np.ndarray:
    return as_array(result.prediction).astype(np.float64).reshape(1, -1)


def _mean(values: Any) -> float:
    values = as_array(values).astype(np.float64)
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else math.nan
