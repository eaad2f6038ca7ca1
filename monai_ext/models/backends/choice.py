"""Whether torch, OpenVINO or our own loops run the network."""

import math
import time
import warnings
from collections.abc import Callable, Iterable
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import Any, cast

import torch

from monai_ext.checks import one_of
from monai_ext.cohort.loading import ScanError
from monai_ext.errors import InputError, one_line
from monai_ext.inferers.stitching import parts_of
from monai_ext.models.backends.conversion import Conversion
from monai_ext.models.backends.winograd import WinogradNetwork
from monai_ext.models.hardware import PLAIN_CPU, Hardware
from monai_ext.models.model import Run, ScanModel
from monai_ext.models.networks.nnunet import NnUNet
from monai_ext.models.pool import sharing_weights

_SHARE_SAVED = 0.3
_SECONDS_TO_CONVERT = 6.0
_SECONDS_TO_LOAD = 1.0


def check_backend(backend: str, hardware: Hardware) -> None:
    if one_of("backend", backend, ("auto", "torch", "openvino")) != "openvino":
        return
    if hardware.device.type != "cpu":
        raise InputError("the openvino back end runs on the CPU; pass --device cpu")
    if not _has_openvino():
        raise InputError("the openvino back end is not installed; run: pip install openvino")


def own_loops_for(model: ScanModel, member: torch.nn.Module, shape: torch.Size, backend: str) -> WinogradNetwork | None:
    """These beat OpenVINO on nnU-Net's large 3D windows, and need no extra and no conversion."""
    if backend == "auto" and model.hardware == PLAIN_CPU and WinogradNetwork.takes(member, shape):
        return WinogradNetwork(cast(NnUNet, member), shape)
    return None


def conversion_for(
    model: ScanModel,
    forward: Callable[[torch.Tensor, Run], Any],
    trials: Iterable[torch.Tensor],
    backend: str,
    *,
    passes: int,
    threads: int,
    streams: int | None = None,
    member: torch.nn.Module | None = None,
) -> Conversion | None:
    """Convert the network for the first of these images that it takes, unless torch would finish sooner without.

    ``forward`` runs a batch through what it is given, and refuses an output that is of no use to the task.
    ``streams`` images share the ``threads`` at a time, by default one each. ``member`` is the part of an
    ensemble to convert, if not the whole.
    """
    if backend == "torch" or model.hardware.device.type != "cpu" or not _has_openvino():
        return None
    demanded, own = backend == "openvino", model.network if member is None else member
    outputs: list[tuple[torch.Tensor, float]] = []

    def keep_output(images: torch.Tensor) -> torch.Tensor:
        network = sharing_weights(own, own)  # The trial must leave no state in the model.
        start = time.thread_time()  # This thread's CPU time, so that a busy machine does not change the choice.
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            outputs.append((network(images.clone()), time.thread_time() - start))
        return outputs[-1][0]

    for image in trials:
        try:
            forward(image[None], keep_output)
        except ScanError:
            continue
        break
    else:
        return None
    output, seconds = outputs[-1]
    saved = math.inf if demanded else _SHARE_SAVED * seconds * passes / threads
    if saved < min(_SECONDS_TO_LOAD, _SECONDS_TO_CONVERT):  # A short job need not even look in the cache.
        return None
    conversion = Conversion(own, image[None].shape, model.hardware.precision, threads, streams)
    if not conversion.cached and saved < _SECONDS_TO_CONVERT:
        return None
    try:
        conversion.start(image[None], parts_of(output)[0])
    except Exception as error:  # Tracing and converting raise many kinds.
        cause = f"OpenVINO cannot run this network: {one_line(error)}"
        if demanded:
            raise InputError(f"{cause}; pass --backend torch") from error
        warnings.warn(f"{cause}; running on torch", stacklevel=2)
        return None
    return conversion


def _has_openvino() -> bool:
    """``find_spec`` alone would also find a folder named openvino in the working directory."""
    return bool(find_spec("openvino")) and any(distributions(name="openvino"))
