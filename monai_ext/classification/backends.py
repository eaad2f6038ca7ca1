"""Whether torch or OpenVINO runs the network."""

import time
import warnings
from collections.abc import Iterable
from importlib.util import find_spec

import torch

from monai_ext.classification.conversion import Conversion
from monai_ext.classification.hardware import Hardware, one_of
from monai_ext.classification.loading import ScanError
from monai_ext.classification.model import ScanModel
from monai_ext.errors import InputError, one_line

_SHARE_SAVED = 0.3
_SECONDS_TO_CONVERT = 6.0
_SECONDS_TO_LOAD = 1.0


def check_backend(backend: str, hardware: Hardware) -> None:
    if one_of("backend", backend, ("auto", "torch", "openvino")) != "openvino":
        return
    if hardware.device.type != "cpu":
        raise InputError("the openvino back end runs on the CPU; pass --device cpu")
    if not find_spec("openvino"):
        raise InputError("the openvino back end is not installed; run: pip install openvino")


def may_convert(backend: str, hardware: Hardware) -> bool:
    return backend != "torch" and hardware.device.type == "cpu" and find_spec("openvino") is not None


def conversion_for(
    model: ScanModel, trials: Iterable[torch.Tensor], *, demanded: bool, passes: int, threads: int
) -> Conversion | None:
    """Convert the network for the first of these images that it takes, unless torch would finish sooner without."""
    outputs: list[torch.Tensor] = []

    def keep_output(images: torch.Tensor) -> torch.Tensor:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            outputs.append(model.network(images.clone()))
        return outputs[-1]

    for image in trials:
        start = time.thread_time()  # This thread's own, so that a busy machine does not change the choice.
        try:
            model.logits(image[None], "", keep_output)
        except ScanError:
            continue
        seconds = time.thread_time() - start
        break
    else:
        return None
    conversion = Conversion(model.digest, image[None].shape, model.hardware.precision, threads)
    cost = _SECONDS_TO_LOAD if conversion.cached else _SECONDS_TO_CONVERT
    if not demanded and _SHARE_SAVED * seconds * passes / threads < cost:
        return None
    try:
        conversion.start(model.network, image[None], outputs[-1])
    except Exception as error:  # Tracing and converting raise many kinds.
        cause = f"OpenVINO cannot run this network: {one_line(error)}"
        if demanded:
            raise InputError(f"{cause}; pass --backend torch") from error
        warnings.warn(f"{cause}; running on torch", stacklevel=2)
        return None
    return conversion
