"""Tell a library from a user's own code, and identify the installed state of a library."""

import functools
import hashlib
import importlib.util
import os
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

_STANDARD = tuple({sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib")})
_SITES = {"site-packages", "dist-packages"}
_LARGE = 2**20  # A library's larger files are compiled code or data, and count by their size.


@functools.cache
def environment() -> tuple[str, ...]:
    """What any result depends on: our source, MONAI's, Python, and the libraries that compute and read scans."""
    versions = [metadata.version(name) for name in ("torch", "numpy", "scipy", "nibabel", "pydicom", "SimpleITK")]
    sources = [files_digest(name, "*.py") for name in ("monai_ext", "monai")]
    return f"{sys.version_info[:2]}", sys.modules["monai"].__version__, *versions, *sources


def library(module: str | None) -> str | None:
    """A name for the state of the library that has this module, or None for a user's own code."""
    return _library((module or "").partition(".")[0])


@functools.cache
def _library(package: str) -> str | None:
    if package in ("monai_ext", "monai", "torch", "numpy", *sys.builtin_module_names):
        return package  # These are in `environment`.
    places = _places(package)
    if places and all(_SITES.intersection(place.parts) for place in places):
        return None if places[0].name in _installed_from_source(places[0].parent) else files_digest(package)
    is_standard = package in sys.stdlib_module_names and all(str(place).startswith(_STANDARD) for place in places)
    return package if is_standard else None


def files_digest(package: str, pattern: str = "*") -> str:
    """A digest of the files of a top-level package or module, which need not be imported."""
    digest = hashlib.sha256()
    for place in _places(package):
        for file in sorted(place.rglob(pattern)) if place.is_dir() else [place]:
            if "__pycache__" not in file.parts and file.is_file():
                size = file.stat().st_size
                digest.update(f"{file.relative_to(place.parent).as_posix()!a} {size}".encode())
                digest.update(file.read_bytes() if size < _LARGE else b"")
    return digest.hexdigest()


def _places(package: str) -> list[Path]:
    try:
        spec = None if package in ("__main__", "__mp_main__") else importlib.util.find_spec(package)
    except (ImportError, ValueError):
        spec = None
    if spec is None:
        return []
    return [
        Path(place) for place in spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    ]


@functools.cache
def _installed_from_source(site: Path) -> set[str]:
    """The files and folders that came from a folder, a wheel file or a git URL. Conda marks its own builds so too."""
    found = [metadata.PathDistribution(mark.parent) for mark in site.glob("*.dist-info/direct_url.json")]
    own = [package for package in found if "conda" not in (package.read_text("INSTALLER") or "")]
    return {file.parts[0] for package in own for file in package.files or ()}
