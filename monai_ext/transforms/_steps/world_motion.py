"""The random part of `RandWarpd`: its ranges, and one draw from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from monai_ext.transforms._steps.spline_field import FOLD_LIMIT


def per_axis(name: str, value: Any, rank: int) -> np.ndarray:
    values = np.atleast_1d(np.asarray(value, np.float64))
    if values.shape not in ((1,), (rank,)) or not np.isfinite(values).all():
        raise ValueError(f"{name} must be one number, or one for each of the {rank} axes, not {value!r}")
    return np.broadcast_to(values, rank)


def check_probability(name: str, value: Any) -> None:
    if not all(0 <= probability <= 1 for probability in np.atleast_1d(value)):
        raise ValueError(f"{name} must lie between 0 and 1, not {value!r}")


@dataclass(frozen=True)
class Motions:
    """See `RandWarpd` for the meaning of each field."""

    flip_prob: Any
    rotate_range: Any
    rotate_prob: float
    in_plane: bool
    scale_range: Any
    scale_prob: float
    shear_range: float
    shear_prob: float
    translate_range: Any
    translate_prob: float
    deform_spacing: float
    deform_range: Any
    deform_prob: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_prob"):
                check_probability(name, value)
        if np.shape(self.scale_range) not in ((2,), (2, 2), (3, 2)) or not np.min(self.scale_range) > 0:
            raise ValueError(
                f"scale_range must be positive (low, high), or one such pair for each axis, not {self.scale_range!r}"
            )
        if not 0 <= self.shear_range < 0.5:
            raise ValueError(
                f"shear_range must be at least 0 and, lest the image collapse, below 0.5, not {self.shear_range!r}"
            )
        if self.in_plane and np.size(self.rotate_range) != 1:
            raise ValueError(f"with in_plane=True, rotate_range is one angle, not {self.rotate_range!r}")
        if np.shape(self.deform_range) != (2,) or np.min(self.deform_range) < 0 or not self.deform_spacing > 0:
            raise ValueError(
                f"deform_range must be (low, high) in mm and deform_spacing positive, "
                f"not {self.deform_range!r} and {self.deform_spacing!r}"
            )
        if max(self.deform_range) > FOLD_LIMIT * self.deform_spacing:
            raise ValueError(
                f"deform_range {self.deform_range!r} could fold the image: with deform_spacing={self.deform_spacing}, "
                f"keep it within {FOLD_LIMIT * self.deform_spacing:g} mm"
            )

    def draw(self, random: np.random.RandomState, affine: np.ndarray) -> dict[str, Any]:
        """Draw a motion of the anatomy, in the world of a scan with this affine.

        The same numbers are used up whatever happens, so that changing one probability leaves the other draws alone.
        """
        rank = len(affine) - 1
        rotates, scales, shears, translates, deforms = random.rand(5) < [
            self.rotate_prob,
            self.scale_prob,
            self.shear_prob,
            self.translate_prob,
            self.deform_prob,
        ]
        flips = random.rand(rank) < per_axis("flip_prob", self.flip_prob, rank)
        rotation = self._rotation(random.uniform(-1, 1, 3) * rotates, affine[:rank, :rank])
        low, high = (per_axis("scale_range", bound, rank) for bound in np.transpose(self.scale_range))
        shares = random.rand(rank)
        scale = low + (high - low) * (shares[0] if np.ndim(self.scale_range) == 1 else shares)
        shear = np.eye(rank) + random.uniform(-1, 1, (rank, rank)) * (1 - np.eye(rank)) * self.shear_range * shears
        shift = random.uniform(-1, 1, rank) * per_axis("translate_range", self.translate_range, rank)
        return {
            "linear": rotation @ shear @ np.diag(np.where(flips, -1.0, 1.0) * (scale if scales else 1.0)),
            "shift": shift * translates,
            "deform_mm": float(random.uniform(*self.deform_range) * deforms),
            "deform_seed": int(random.randint(2**31)),
        }

    def _rotation(self, shares: np.ndarray, axes: np.ndarray) -> np.ndarray:
        if len(axes) == 2:
            angle = shares[0] * per_axis("rotate_range", self.rotate_range, 1)[0]
            return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        angles = shares * per_axis("rotate_range", self.rotate_range, 3)
        if not self.in_plane:
            return Rotation.from_euler("xyz", angles).as_matrix()
        sizes = np.linalg.norm(axes, axis=0)
        across = np.flatnonzero(sizes > 0.99 * sizes.max())[-1]
        normal = np.cross(*np.delete(axes, across, axis=1).T)
        return Rotation.from_rotvec(angles[0] * normal / np.linalg.norm(normal)).as_matrix()
