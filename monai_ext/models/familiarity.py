"""The spacing, field of view and intensities of the training scans, and whether another scan's are far from them."""

from collections.abc import Sequence
from typing import NamedTuple

import nibabel.orientations
import numpy as np
from monai.data import MetaTensor
from pydantic import BaseModel, FiniteFloat

from monai_ext.models.learned import Learned

_SPACING_FACTOR = 1.5
_EXTENT_FACTOR = 2
_WIDTH_FACTOR = 3
_SHIFT_SHARE = 0.2

_Span = tuple[FiniteFloat, FiniteFloat]


class Traits(NamedTuple):
    """One scan as it was read. Lengths are in RAS order, so that the order of storage makes no difference."""

    spacing: tuple[float, ...]
    low: float
    high: float
    extent: tuple[float, ...]

    @classmethod
    def of(cls, scan: MetaTensor) -> "Traits":
        affine, voxels = scan.affine.numpy(), scan.numpy()
        low, high = voxels.min(), voxels.max()
        if not np.isfinite([low, high]).all():
            finite = voxels[np.isfinite(voxels)]
            low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        spacing, order = np.linalg.norm(affine[:3, :3], axis=0), ras_order(affine)
        extent = spacing * voxels.shape[1:]
        return cls(tuple(spacing[order].tolist()), float(low), float(high), tuple(extent[order].tolist()))


class Familiar(BaseModel):
    """The least and greatest of each trait over the training scans."""

    spacing: tuple[_Span, _Span, _Span]
    low: _Span
    high: _Span
    width: _Span
    extent: tuple[_Span, _Span, _Span] | None = None
    """The field of view in mm, which not every stored model has."""
    learned: list[Learned] = []
    """Its own scans, and those of the models that it was fine-tuned from. Not every stored model has any."""

    @classmethod
    def of(cls, scans: Sequence[Traits]) -> "Familiar":
        """Leave out the outer hundredths, so that one stray scan among many does not make everything familiar."""
        table = np.array([[*scan.spacing, scan.low, scan.high, scan.high - scan.low, *scan.extent] for scan in scans])
        x, y, z, low, high, width, *extent = np.percentile(table, [1, 99], axis=0, method="nearest").T.tolist()
        return cls(spacing=(x, y, z), low=low, high=high, width=width, extent=extent)

    def with_patients(self, hashes: Sequence[Sequence[str]]) -> "Familiar":
        """With these hashed IDs in each of the `learned` records."""
        learned = [
            record.model_copy(
                update={"patients": frozenset(own), "has_patients": record.has_patients or bool(record.patients)}
            )
            for record, own in zip(self.learned, hashes, strict=False)
        ]
        return self.model_copy(update={"learned": learned})

    @property
    def lacks_patients(self) -> bool:
        """Whether it learned from named patients whose hashes are not at hand, as without its run folder."""
        return any(record.has_patients and not record.patients for record in self.learned)

    def doubts(self, scan: Traits) -> list[str]:
        found = []
        for name, lengths, spans, factor in (
            ("spacing", scan.spacing, self.spacing, _SPACING_FACTOR),
            ("field of view", scan.extent, self.extent, _EXTENT_FACTOR),
        ):
            if spans and not all(_near(length, span, factor) for length, span in zip(lengths, spans, strict=True)):
                own, known = " × ".join(map(_rounded, lengths)), " × ".join(map(_shown, spans))
                found.append(f"its {name}, {own} mm, is far from the training scans' {known} mm")
                break  # A wrong spacing makes a wrong field of view, so one line says it.
        slack = _SHIFT_SHARE * self.width[1]
        shifted = not self.low[0] - slack <= scan.low <= self.low[1] + slack
        if shifted or not _near(scan.high - scan.low, self.width, _WIDTH_FACTOR):
            found.append(
                f"its intensity range, {scan.low:.4g} to {scan.high:.4g}, "
                f"is far from the training scans' {self.low[0]:.4g} to {self.high[1]:.4g}"
            )
        return found


def ras_order(affine: np.ndarray) -> np.ndarray:
    """The array's axes that run most nearly left to right, back to front and bottom to top."""
    return np.argsort(nibabel.orientations.io_orientation(affine)[:, 0])


def _near(value: float, span: _Span, factor: float) -> bool:
    return span[0] / factor <= value <= span[1] * factor


def _shown(span: _Span) -> str:
    return "–".join(dict.fromkeys(map(_rounded, span)))


def _rounded(length: float) -> str:
    return f"{length:.3g}" if length < 100 else f"{length:.0f}"
