"""Random draws that are safe under threads, and differ between a DataLoader's workers."""

import os
import threading
import weakref
from typing import Any

import numpy as np
from monai.transforms import Compose, Randomizable
from monai.utils import MAX_SEED
from torch.utils.data import get_worker_info

# Kept outside the transforms, which are pickled and deep-copied.
_locks: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_seeded_here: weakref.WeakSet[Any] = weakref.WeakSet()
_KEEP_THE_STATE = (Randomizable.set_random_state, Compose.set_random_state)  # Others hand it on to their parts.


def _forget_parent() -> None:
    _locks.clear()
    _seeded_here.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)


class Drawing(Randomizable):
    """Put this first among a random transform's bases, and draw inside ``with drawing(self)``."""

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Any:
        _seeded_here.add(self)
        seeding = super().set_random_state
        if type(seed) is int and 0 <= seed < MAX_SEED and seeding.__func__ in _KEEP_THE_STATE:  # type: ignore[attr-defined]
            return seeding(state=seeded_state(seed))
        return seeding(seed, state)


class _NoEntropy(np.random.bit_generator.ISeedSequence):
    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return [1] * n_words


def seeded_state(seed: int) -> np.random.RandomState:
    """``RandomState(seed)``, without the entropy that it gathers and drops. Some datasets seed on every read."""
    state = np.random.RandomState(np.random.MT19937(_NoEntropy()))  # type: ignore[arg-type]
    state.seed(seed)
    return state


def drawing(transform: Any) -> Any:
    """Return the transform's lock, since MONAI keeps a draw in attributes between making and using it.

    torch's DataLoader gives each worker, each epoch, a copy of the same random state. So a transform that nobody has
    seeded in this worker mixes the worker's seed into its own. MONAI's DataLoader does seed it, and keeps its draws.
    """
    lock = _locks.get(transform) or _locks.setdefault(transform, threading.RLock())
    worker = get_worker_info()
    if worker is not None and isinstance(transform, Drawing):
        with lock:
            if transform not in _seeded_here:
                mixed = np.random.SeedSequence([worker.seed, transform.R.randint(2**31)])
                transform.set_random_state(int(mixed.generate_state(1)[0]))
    return lock
