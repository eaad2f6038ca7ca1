"""A model folder as an object, for programs that classify scans one by one."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any, overload

import nibabel
import numpy as np
import torch
from monai.data import MetaTensor
from numpy.typing import ArrayLike

from monai_ext._bundles import hide_from_bundles
from monai_ext.classification.hardware import Hardware
from monai_ext.classification.model import ScanModel
from monai_ext.classification.pipeline import check_finite, load_sample
from monai_ext.classification.samples import Sample
from monai_ext.classification.scoring import Scorer, checked_tta
from monai_ext.errors import InputError
from monai_ext.io.scans import as_scan

_Scan = str | PathLike[str] | np.ndarray | torch.Tensor | nibabel.spatialimages.SpatialImage
_ARRAY = "the array"


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """What `Classifier.predict` makes of one scan.

    Attributes:
        label: the most probable class.
        probabilities: by class, in the model's order.
        spread: by class, the standard deviation of its probability over the passes; empty unless ``tta`` is above 1.
        warnings: the ways in which the scan is unlike the training scans.
    """

    label: str
    probabilities: Mapping[str, float]
    spread: Mapping[str, float]
    warnings: tuple[str, ...]


@hide_from_bundles
class Classifier:
    """A model with its preprocessing. Any number of threads may share one. Get one from `load`.

    Example:
        >>> classifier = Classifier.load("model")  # doctest: +SKIP
        >>> classifier.predict("scan.nii.gz").probabilities  # doctest: +SKIP
        {'control': 0.875, 'patient': 0.125}
    """

    def __init__(self, _scorer: Scorer, /) -> None:
        if not isinstance(_scorer, Scorer):
            raise InputError("open a model folder with Classifier.load(MODEL)")
        self._scorer = _scorer

    @classmethod
    def load(
        cls, model: str | PathLike[str], *, device: str = "auto", precision: str = "fp32", trust: bool = False
    ) -> "Classifier":
        """Open a model folder. The keywords are those of `monai_ext.classification.predict`."""
        opened = ScanModel.open(model, trust=trust, hardware=Hardware.choose(device, precision))
        return cls(Scorer(opened, torch.get_num_threads()))

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self._scorer.model.classes)

    @overload
    def predict(self, scan: _Scan, *, affine: ArrayLike | None = ..., tta: int = ...) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, scan: Sequence[_Scan], *, affine: ArrayLike | None = ..., tta: int = ...) -> list[Prediction]: ...
    def predict(self, scan: Any, *, affine: ArrayLike | None = None, tta: int = 1) -> Prediction | list[Prediction]:
        """Classify a scan, or each of a list. One that is unlike the training scans also raises a warning.

        Args:
            scan: a path, a nibabel image, or an array or tensor of shape (I, J, K) or (C, I, J, K). It is not changed.
            affine: takes an array's (i, j, k, 1) to RAS millimetres. By default a ``MetaTensor``'s own, or else the
                identity, which stands for 1 mm voxels in RAS order.
            tta: average this many passes: the scan itself, and seeded augmentations of it.

        Raises:
            InputError: the scan cannot be read or scored. The message names it and the cause.
        """
        if isinstance(scan, list | tuple):
            return [self.predict(each, affine=affine, tta=tta) for each in scan]
        tta = checked_tta(tta)
        self._scorer.check_tta(tta)
        if isinstance(scan, str | PathLike):
            name = fspath(scan)
            if affine is not None:
                raise InputError(f"{name} has its own affine; pass affine only with an array")
            loaded = load_sample(Sample(name, Path(scan)), allow_nan=True)
        else:
            name, loaded = _ARRAY, _from_memory(scan, affine)
        if not self._scorer.model.preprocessing.fills_nan:
            check_finite(loaded, name)
        result, _ = self._scorer.score(loaded, name, tta)
        for doubt in result.doubts:
            warnings.warn(f"{name}: {doubt}", stacklevel=2)
        return Prediction(
            label=self.classes[int(np.argmax(result.probabilities))],
            probabilities=dict(zip(self.classes, result.probabilities, strict=True)),
            spread=dict(zip(self.classes, result.spread, strict=False)),
            warnings=result.doubts,
        )


def _from_memory(scan: Any, affine: Any) -> MetaTensor:
    if affine is None:
        affine = getattr(scan, "affine", None)
    if isinstance(scan, nibabel.spatialimages.SpatialImage):
        scan = np.asanyarray(scan.dataobj)
        scan = np.moveaxis(scan, 3, 0) if scan.ndim == 4 else scan
    elif isinstance(scan, torch.Tensor) and not scan.is_complex():
        scan = scan.detach().cpu().float().numpy()
    if not isinstance(scan, np.ndarray):
        raise InputError(f"a scan is a path, an array, a tensor or a nibabel image, not {type(scan).__name__}")
    if scan.ndim not in (3, 4) or not scan.size or scan.dtype.kind not in "biuf":
        raise InputError(f"{_ARRAY} is {scan.dtype} {scan.shape}, not real numbers of shape (I, J, K) or (C, I, J, K)")
    matrix = np.eye(4) if affine is None else np.asarray(affine).astype(np.float64)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise InputError(f"affine must be a finite, invertible 4×4 matrix, not {matrix.tolist()}")
    return as_scan(np.array(scan, np.float32, order="C", ndmin=4), matrix, _ARRAY)
