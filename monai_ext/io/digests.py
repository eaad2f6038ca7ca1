"""The SHA-256 of a file that may be larger than memory."""

import hashlib
from pathlib import Path
from typing import Any


def file_digest(path: Path) -> Any:
    """As ``hashlib.file_digest``, which Python 3.10 lacks."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while part := file.read(2**20):
            digest.update(part)
    return digest
