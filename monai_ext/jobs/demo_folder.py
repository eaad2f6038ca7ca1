"""The folder of a demo, which the same demo may write again without losing anything that its user changed."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from monai_ext.io.identity import Outputs, content_of
from monai_ext.io.locks import folder_lock
from monai_ext.models.folder import check_free

_NOTE = "DEMO.txt"
_WRITTEN = ".written"


@contextmanager
def demo_folder(folder: Path, note: str, outputs: Sequence[str], *, overwrite: bool) -> Iterator[None]:
    """Hold the folder while a demo writes ``outputs`` in it. The note's first line marks the folder as that demo's."""
    path = folder / _NOTE
    ours = path.is_file() and path.read_bytes().startswith(note.splitlines()[0].encode())
    with folder_lock(folder):
        check_free(folder, overwrite=overwrite or ours)
        if not overwrite:
            _move_aside_if_changed(folder, outputs)
        if not ours:
            path.write_text(note, encoding="utf-8")
        yield
        Outputs(folder / _WRITTEN, folder).claim({file: content_of(file) for file in _files(folder, outputs)})


def _files(folder: Path, outputs: Sequence[str]) -> list[Path]:
    return [file for name in outputs for file in (folder / name, *(folder / name).rglob("*")) if file.is_file()]


def _move_aside_if_changed(folder: Path, outputs: Sequence[str]) -> None:
    if not any(map(Outputs(folder / _WRITTEN, folder).is_changed, _files(folder, outputs))):
        return
    aside = next(path for number in itertools.count(1) if not (path := folder / f"earlier_{number}").exists())
    aside.mkdir()
    for path in filter(Path.exists, (folder / name for name in outputs)):
        path.rename(aside / path.name)
    warnings.warn(f"the earlier demo's files may have been changed, so they are kept in {aside}", stacklevel=5)
