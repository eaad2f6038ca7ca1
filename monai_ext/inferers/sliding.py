"""MONAI's sliding window. Its buffer holds only one output of the window's size, so any other runs without it."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import monai.inferers
import torch

_SIGNATURE = inspect.signature(monai.inferers.sliding_window_inference)


class _DoesNotFit(Exception):
    pass


def _buffered_if_it_fits(run: Callable[[Any, int | None], Any], predictor: Any, buffer_steps: int | None) -> Any:
    def checked(windows: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        output = predictor(windows, *args, **kwargs)
        parts = (
            [output] if isinstance(output, torch.Tensor) else output.values() if isinstance(output, Mapping) else output
        )
        if [part.shape[2:] for part in parts] != [windows.shape[2:]]:
            raise _DoesNotFit
        return output

    if buffer_steps:
        try:
            return run(checked, buffer_steps)
        except _DoesNotFit:
            pass
    return run(predictor, None)


@functools.wraps(monai.inferers.sliding_window_inference, assigned=())
def sliding_window_inference(*args: Any, **kwargs: Any) -> Any:
    """Run a network over overlapping windows of a batch, and blend its outputs. The arguments are MONAI's.

    >>> outputs = sliding_window_inference(sample["image"][None], 32, 2, lambda x: (x, -x), buffer_steps=1)
    >>> [output.shape for output in outputs]
    [torch.Size([1, 1, 40, 48, 40]), torch.Size([1, 1, 40, 48, 40])]
    """
    given = _SIGNATURE.bind(*args, **kwargs)
    given.apply_defaults()

    def run(predictor: Any, buffer_steps: int | None) -> Any:
        given.arguments.update(predictor=predictor, buffer_steps=buffer_steps)
        return monai.inferers.sliding_window_inference(*given.args, **given.kwargs)

    return _buffered_if_it_fits(run, given.arguments["predictor"], given.arguments["buffer_steps"])


class SlidingWindowInferer(monai.inferers.SlidingWindowInferer):
    """`sliding_window_inference` with its settings.

    >>> SlidingWindowInferer(32)(sample["image"][None], lambda x: x).shape
    torch.Size([1, 1, 40, 48, 40])
    """

    def __call__(self, inputs: torch.Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        call, wanted = super().__call__, kwargs.pop("buffer_steps", self.buffer_steps)
        return _buffered_if_it_fits(
            lambda f, steps: call(inputs, f, *args, buffer_steps=steps, **kwargs), network, wanted
        )


class SlidingWindowInfererAdapt(monai.inferers.SlidingWindowInfererAdapt, SlidingWindowInferer):
    """The same, but it blends on the CPU once the GPU has run out of memory.

    >>> SlidingWindowInfererAdapt(32)(sample["image"][None], lambda x: x).shape
    torch.Size([1, 1, 40, 48, 40])
    """


class SliceInferer(monai.inferers.SliceInferer, SlidingWindowInferer):
    """The same for a 2D network, slice by slice.

    >>> SliceInferer(roi_size=(32, 32))(sample["image"][None], lambda x: x).shape
    torch.Size([1, 1, 40, 48, 40])
    """
