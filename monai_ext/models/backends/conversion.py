"""A network converted for OpenVINO, kept in the user's cache and used only while it agrees with torch."""

import functools
import hashlib
import os
import tempfile
import warnings
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from platformdirs import user_cache_path
from torch import nn

from monai_ext.data.fingerprint import fingerprint
from monai_ext.io.atomic import write_files
from monai_ext.models.backends.tracing import traced

_TOLERANCES = {"fp32": 1e-4, "bf16": 1e-2}
_CHECKSUM = "sha256"
_PARTS = ("network.xml", "network.bin")


class Conversion:
    """One network for inputs of one shape. Up to ``streams`` threads run it at once, and share ``threads`` cores."""

    name = "openvino"

    def __init__(
        self, network: nn.Module, shape: torch.Size, precision: str, threads: int, streams: int | None
    ) -> None:
        self._network, self.shape = network, shape
        self._precision = precision
        self._threads, self._streams = threads, streams or threads
        self._compiled: Any = None
        recipe = [fingerprint(network), tuple(shape), precision, *map(version, ("openvino", "torch", "monai"))]
        # Not in the model folder: that may come from anyone, and its weights alone must decide the results.
        self._folder = (
            user_cache_path("monai_ext") / "openvino" / hashlib.sha256(ascii(recipe).encode()).hexdigest()[:32]
        )

    @property
    def cached(self) -> bool:
        return os.path.isfile(self._folder / _CHECKSUM)

    def start(self, images: torch.Tensor, expected: torch.Tensor) -> None:
        """Take the cached conversion or make one, and raise unless its output for the images is the expected one."""
        parts = self._read()
        if parts and self._agrees(parts, images, expected):
            return
        parts = _convert(self._network, self.shape)
        if not self._agrees(parts, images, expected):
            raise ArithmeticError(f"its results differ from torch's by more than {_TOLERANCES[self._precision]:g}")
        try:
            write_files(self._folder, {**dict(zip(_PARTS, parts, strict=True)), _CHECKSUM: _checksum(parts)})
        except OSError as error:
            warnings.warn(f"cannot cache the OpenVINO conversion in {self._folder}: {error.strerror}", stacklevel=2)

    def request(self) -> Any:
        """Return what one thread needs to run the network: a function from images to the network's output."""
        request = self._compiled.create_infer_request()
        return lambda images: torch.from_numpy(request.infer([images.numpy()], share_inputs=True)[0])

    def _read(self) -> list[bytes] | None:
        try:
            *parts, checksum = ((self._folder / name).read_bytes() for name in (*_PARTS, _CHECKSUM))
        except OSError:
            return None
        return parts if _checksum(parts) == checksum else None

    def _agrees(self, parts: list[bytes], images: torch.Tensor, expected: torch.Tensor) -> bool:
        core = _core()
        settings = {
            "INFERENCE_PRECISION_HINT": self._precision.replace("fp", "f"),  # The default is bf16 where possible.
            "NUM_STREAMS": self._streams,
            "INFERENCE_NUM_THREADS": self._threads,
            "ENABLE_CPU_PINNING": False,  # Every process of a machine would pin itself to the same cores.
            "ENABLE_HYPER_THREADING": True,
        }
        self._compiled = core.compile_model(core.read_model(*parts), "CPU", settings)
        # Logits, because the probabilities of a confident network would hide nearly any fault.
        allowed = _TOLERANCES[self._precision] * max(2.0, float(expected.abs().max()))
        return bool((self.request()(images) - expected).abs().max() <= allowed)


def _convert(network: nn.Module, shape: torch.Size) -> list[bytes]:
    openvino = _openvino()
    # Traced on noise and checked on a scan, so that the cache holds nothing of a patient's.
    noise = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad(), warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore")
        converted = openvino.convert_model(traced(network, noise), example_input=noise, input=[list(shape)])
        openvino.save_model(converted, Path(folder, _PARTS[0]), compress_to_fp16=False)
        return [Path(folder, name).read_bytes() for name in _PARTS]


def _checksum(parts: list[bytes]) -> bytes:
    return "\n".join(hashlib.sha256(part).hexdigest() for part in parts).encode()


@functools.cache
def _core() -> Any:
    """The core is never freed: its CPU plugin owns the thread's signal stack, so the next signal would be fatal."""
    return _openvino().Core()


def _openvino() -> Any:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Otherwise the import alone reports to Intel.
    return import_module("openvino")
