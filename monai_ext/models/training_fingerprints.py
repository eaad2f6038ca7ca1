"""Which scans and patients a model has learned from, as fingerprints that hold no name."""

import hashlib
from collections.abc import Iterable

import numpy as np
from monai.data import MetaTensor
from nibabel.orientations import apply_orientation, io_orientation
from pydantic import BaseModel, field_serializer

from monai_ext.cohort.samples import Sample

_ROUNDS = 2000  # Rounds of hashing slow down guessing an ID, but cannot prevent it.


def fingerprint_of(scan: MetaTensor, channel: int = 0) -> str:
    """Of one channel's voxels, whatever its file's name, format and axis order."""
    voxels = apply_orientation(scan.numpy()[channel], io_orientation(scan.affine.numpy()))
    digest = hashlib.sha256(ascii(voxels.shape).encode())
    for plane in voxels:
        digest.update(np.ascontiguousarray(plane).data)
    return digest.hexdigest()[:16]


class TrainingFingerprints(BaseModel):
    scans: frozenset[str]
    patients: frozenset[str]
    """Hashes of IDs that can be guessed, so they are stored in the run folder and not with the weights."""
    has_patients: bool = False
    """Whether there were any when it was stored."""

    @classmethod
    def of(cls, scans: Iterable[str], samples: Iterable[Sample]) -> "TrainingFingerprints":
        own = cls(scans=frozenset(scans), patients=frozenset())
        patients = own.hashes({key for sample in samples if (key := sample.group_key())})
        return cls(scans=own.scans, patients=frozenset(patients.values()))

    def hashes(self, groups: Iterable[str]) -> dict[str, str]:
        """The salt comes from the scans, so that two models' records cannot be compared."""
        salt = hashlib.sha256("".join(sorted(self.scans)).encode()).digest()
        return {key: hashlib.pbkdf2_hmac("sha256", ascii(key).encode(), salt, _ROUNDS, 8).hex() for key in groups}

    def known_among(self, groups: Iterable[str]) -> set[str]:
        return {key for key, hashed in self.hashes(groups if self.patients else ()).items() if hashed in self.patients}

    @field_serializer("scans", "patients")
    def _in_order(self, fingerprints: frozenset[str]) -> list[str]:
        return sorted(fingerprints)
