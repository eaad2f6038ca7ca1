"""The sliding window. Float32 on the CPU is stitched by our loop, and all else by MONAI's."""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import monai.inferers
import torch
from monai.data import MetaTensor
from monai.utils import PytorchPadMode, convert_to_dst_type, look_up_option, optional_import

from monai_ext.inferers.stitching import batches_of, can_stitch, packed_like, parts_of, stitched
from monai_ext.inferers.windows import Windows
from monai_ext.registry import register

_SIGNATURE = inspect.signature(monai.inferers.sliding_window_inference)
_SETTINGS = list(_SIGNATURE.parameters)[4 : list(_SIGNATURE.parameters).index("args")]


class _DoesNotFit(Exception):
    pass


@functools.wraps(monai.inferers.sliding_window_inference, assigned=())
def sliding_window_inference(*args: Any, **kwargs: Any) -> Any:
    """Run a network over overlapping windows of a batch, and blend its outputs. The arguments are MONAI's.

    >>> outputs = sliding_window_inference(sample["image"][None], 32, 2, lambda x: (x, -x), buffer_steps=1)
    >>> [output.shape for output in outputs]
    [torch.Size([1, 1, 40, 48, 40]), torch.Size([1, 1, 40, 48, 40])]
    """
    call = _SIGNATURE.bind(*args, **kwargs)
    call.apply_defaults()
    given, inputs = call.arguments, call.arguments["inputs"]
    rank = inputs.ndim - 2
    if not isinstance(inputs, torch.Tensor) or rank < 1 or not _has_rank(given["roi_size"], rank):
        return _by_monai(call)
    if not (inputs.is_floating_point() or inputs.is_complex()):  # MONAI would blend in whole numbers.
        inputs = given["inputs"] = inputs.float()
    windows = Windows.over(inputs.shape[2:], given["roi_size"], given["overlap"])
    mode = look_up_option(given["padding_mode"], PytorchPadMode).value
    if _is_plain(given):
        return _by_us(call, windows, windows.padded(inputs.as_subclass(torch.Tensor), mode, given["cval"]))
    if not windows.outgrows(mode) or "condition" in given["kwargs"]:
        return _by_monai(call)
    given["inputs"] = windows.padded(inputs, mode, given["cval"])
    output = _by_monai(call)
    return packed_like(output, [windows.unpadded(part) for part in parts_of(output)])


def _has_rank(roi_size: Any, rank: int) -> bool:
    return not isinstance(roi_size, Sequence) or len(roi_size) == rank


def _is_plain(given: dict[str, Any]) -> bool:
    inputs, weights = given["inputs"], given["roi_weight_map"]
    devices = {torch.device(device).type for device in (inputs.device, given["device"], given["sw_device"]) if device}
    is_usual = inputs.dtype == torch.float32 and inputs.ndim in (4, 5) and inputs.numel() and given["sw_batch_size"] > 0
    is_custom = given["process_fn"] or given["buffer_steps"] or "condition" in given["kwargs"]
    return devices == {"cpu"} and is_usual and not is_custom and (weights is None or weights.ndim == inputs.ndim - 2)


def _by_us(call: inspect.BoundArguments, windows: Windows, padded: torch.Tensor) -> Any:
    given, network, inputs = call.arguments, call.arguments["predictor"], call.arguments["inputs"]
    own = given["roi_weight_map"]
    weights = windows.weights(given["mode"], given["sigma_scale"]) if own is None else own.float().numpy(force=True)
    outputs: Any = (
        (
            boxes,
            network(batch, *[[list(box) for box in boxes]] * given["with_coord"], *given["args"], **given["kwargs"]),
        )
        for boxes, batch in batches_of(padded, windows, given["sw_batch_size"])
    )
    first = [next(outputs)]

    def wrap(output: torch.Tensor) -> Any:
        return convert_to_dst_type(output, inputs)[0] if isinstance(inputs, MetaTensor) else output.contiguous()

    if not can_stitch(first[0][1], windows) or weights.shape != windows.size:
        # A network may have state, so it is not asked for the first windows again.
        given["predictor"] = lambda *args, **kwargs: first.pop()[1] if first else network(*args, **kwargs)
        given["inputs"] = padded
        output = _by_monai(call)
        return packed_like(output, [wrap(windows.unpadded(part)) for part in parts_of(output)])
    outputs = itertools.chain((first.pop() for _ in range(1)), outputs)
    if given["progress"]:
        outputs = optional_import("tqdm", name="tqdm")[0](
            outputs, total=-(-len(inputs) * windows.total // given["sw_batch_size"])
        )
    return stitched(outputs, len(inputs), windows, weights, wrap)


def _by_monai(call: inspect.BoundArguments) -> Any:
    """Run MONAI's function. Its buffer takes only one output of the window's size, so other networks run unbuffered."""
    network = call.arguments["predictor"]

    def checked(windows: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        output = network(windows, *args, **kwargs)
        if [part.shape[2:] for part in parts_of(output)] != [windows.shape[2:]]:
            raise _DoesNotFit
        return output

    if call.arguments["buffer_steps"]:
        try:
            call.arguments["predictor"] = checked
            return monai.inferers.sliding_window_inference(*call.args, **call.kwargs)
        except _DoesNotFit:
            call.arguments.update(predictor=network, buffer_steps=None)
    return monai.inferers.sliding_window_inference(*call.args, **call.kwargs)


@register(kind="inferer")
class SlidingWindowInferer(monai.inferers.SlidingWindowInferer):
    """Run a network over overlapping windows, and blend its outputs.

    >>> SlidingWindowInferer(32)(sample["image"][None], lambda x: x).shape
    torch.Size([1, 1, 40, 48, 40])
    """

    def __call__(self, inputs: torch.Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if (condition := kwargs.get("condition")) is not None and condition.shape != inputs.shape:
            raise ValueError(f"condition has shape {tuple(condition.shape)} and inputs {tuple(inputs.shape)}")
        settings = {name: getattr(self, name, None) for name in _SETTINGS}
        settings |= {name: kwargs.pop(name) for name in ("device", "buffer_steps", "buffer_dim") if name in kwargs}
        if settings["device"] is None and self.cpu_thresh is not None and inputs.shape[2:].numel() > self.cpu_thresh:
            settings["device"] = "cpu"
        leading = (inputs, self.roi_size, self.sw_batch_size, network)
        return sliding_window_inference(*leading, *settings.values(), *args, **kwargs)


@register(kind="inferer")
class SlidingWindowInfererAdapt(monai.inferers.SlidingWindowInfererAdapt, SlidingWindowInferer):
    """A sliding window that blends on the CPU once the GPU has run out of memory.

    >>> SlidingWindowInfererAdapt(32)(sample["image"][None], lambda x: x).shape
    torch.Size([1, 1, 40, 48, 40])
    """


@register(kind="inferer")
class SliceInferer(monai.inferers.SliceInferer, SlidingWindowInferer):
    """A sliding window for a 2D network, slice by slice.

    >>> SliceInferer(roi_size=(32, 32))(sample["image"][None], lambda x: x).shape
    torch.Size([1, 1, 40, 48, 40])
    """
