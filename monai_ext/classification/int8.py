"""``--precision int8``: what it needs, the scans that calibrate it, and how far it may move the probabilities."""

import hashlib
import warnings
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from monai_ext.checks import one_of
from monai_ext.classification.scoring import logits_of
from monai_ext.cohort.lists import ImageColumns
from monai_ext.cohort.loading import ScanError
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.sources import unlabelled_samples
from monai_ext.errors import InputError, one_line
from monai_ext.io.discovery.sources import files_behind
from monai_ext.jobs.seals import content_digest, files_of
from monai_ext.jobs.threads import usable_cores
from monai_ext.models.backends.choice import check_backend, is_installed
from monai_ext.models.backends.conversion import Conversion, convert
from monai_ext.models.backends.quantisation import has_int8, quantise
from monai_ext.models.hardware import Hardware
from monai_ext.models.model import Run, ScanModel

_FEWEST_SCANS = 16
_MOST_SCANS = 64
_MOST_MEAN_CHANGE = 0.05
_WAY_OUT = "leave out --precision int8 and --int8-scans"


class Int8(NamedTuple):
    conversion: Conversion
    scans: str
    """A digest of those that calibrated it, on which every result depends."""


def hardware_for(device: str, precision: str, backend: str, int8_scans: object) -> tuple[Hardware, str]:
    """Refuse arguments that do not go together. Return how torch runs, and the job's precision."""
    wanted = one_of("precision", precision, ("fp32", "bf16", "int8")) == "int8"
    hardware = Hardware.choose(device, "fp32" if wanted else precision)
    check_backend(backend, hardware)
    if not wanted:
        if int8_scans is not None:
            raise InputError(f"--int8-scans is for --precision int8, not {precision}")
        return hardware, precision
    if int8_scans is None:
        raise InputError("--precision int8 needs scans to calibrate on; name the training scans with --int8-scans")
    if backend == "torch" or hardware.device.type != "cpu":
        raise InputError("--precision int8 runs on OpenVINO and a CPU; pass --backend openvino --device cpu")
    if not has_int8():
        warnings.warn("this CPU has no VNNI instructions, which int8 needs; running in fp32", stacklevel=3)
        return hardware, "fp32"
    if not (is_installed("openvino") and is_installed("nncf")):
        raise InputError("--precision int8 needs OpenVINO and NNCF; run: pip install openvino nncf")
    return hardware, "int8"


@torch.no_grad()
def in_int8(
    model: ScanModel, data: str | PathLike[str] | None, image_column: ImageColumns, scans: str | PathLike[str] | None
) -> Int8:
    """Quantise the network on the scans in ``data``, or take it from the cache."""
    assert data is not None
    samples = unlabelled_samples([data], image_column=model.columns(image_column), scans=scans)
    if len(samples) < _FEWEST_SCANS:
        raise InputError(f"--int8-scans needs at least {_FEWEST_SCANS} scans, and {data} has {len(samples)}")
    # Spread evenly, since a folder or a table is often sorted by class.
    samples = [samples[part[0]] for part in np.array_split(range(len(samples)), min(len(samples), _MOST_SCANS))]
    digest, first = _digest_of(samples), _batch_of(model, samples[0])
    # Neither digest covers a user's own code behind a dotted _target_, but what it computes does.
    recipe = [model.digest, digest, version("nncf"), _probabilities(model, [first]).log().round(decimals=3).tolist()]
    conversion = Conversion(ascii(recipe), first.shape, "fp32", usable_cores(), None)
    if parts := conversion.read():
        conversion.compile(parts)
    else:
        _calibrate(conversion, model, samples)
    return Int8(conversion, digest)


def _calibrate(conversion: Conversion, model: ScanModel, samples: Sequence[Sample]) -> None:
    batches = [_batch_of(model, sample) for sample in samples]
    for sample, batch in zip(samples, batches, strict=True):
        if batch.shape != conversion.shape:
            raise InputError(
                f"int8 needs one shape, but preprocessing gives {samples[0].name} {tuple(conversion.shape[1:])} "
                f"and {sample.name} {tuple(batch.shape[1:])}; {_WAY_OUT}"
            )
    try:
        parts = convert(model.network, conversion.shape, partial(quantise, batches=batches))
        conversion.compile(parts)
    except Exception as error:  # Tracing, converting and quantising raise many kinds.
        raise InputError(f"OpenVINO cannot run this network in int8: {one_line(error)}; {_WAY_OUT}") from error
    changes = _probabilities(model, batches, conversion.request()) - _probabilities(model, batches)
    change = float(changes.abs().amax(1).mean())
    if not change <= _MOST_MEAN_CHANGE:
        raise InputError(
            f"int8 moves this model's probabilities by {change:.3f} on average, and {_MOST_MEAN_CHANGE} is allowed; "
            f"{_WAY_OUT}"
        )
    conversion.keep(parts)


def _batch_of(model: ScanModel, sample: Sample) -> torch.Tensor:
    try:
        return model.preprocessing.ready(model.preprocessing.read(sample), sample.name).as_tensor()[None]
    except ScanError as error:
        raise InputError(f"--int8-scans: {error}") from error


def _probabilities(model: ScanModel, batches: Sequence[torch.Tensor], run: Run | None = None) -> torch.Tensor:
    logits = (logits_of(model, batch.clone(), "--int8-scans", run)[0] for batch in batches)
    return torch.stack([model.decision.probabilities(one) for one in logits])


def _digest_of(samples: Sequence[Sample]) -> str:
    """By content, so that a copy of the scans calibrates the same network."""
    paths = [path for sample in samples for path in (sample.source, *sample.channels) if isinstance(path, Path)]
    behind = files_behind(paths)
    whole = hashlib.sha256(content_digest([file for path in paths for file in files_of(path, behind)]).encode())
    for sample in samples:
        if isinstance(sample.source, np.ndarray):
            whole.update(sample.source.tobytes())
    return whole.hexdigest()[:16]
