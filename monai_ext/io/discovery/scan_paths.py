"""From a table's cell, which may be a path or a bare ID, to a scan."""

import os
from pathlib import Path

from monai_ext.errors import InputError
from monai_ext.io.images.formats import stem_of


class ScanPaths:
    """Resolves the cells of one table. It lists each folder once, since a table may have a million rows."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listed: dict[Path, dict[str, list[str]]] = {}

    def as_written(self, cell: str) -> Path:
        """Read backslashes as Windows does, unless such a file exists."""
        path = self._root / (Path(cell).expanduser() if cell.startswith("~/") else cell)
        return self._root / cell.replace("\\", "/") if "\\" in cell and not os.path.exists(path) else path

    def find(self, cell: str, where: str) -> Path:
        """Return the path as written, unless nothing is there and one scan has that name before its suffix."""
        path = self.as_written(cell)
        names = [] if os.path.lexists(path) else self._by_stem(path.parent).get(path.name, [])
        if len(names) > 1:
            raise InputError(f"{where}: {cell!r} could be {' or '.join(sorted(names))}; give its suffix")
        return path.with_name(names[0]) if names else path

    def _by_stem(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listed:
            stems = self._listed[folder] = {}
            for name in os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ():
                if stem := stem_of(name):
                    stems.setdefault(stem, []).append(name)
        return self._listed[folder]
