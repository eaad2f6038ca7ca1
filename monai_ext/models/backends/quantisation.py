"""OpenVINO's network in 8-bit integers, by NNCF."""

import io
import os
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import torch
from llvmlite import binding as llvm

_INSTRUCTIONS = ("avx512vnni", "avxvnni")  # In LLVM's names. Without them the products overflow, and gain less.


def has_int8() -> bool:
    return any(llvm.get_host_cpu_features().get(name) for name in _INSTRUCTIONS)


def quantise(converted: Any, batches: Sequence[torch.Tensor]) -> Any:
    """Each layer's 256 levels are spread over the values that these batches give it."""
    os.environ["NNCF_CI"] = "1"  # NNCF then reports its use to no one.
    nncf = import_module("nncf")
    # By default a range ends at the scans' mean maximum, which clips the very peaks that a max pooling looks for.
    whole_range = import_module("nncf.quantization.range_estimator").RangeEstimatorParametersSet.MINMAX
    settings = nncf.AdvancedQuantizationParameters(activations_range_estimator_params=whole_range)
    scans = nncf.Dataset([batch.numpy() for batch in batches])
    with redirect_stdout(io.StringIO()):  # Its progress bars have no switch.
        return nncf.quantize(converted, scans, subset_size=len(batches), advanced_parameters=settings)
