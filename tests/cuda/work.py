"""Count the work that torch does on large tensors, on a real card or on the stand-in."""

from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.cuda import stand_in

# They hand out memory without touching it.
_ALLOCATING = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "set_"}


def _bytes(tensor):
    """A broadcast axis is read once."""
    count = 1
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        count *= size if stride else min(size, 1)
    return count * tensor.element_size()


class Work(TorchDispatchMode):
    """An operation is large if it reads or writes a tensor of at least ``large`` values. A view is no operation.

    ``traffic`` is the bytes of such tensors that are read and written, on the host or on the card. ``copied`` is the
    bytes that go from one to the other.
    """

    def __init__(self, large):
        super().__init__()
        self.large, self.names, self.traffic, self.copied = large, Counter(), 0, 0

    @property
    def operations(self):
        return self.names.total()

    def __repr__(self):
        return f"{self.operations} operations on {self.traffic} bytes, {self.copied} copied: {dict(self.names)}"

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        name = func.overloadpacket.__name__
        with torch._C.DisableTorchFunction():
            read, written = stand_in.tensors_in(args), stand_in.tensors_in(result)
            if func.is_view or name in _ALLOCATING or all(tensor.numel() < self.large for tensor in read + written):
                return result
            self.names[name] += 1
            self.traffic += sum(_bytes(tensor) for tensor in read + written if tensor.numel() >= self.large)
            is_across = len({tensor.device for tensor in read + written if tensor.ndim}) > 1
            if name in ("_to_copy", "copy_", "clone") and (is_across or getattr(stand_in.running, "copies", False)):
                self.copied += _bytes(written[0])
        return result
