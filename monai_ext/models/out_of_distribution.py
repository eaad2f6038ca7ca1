"""The spacing, field of view and intensities of the training scans, and whether another scan's are far from them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import nibabel.orientations
import numpy as np
from monai.data import MetaTensor
from pydantic import BaseModel, FiniteFloat

from monai_ext.io.images.origin import ORIGINS
from monai_ext.models.baseline import Baseline
from monai_ext.models.training_fingerprints import TrainingFingerprints

_SPACING_FACTOR = 1.5
_EXTENT_FACTOR = 2
_WIDTH_FACTOR = 3
_SHIFT_SHARE = 0.2

_Span = tuple[FiniteFloat, FiniteFloat]


class ScanStatistics(NamedTuple):
    """One scan as it was read. Lengths are in RAS order, whatever the order of storage."""

    spacing: tuple[float, ...]
    low: float
    high: float
    extent: tuple[float, ...]
    channels: tuple[_Span, ...] = ()
    """The lowest and highest intensity of each, if there are several."""
    orientation: str = ""
    """The order of storage, as axis codes."""
    modalities: tuple[str, ...] = ()
    """Of each of its files. Only DICOM has one."""

    @classmethod
    def of(cls, scan: MetaTensor) -> "ScanStatistics":
        affine, voxels = scan.affine.numpy(), scan.numpy()
        ranges = tuple(map(_finite_range, voxels))
        spacing, order = np.linalg.norm(affine[:3, :3], axis=0), ras_order(affine)
        return cls(
            spacing=tuple(spacing[order].tolist()),
            low=min(low for low, _ in ranges),
            high=max(high for _, high in ranges),
            extent=tuple((spacing * voxels.shape[1:])[order].tolist()),
            channels=ranges if len(ranges) > 1 else (),
            orientation="".join(map(str, nibabel.orientations.aff2axcodes(affine))),
            modalities=tuple(origin.modality for origin in scan.meta.get(ORIGINS, ())),
        )


class Intensities(BaseModel):
    """The least and greatest, over the training scans, of their lowest and highest values and the difference."""

    low: _Span
    high: _Span
    width: _Span

    def intensity_doubts(self, low: float, high: float, whose: str) -> list[str]:
        slack = _SHIFT_SHARE * self.width[1]
        if self.low[0] - slack <= low <= self.low[1] + slack and _near(high - low, self.width, _WIDTH_FACTOR):
            return []
        return [
            f"{whose} intensity range, {low:.4g} to {high:.4g}, "
            f"is far from the training scans' {self.low[0]:.4g} to {self.high[1]:.4g}"
        ]


class TrainingDistribution(Intensities):
    """The least and greatest of each statistic over the training scans."""

    spacing: tuple[_Span, _Span, _Span]
    extent: tuple[_Span, _Span, _Span] | None = None
    """The field of view in mm. Older model folders lack it."""
    channels: list[Intensities] = []
    """If there are several. Older models have only the range of all channels together."""
    orientations: list[str] = []
    labels_were_names: bool = False
    learned: list[TrainingFingerprints] = []
    """Its own scans, and those of the models that it was fine-tuned from. Empty in older model folders."""
    baseline: Baseline | None = None

    @classmethod
    def of(cls, scans: Sequence[ScanStatistics]) -> "TrainingDistribution":
        """From the 1st to the 99th percentile, so that one outlier among many scans does not widen the ranges."""
        x, y, z, across, forward, up = _spans([[*scan.spacing, *scan.extent] for scan in scans])
        count = Counter(len(scan.channels) for scan in scans).most_common(1)[0][0]
        channels = zip(*(scan.channels for scan in scans if len(scan.channels) == count), strict=True)
        return cls(
            spacing=(x, y, z),
            extent=(across, forward, up),
            channels=[_intensities(ranges) for ranges in channels],
            orientations=sorted({scan.orientation for scan in scans}),
            **dict(_intensities([(scan.low, scan.high) for scan in scans])),
        )

    def with_patients(self, hashes: Sequence[Sequence[str]]) -> "TrainingDistribution":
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

    def doubts(self, scan: ScanStatistics) -> list[str]:
        found = []
        for name, lengths, spans, factor in (
            ("spacing", scan.spacing, self.spacing, _SPACING_FACTOR),
            ("field of view", scan.extent, self.extent, _EXTENT_FACTOR),
        ):
            if spans and not all(_near(length, span, factor) for length, span in zip(lengths, spans, strict=True)):
                own, known = " × ".join(map(_rounded, lengths)), " × ".join(map(_shown, spans))
                found.append(f"its {name}, {own} mm, is far from the training scans' {known} mm")
                break  # A wrong spacing makes a wrong field of view, so one line says it.
        if not self.channels or len(self.channels) != len(scan.channels):
            return found + self.intensity_doubts(scan.low, scan.high, "its")
        for number, (channel, (low, high)) in enumerate(zip(self.channels, scan.channels, strict=True), start=1):
            found += channel.intensity_doubts(low, high, f"channel {number}'s")
        return found


def modalities_of(scans: Sequence[ScanStatistics]) -> list[list[str]] | None:
    """Those that occur in each channel, if every file states its own."""
    found = {scan.modalities for scan in scans}
    is_known = len(set(map(len, found))) == 1 and all(own and all(own) for own in found)
    return [sorted(set(channel)) for channel in zip(*found, strict=True)] if is_known else None


def ras_order(affine: np.ndarray) -> np.ndarray:
    """The array's axes that run most nearly left to right, back to front and bottom to top."""
    return np.argsort(nibabel.orientations.io_orientation(affine)[:, 0])


def _finite_range(voxels: np.ndarray) -> _Span:
    low, high = voxels.min(), voxels.max()
    if not np.isfinite([low, high]).all():
        finite = voxels[np.isfinite(voxels)]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    return float(low), float(high)


def _intensities(ranges: Sequence[_Span]) -> Intensities:
    lows, highs, widths = _spans([[low, high, high - low] for low, high in ranges])
    return Intensities(low=lows, high=highs, width=widths)


def _spans(rows: Sequence[Sequence[float]]) -> list[_Span]:
    return np.percentile(rows, [1, 99], axis=0, method="nearest").T.tolist()


def _near(value: float, span: _Span, factor: float) -> bool:
    return span[0] / factor <= value <= span[1] * factor


def _shown(span: _Span) -> str:
    return "–".join(dict.fromkeys(map(_rounded, span)))


def _rounded(length: float) -> str:
    return f"{length:.3g}" if length < 100 else f"{length:.0f}"
