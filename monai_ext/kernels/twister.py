"""Move a NumPy ``RandomState`` past numbers that nobody needs, much faster than drawing them."""

import numpy as np

from monai_ext.kernels._jit import compiled, inner, uint32

_WORDS, _SHIFT = 624, 397  # MT19937, from Matsumoto and Nishimura (1998).


def skip_uniforms(random: np.random.RandomState, count: int) -> None:
    """Leave ``random`` as ``random.uniform(size=count)`` would."""
    state = random.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        random.uniform(size=count)
        return
    twister = state["state"]
    turns, last = divmod(twister["pos"] + 2 * count - 1, _WORDS)  # A double takes two words.
    _turn(twister["key"], turns)
    twister["pos"] = last + 1
    random.set_state(state)


@compiled
def _turn(key: np.ndarray, turns: int) -> None:
    """Renew the state, with no tempering and no output. Constant bounds let LLVM see that the loops vectorise."""
    for _ in range(turns):
        for word in range(_WORDS - _SHIFT):
            key[word] = key[word + _SHIFT] ^ _twisted(key[word], key[word + 1])
        for word in range(_SHIFT - 1):
            at = word + _WORDS - _SHIFT
            key[at] = key[word] ^ _twisted(key[at], key[at + 1])
        key[_WORDS - 1] = key[_SHIFT - 1] ^ _twisted(key[_WORDS - 1], key[0])


@inner
def _twisted(upper: int, lower: int) -> int:
    joined = uint32(upper & uint32(0x80000000) | lower & uint32(0x7FFFFFFF))
    return uint32(joined >> uint32(1)) ^ (uint32(0x9908B0DF) if joined & uint32(1) else uint32(0))
