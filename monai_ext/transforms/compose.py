"""Compose and its random relatives. They pass unfinished volumes between our steps, and resolve what is pending."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from monai import transforms as monai
from monai.data import MetaTensor, get_track_meta
from monai.utils import MAX_SEED, MONAIEnvVars

from monai_ext._monai.fall_through import monais_names
from monai_ext._monai.transforms import failure_of, log_applied, log_pending
from monai_ext.transforms.deferred.deferring import Deferring, defers
from monai_ext.transforms.deferred.handing import finished_for, is_profiled
from monai_ext.transforms.deferred.randomness import Drawing, drawing
from monai_ext.transforms.deferred.volume import Unsampled, Volume, finished, rewrapped
from monai_ext.transforms.pending import due_keys, joins_run, resolve_sample

__getattr__ = monais_names(__name__)  # MONAI has a module of this name too.


class Compose(Deferring, Drawing, monai.Compose):
    """Chain transforms. Crops, flips and pointwise steps share one pass, and with ``lazy=True`` so do resamplings.

    >>> from monai_ext.transforms import RandAffined, Spacingd
    >>> keys, mode = ["image", "label"], ("bilinear", "nearest")
    >>> steps = [Spacingd(keys, 1.5, mode=mode), RandAffined(keys, (32, 32, 32), 0.5, rotate_range=0.3, mode=mode)]
    >>> Compose(steps, lazy=True)(sample)["image"].shape
    torch.Size([1, 32, 32, 32])
    """

    def _defer(
        self, input_: Any, start: int = 0, end: int | None = None, threading: bool = False, lazy: bool | None = None
    ) -> Any:
        stop = len(self.transforms) if end is None else end
        if start is None or not 0 <= start <= stop <= len(self.transforms):
            raise ValueError(f"start={start} and end={end} are no range within the {len(self.transforms)} transforms")
        return input_ if start == end else self._run(input_, self.transforms[start:stop], threading, lazy)

    def inverse(self, data: Any) -> Any:
        """Undo the transforms, last first. A lazy chain inverts too, so MONAI's warning about that is left out."""
        # One that chooses does not warn, and a copy of it would not match the id in the history.
        if self.lazy is not True or isinstance(self, _Choosing):
            return super().inverse(data)
        eager = copy.copy(self)
        eager.lazy = False
        return super(Compose, eager).inverse(data)

    def flatten(self) -> "Compose":
        """Return a Compose without nested ones. Unlike MONAI's, this leaves every random state as it is."""
        flat = copy.copy(self)
        flat.transforms = tuple(self._unnested(self))
        return flat

    def _unnested(self, compose: monai.Compose) -> list[Callable]:
        transforms: list[Callable] = []
        for transform in compose.transforms:
            merges = type(transform) in (Compose, monai.Compose) and transform.map_items == self.map_items
            transforms += self._unnested(transform) if merges else [transform]
        return transforms

    def _run(self, data: Any, transforms: Sequence[Callable], threading: bool, lazy: bool | None) -> Any:
        lazy = self.lazy if lazy is None else lazy
        lock = drawing(self)
        data = data if self.log_stats is False else finished(data)
        for transform in transforms:
            is_ours = isinstance(transform, Deferring)
            if threading and isinstance(transform, monai.ThreadUnsafe) and not is_ours:
                with lock:  # A copy would repeat the original's next draw on every call.
                    transform = copy.deepcopy(transform)
                    if isinstance(transform, monai.Randomizable):
                        transform.set_random_state(int(self.R.randint(MAX_SEED, dtype="uint32")))
            # With no metadata or no tracing, MONAI's own lazy transforms would lose the image or the operation.
            can_defer = is_ours or (get_track_meta() and getattr(transform, "tracing", True))
            data = self._apply(transform, data, threading, lazy if can_defer else False)
        return _sampled(self._resolved(data, None))

    def _apply(self, transform: Any, data: Any, threading: bool, lazy: bool | None) -> Any:
        log_stats = self.log_stats
        if not joins_run(transform, lazy):
            resolved = self._resolved(data, due_keys(transform), transform, lazy)
            if resolved is not data:
                data, log_stats = resolved, False  # Or MONAI would log the step again, with nothing pending.
        fuses = defers(transform) and self.log_stats is False and not self.unpack_items and not is_profiled()
        if threading and isinstance(transform, Compose):
            call, data = (transform._defer, data) if fuses else (transform, finished(data))
            return call(data, threading=True, lazy=lazy)
        if fuses:
            return _handed(transform, data, 0 if isinstance(transform, Compose) else int(self.map_items), lazy)
        data = finished_for(transform, data) if log_stats is False else finished(data)
        return monai.apply_transform(
            transform, data, self.map_items, self.unpack_items, log_stats, lazy, self.overrides
        )

    def _resolved(self, data: Any, keys: Any, upcoming: Any = None, lazy: bool | None = None) -> Any:
        resolved = resolve_sample(data, keys, self.overrides)
        if self.log_stats is not False:
            resolved = finished(resolved)
            if upcoming is None or resolved is not data:
                self._log_resolving(data, resolved, upcoming, lazy)
        return resolved

    def _log_resolving(self, before: Any, after: Any, upcoming: Any = None, lazy: bool | None = None) -> None:
        """Write the lines that MONAI's resolver does."""
        if isinstance(after, list | tuple):
            for items in zip(before, after, strict=True):
                self._log_resolving(*items, upcoming, lazy)
            return
        if upcoming is not None:
            log_pending(upcoming, before, "Apply pending transforms", lazy=lazy, logger_name=self.log_stats)
        for key, value in after.items() if isinstance(after, dict) else [(None, after)]:
            if isinstance(value, MetaTensor) and value is not (before if key is None else before[key]):
                log_applied(value, key, self.log_stats)


def _sampled(data: Any) -> Any:
    """No `Unsampled` leaves its chain, so datasets and loaders meet only volumes."""
    if type(data) is dict and Unsampled in map(type, data.values()):
        return {key: _sampled(value) for key, value in data.items()}
    if type(data) is list:
        return [_sampled(item) for item in data]
    return data.sampled() if type(data) is Unsampled else data


def _handed(transform: Deferring, data: Any, depth: int, lazy: bool | None) -> Any:
    """Give one of our steps the data or, ``depth`` lists down, each of its items. It fails as MONAI's do."""
    try:
        if depth > 0 and isinstance(data, list | tuple):
            return [_handed(transform, item, depth - 1, lazy) for item in data]
        return transform._defer(data, lazy=lazy) if isinstance(transform, monai.LazyTrait) else transform._defer(data)
    except Exception as error:
        if MONAIEnvVars.debug():
            raise
        raise failure_of(transform) from error


class _Choosing(Compose):
    """Runs a random selection of its transforms, and notes the selection in the history for MONAI's inverse."""

    def _choose(self) -> tuple[Sequence[int], dict[str, Any]]:
        raise NotImplementedError

    def _defer(
        self, data: Any, start: int = 0, end: int | None = None, threading: bool = False, lazy: bool | None = None
    ) -> Any:
        if start != 0 or end is not None:
            raise ValueError(f"{type(self).__name__} cannot run in part, as start={start} and end={end} ask")
        if not self.transforms:
            return data
        with drawing(self):
            chosen, note = self._choose()
        data = self._run(data, [self.transforms[index] for index in chosen], threading, lazy)
        if not isinstance(data, Mapping):
            return self._noted(note, data)
        data = {key: self._noted(note, value) for key, value in data.items()}
        for key in list(data) if isinstance(self, monai.SomeOf) else ():
            if self.trace_key(key) in data and not _has_history(data[key]):  # Its history lies beside it.
                data[key] = finished(data[key])
                self.push_transform(data, key, extra_info=dict(note))
        return data

    def _noted(self, note: dict[str, Any], value: Any) -> Any:
        if not _has_history(value):
            return value
        if isinstance(value, Volume):
            return value.recorded(self, dict(note))
        return self.push_transform(rewrapped(value), extra_info=dict(note))


def _has_history(value: Any) -> bool:
    return isinstance(value, MetaTensor) or (isinstance(value, Volume) and value.has_meta)


class OneOf(_Choosing, monai.OneOf):
    """Run one of the transforms, chosen at random by ``weights``.

    >>> from monai_ext.transforms import RandRotated, RandZoomd
    >>> choose = OneOf([RandRotated("image", 0.3, prob=1), RandZoomd("image", prob=1)], weights=(2, 1))
    >>> choose(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _choose(self) -> tuple[Sequence[int], dict[str, Any]]:
        index = int(self.R.multinomial(1, self.weights).argmax())
        return [index], {"index": index}

    def flatten(self) -> "OneOf":
        """Return a OneOf with the choices of nested ones among its own, at the same odds."""
        choices = []
        for transform, weight in zip(self.transforms, self.weights, strict=True):
            if isinstance(transform, monai.OneOf):
                nested = transform.flatten()
                choices += [(t, weight * share) for t, share in zip(nested.transforms, nested.weights, strict=True)]
            else:
                choices.append((transform, weight))
        flat = copy.copy(self)
        flat.transforms, flat.weights = tuple(t for t, _ in choices), tuple(weight for _, weight in choices)
        return flat


class SomeOf(_Choosing, monai.SomeOf):
    """Run ``num_transforms`` of the transforms, chosen at random.

    >>> from monai_ext.transforms import Flipd
    >>> flips = SomeOf([Flipd(["image", "label"], axis) for axis in range(3)], num_transforms=(0, 2))
    >>> flips(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _choose(self) -> tuple[Sequence[int], dict[str, Any]]:
        count = self.R.randint(self.min_num_transforms, self.max_num_transforms + 1)
        order = self.R.choice(len(self.transforms), count, self.replace, self.weights).tolist()
        return order, {"applied_order": order}


class RandomOrder(_Choosing, monai.RandomOrder):
    """Run all the transforms in a random order.

    >>> from monai_ext.transforms import Flipd, Rotate90d
    >>> shuffled = RandomOrder([Flipd(["image", "label"], 0), Rotate90d(["image", "label"])])
    >>> shuffled(sample)["image"].shape
    torch.Size([1, 48, 40, 40])
    """

    def _choose(self) -> tuple[Sequence[int], dict[str, Any]]:
        order = self.R.permutation(len(self.transforms)).tolist()
        return order, {"applied_order": order}
