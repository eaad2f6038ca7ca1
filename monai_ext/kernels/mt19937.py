"""The uniform numbers of a NumPy ``RandomState``, skipped or drawn in bulk several times faster than it does."""

from typing import Any

import numpy as np

from monai_ext.kernels._support.jit import compiled, inner, uint32, uint64
from monai_ext.kernels._support.threads import run_split

WORDS, _SHIFT = 624, 397  # MT19937, from Matsumoto and Nishimura (1998).


def skip_uniforms(random: np.random.RandomState, count: int) -> None:
    """Leave ``random`` as ``random.uniform(size=count)`` would."""
    state = random.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        random.uniform(size=count)
        return
    mt = state["state"]
    twists, last = divmod(mt["pos"] + 2 * count - 1, WORDS)  # A double takes two words.
    twist(mt["key"], twists)
    mt["pos"] = last + 1
    random.set_state(state)


def signed_noise(state: dict[str, Any], shape: tuple[int, ...], threads: int = 1) -> np.ndarray:
    """What ``uniform(-1, 1, shape).astype(np.float32)`` gives from a state of ``get_state(legacy=False)``."""
    noise = np.empty(shape, np.float32)

    def draw(first: int, last: int) -> None:
        start, stop = noise.size * first // threads, noise.size * last // threads
        random = np.random.RandomState(getattr(np.random, state["bit_generator"])(0))
        random.set_state(state)
        if start:
            skip_uniforms(random, start)
        if state["bit_generator"] == "MT19937":
            mt = random.get_state(legacy=False)["state"]
            _draw(mt["key"], mt["pos"], np.empty(WORDS + 1, np.uint32), noise.reshape(-1)[start:stop])
        else:
            noise.reshape(-1)[start:stop] = random.uniform(-1, 1, stop - start)

    run_split(draw, (), threads, noise.size, threads)  # One part for each thread, since every part must skip ahead.
    return noise


@compiled
def _draw(key: np.ndarray, position: int, words: np.ndarray, out: np.ndarray) -> None:
    """Temper a whole state at a time, which vectorises. A leftover word is carried to the next state."""
    held, done = 0, 0
    while done < len(out):
        for word in range(uint64(WORDS - position)):
            words[uint64(held) + word] = tempered(key[uint64(position) + word])
        held += WORDS - position
        count = min(held // 2, len(out) - done)
        for pair in range(uint64(count)):
            high, low = words[uint64(2) * pair] >> uint32(5), words[uint64(2) * pair + uint64(1)] >> uint32(6)
            out[uint64(done) + pair] = (np.int32(high) * 2.0**26 + np.int32(low)) * 2.0**-52 - 1.0
        words[0], held, done, position = words[max(held - 1, 0)], held % 2, done + count, 0
        twist(key, np.int64(1))


@inner
def tempered(word: int) -> int:
    word = uint32(word ^ word >> uint32(11))
    word = uint32(word ^ word << uint32(7) & uint32(0x9D2C5680))
    word = uint32(word ^ word << uint32(15) & uint32(0xEFC60000))
    return uint32(word ^ word >> uint32(18))


@compiled
def twist(key: np.ndarray, twists: int) -> None:
    """Renew the state, with no tempering and no output. Constant bounds let LLVM see that the loops vectorise."""
    for _ in range(twists):
        for word in range(WORDS - _SHIFT):
            key[word] = key[word + _SHIFT] ^ _twisted(key[word], key[word + 1])
        for word in range(_SHIFT - 1):
            at = word + WORDS - _SHIFT
            key[at] = key[word] ^ _twisted(key[at], key[at + 1])
        key[WORDS - 1] = key[_SHIFT - 1] ^ _twisted(key[WORDS - 1], key[0])


@inner
def _twisted(upper: int, lower: int) -> int:
    joined = uint32(upper & uint32(0x80000000) | lower & uint32(0x7FFFFFFF))
    return uint32(joined >> uint32(1)) ^ (uint32(0x9908B0DF) if joined & uint32(1) else uint32(0))
