"""A model folder as an object, for programs that classify scans one by one."""

import warnings
import zlib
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

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.checks import at_least
from monai_ext.classification.decision import Scores
from monai_ext.classification.task import Classification
from monai_ext.cohort.layout import as_list
from monai_ext.cohort.loading import check_finite, load_sample
from monai_ext.cohort.regions_of_interest import ROI, bounds_of
from monai_ext.cohort.samples import RoiMask, Sample, TableCell
from monai_ext.errors import InputError, one_line
from monai_ext.io.images.grids import is_usable
from monai_ext.io.images.scans import affine_in_millimetres, as_scan
from monai_ext.io.tables.delimited import column_name
from monai_ext.jobs.threads import usable_cores
from monai_ext.models.config import ModelConfig
from monai_ext.models.hardware import Hardware
from monai_ext.models.pool import Pool
from monai_ext.tasks.scan_predictor import passes_over, warn_of_default_tta
from monai_ext.tasks.task import task_in

_File = str | PathLike[str]
_Scan = _File | np.ndarray | torch.Tensor | nibabel.spatialimages.SpatialImage
_ARRAY = "the array"


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """What `Classifier.predict` makes of one scan.

    Attributes:
        label: the most probable class, unless the model has a threshold or was trained with balanced classes.
        probabilities: by class, in the model's order. They add up to 1.
        spread: by class, the standard deviation of its probability over the passes; empty unless ``tta`` is above 1.
        warnings: the ways in which the scan is unlike the training scans.

    Example:
        >>> from monai_ext.classification import Classifier
        >>> result = Classifier.load("model").predict("scans/001.nii.gz")
        >>> list(result.probabilities)
        ['control', 'patient']
        >>> result.probabilities[result.label] >= 0.5
        True
    """

    label: str
    probabilities: Mapping[str, float]
    spread: Mapping[str, float]
    warnings: tuple[str, ...]


@hide_from_bundles
class Classifier:
    """A model with its preprocessing, for a program that classifies scans as they come.

    Get one from `load`. Any number of threads may share it. It always runs on torch.

    Example:
        >>> from concurrent.futures import ThreadPoolExecutor
        >>> from pathlib import Path
        >>> classifier = Classifier.load("model")
        >>> scans = sorted(Path("scans").glob("*.nii.gz"))
        >>> with ThreadPoolExecutor(2) as pool:
        ...     labels = [result.label for result in pool.map(classifier.predict, scans)]
        >>> len(labels) == len(scans) > 0
        True
    """

    def __init__(self, _pool: Pool, /) -> None:
        if not isinstance(_pool, Pool):
            raise InputError("open a model folder with Classifier.load(MODEL)")
        self._pool, self._task = _pool, Classification(_pool.model.config)

    @classmethod
    def load(
        cls, model: str | PathLike[str], *, device: str = "auto", precision: str = "fp32", trust: bool = False
    ) -> "Classifier":
        """Open a model folder.

        Args:
            model: a model folder from `train` or `pack`.
            device: ``cpu``, ``cuda``, one such as ``cuda:1``, or ``auto`` for CUDA where there is any.
            precision: ``fp32``, or ``bf16`` where the hardware has it. Any other runs in fp32, with a warning.
            trust: let the model's config import code and write files.

        Returns:
            The classifier, with its network on the device.

        Raises:
            InputError: the folder is no model, its weights do not fit its config, or that config needs ``trust``.

        Example:
            >>> classifier = Classifier.load("model", device="cpu")
        """
        if not isinstance(task := task_in(Path(model)), Classification):
            raise InputError(f"{model} is for {task.config.task}, and this takes only a classifier; use predict")
        return cls(
            Pool(task.load(Path(model), trust=trust, hardware=Hardware.choose(device, precision)), usable_cores())
        )

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes, in the order of the network's outputs.

        Example:
            >>> Classifier.load("model").classes
            ('control', 'patient')
        """
        return tuple(self._pool.model.classes)

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        scan: _Scan,
        *,
        affine: ArrayLike | None = ...,
        tta: int = ...,
        roi: _File | None = ...,
        roi_class: str | Sequence[str] | None = ...,
        features: Mapping[str, object] | None = ...,
    ) -> Prediction: ...
    @overload
    def predict(self, scan: Sequence[_Scan], *, affine: ArrayLike | None = ..., tta: int = ...) -> list[Prediction]: ...
    def predict(
        self,
        scan: Any,
        *,
        affine: ArrayLike | None = None,
        tta: int = 1,
        roi: _File | None = None,
        roi_class: str | Sequence[str] | None = None,
        features: Mapping[str, object] | None = None,
    ) -> Prediction | list[Prediction]:
        """Classify a scan, or each of a list. One that is unlike the training scans also brings a warning.

        Args:
            scan: a path, a nibabel image, an array or tensor of shape (I, J, K) or (C, I, J, K), or a list of those.
                It is not changed.
            affine: takes an array's (i, j, k, 1) to RAS millimetres. By default a ``MetaTensor``'s own, or else the
                identity, which stands for 1 mm voxels in RAS order.
            tta: average this many passes: the scan itself, and seeded augmentations of it.
            roi: for a model with a region of interest, the file of one scan's mask.
            roi_class: the names or values in it that make up the region, if not the model's own.
            features: for a model with clinical variables, one scan's value of each by name, or None where it has none.

        Returns:
            A `Prediction`, or for a list one for each scan, in its order.

        Raises:
            InputError: the scan cannot be read or scored. The message names it and the cause.

        Example:
            >>> import nibabel
            >>> classifier = Classifier.load("model")
            >>> scan = nibabel.load("scans/001.nii.gz")
            >>> from_array = classifier.predict(scan.get_fdata(), affine=scan.affine)
            >>> from_array.label == classifier.predict("scans/001.nii.gz").label
            True
        """
        if isinstance(scan, list | tuple):
            if roi or features:
                raise InputError("roi and features belong to one scan, so call predict for each")
            return [self.predict(each, affine=affine, tta=tta) for each in scan]
        tta = at_least("tta", tta, 1)
        warn_of_default_tta(self._task, tta)
        if isinstance(scan, str | PathLike):
            name = fspath(scan)
            if affine is not None:
                raise InputError(f"{name} has its own affine; pass affine only with an array")
            loaded = load_sample(Sample(name, Path(scan)), allow_nan=True, suv=self._task.config.suv)
        else:
            name, loaded = _ARRAY, _from_memory(scan, affine)
        if bool(roi) != bool((config := self._task.config).roi_column):
            raise InputError("the model has no region of interest" if roi else "the model needs the scan's mask as roi")
        if roi:
            loaded.meta[ROI] = bounds_of(
                RoiMask(Path(roi), tuple(as_list(roi_class or config.roi_class))), loaded, name
            )
        variables = self._task.variables(Sample(name, Path(), features=_cells(config, features or {})))
        if not self._pool.model.preprocessing.fills_nan:
            check_finite(loaded, name)
        doubts = self._pool.model.doubts(loaded, variables)
        image = self._pool.prepare(loaded, name)
        scores = Scores(**self._task.values(passes_over(self._task, self._pool, image, name, tta, variables)))
        for doubt in doubts:
            warnings.warn(f"{name}: {doubt}", stacklevel=2)
        return Prediction(
            label=self.classes[scores.predicted],
            probabilities=dict(zip(self.classes, scores.probabilities, strict=True)),
            spread=dict(zip(self.classes, scores.spread, strict=False)),
            warnings=doubts,
        )


def _cells(config: ModelConfig, given: Mapping[str, object]) -> tuple[TableCell, ...]:
    names, values = [one.name for one in config.features or ()], {column_name(key): given[key] for key in given}
    if values.keys() != set(map(column_name, names)):
        raise InputError(
            f"features has {', '.join(given) or 'nothing'}, and the model takes {', '.join(names) or 'none'}"
        )
    return tuple(TableCell(name, "" if (value := values[column_name(name)]) is None else str(value)) for name in names)


def _from_memory(scan: Any, affine: Any) -> MetaTensor:
    if affine is None and (affine := getattr(scan, "affine", None)) is not None:
        affine = affine_in_millimetres(scan) if isinstance(scan, nibabel.spatialimages.SpatialImage) else affine
    if isinstance(scan, nibabel.spatialimages.SpatialImage):
        try:
            scan = np.asanyarray(scan.dataobj)
        except (OSError, EOFError, zlib.error) as error:  # nibabel reads the voxels only now.
            raise InputError(f"{scan.get_filename() or 'the image'}: {one_line(error)}") from error
        scan = np.moveaxis(scan, 3, 0) if scan.ndim == 4 else scan
    elif isinstance(scan, torch.Tensor) and not scan.is_complex():
        scan = scan.detach().cpu().float().numpy()
    if not isinstance(scan, np.ndarray):
        raise InputError(f"a scan is a path, an array, a tensor or a nibabel image, not {type(scan).__name__}")
    if scan.ndim not in (3, 4) or not scan.size or scan.dtype.kind not in "biuf":
        raise InputError(f"{_ARRAY} is {scan.dtype} {scan.shape}, not real numbers of shape (I, J, K) or (C, I, J, K)")
    matrix = np.eye(4) if affine is None else np.asarray(affine).astype(np.float64)
    if not is_usable(matrix):
        raise InputError(f"affine must be a finite, invertible 4×4 matrix, not {matrix.tolist()}")
    return as_scan(np.array(scan, np.float32, order="C", ndmin=4), matrix, _ARRAY)
