"""``MODEL.run/``, beside a model folder: the files of a training run that hold patient data."""

import itertools
import os
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from monai_ext.errors import InputError
from monai_ext.io.atomic import write_files
from monai_ext.io.identity import Outputs, content_of
from monai_ext.models.weights import read_torch_file

CONFIG = "config.yaml"
WEIGHTS = "weights.safetensors"
RESUME_STATE = "resume.pt"
LOGS = "logs"
FULL_CONFIG = "training.yaml"
OUT_OF_FOLD, CROSS_VALIDATION = "out_of_fold.csv", "cross_validation.json"

_RECORD = "run.json"
_WRITTEN = ".written"
_SCRATCH = ".preprocessed_scans"
_UNFINISHED = "unfinished"
_STATE = re.compile(r"(fold_\d+/)?(resume\.pt|\.resume\.pt\.\w+\.partial)")
_LOG = re.compile(r"logs/(fold_\d+/)?(train|val)/(run_\d+/)?(events\.out\.tfevents\.[^/]+|nan_batch_\w+\.pt)")
_TABLE = re.compile(r"\.?(out_of_fold\.csv|cross_validation\.json)(\.\w+\.partial)?")


class _Record(BaseModel):
    """``run.json``, which marks a run folder as ours."""

    monai_ext_run: Literal[1]
    patients: dict[str, list[list[str]]] = {}
    """By the digest of a weights file, the hashed IDs for each of its records of training scans."""


def fold_in(folder: Path, number: int | str) -> Path:
    return folder / f"fold_{number}"


def state_of(folder: Path) -> Path | None:
    """The file that a run resumes from. With folds, that is the first one's."""
    return next(filter(os.path.isfile, (folder / RESUME_STATE, fold_in(folder, 1) / RESUME_STATE)), None)


def is_run_folder(folder: Path) -> bool:
    return _read_record(folder) is not None


class RunFolder:
    """A run that replaces another works in the subfolder ``unfinished`` until its model is whole."""

    def __init__(self, model: Path) -> None:
        self.model = model
        real = Path(os.path.realpath(model)) if model.is_symlink() or model.name in ("", "..") else model
        self.path = real.parent / f"{real.name}.run"

    def check_ours(self) -> None:
        if is_run_folder(self.model):
            raise InputError(f"{self.model} is another model's run folder; choose another --out")
        is_empty = self.path.is_dir() and all(name.startswith(".") for name in os.listdir(self.path))
        if os.path.lexists(self.path) and not is_empty and not is_run_folder(self.path):
            raise InputError(f"{self.path} is not a run folder that monai-ext wrote; move it, or choose another --out")
        for file in self._inside_model():
            if os.path.lexists(other := self.path / file.relative_to(self.model)):
                raise InputError(f"{file} and {other} are from two runs; move one of the two folders")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for preprocessed scans, which is not made here. It goes at the end, as does a killed run's."""
        is_new = not os.path.lexists(self.path)
        try:
            yield self.path / _SCRATCH
        finally:
            shutil.rmtree(self.path / _SCRATCH, ignore_errors=True)
            if is_new:
                _remove_empty(self.path, self.path.parent)

    def holds_a_run(self) -> bool:
        return bool(_run_files(self.path) or _run_files(self.path / _UNFINISHED))

    def to_resume(self) -> Path | None:
        """The folder with the latest run's state. Releases before 0.2 kept that in the model folder."""
        return next(filter(state_of, (self.path / _UNFINISHED, self.path, self.model)), None)

    def begin(self, *, resumes: bool) -> Path:
        """Return the folder for this run's state, logs and tables."""
        self.move_out_of_model()
        self._write(self._record())
        unfinished = self.path / _UNFINISHED
        if resumes:
            return self.to_resume() or self.path
        _remove(_run_files(unfinished), self.path)
        return unfinished if _run_files(self.path) else self.path

    def move_out_of_model(self) -> None:
        if files := self._inside_model():
            self._write(self._record())
            _move(files, self.model, self.path)

    def finish(self, work: Path | None) -> None:
        """Once the new model is written, delete the previous run. `pack` has no ``work``, and leaves the logs."""
        if not is_run_folder(self.path):
            return
        if work is None:
            files = [file for folder in (self.path, self.path / _UNFINISHED) for file in _run_files(folder, logs=False)]
            _remove(files, self.path)
        elif work != self.path:
            _remove(_run_files(self.path), self.path)
            _move(_run_files(work)[::-1], work, self.path)
            _remove_empty(work, self.path)
        Outputs(self.path / _WRITTEN, self.path).claim({file: content_of(file) for file in self._editable()})

    def keep_edited_files(self) -> None:
        """Copy aside what a user has changed and a new model is about to replace."""
        outputs = Outputs(self.path / _WRITTEN, self.path)
        for file in self._editable():
            if outputs.is_changed(file) and not outputs.is_foreign(file):
                names = (self.path / f"{file.stem}.backup-{number}{file.suffix}" for number in itertools.count(1))
                copy = shutil.copy2(file, next(name for name in names if not name.exists()))
                warnings.warn(f"{file} was changed after it was written, so it is kept as {copy}", stacklevel=2)

    def patients(self) -> dict[str, list[list[str]]]:
        return self._record().patients

    def store_patients(self, patients: dict[str, list[list[str]]]) -> None:
        if patients != self.patients():
            self._write(self._record().model_copy(update={"patients": patients}))

    def _editable(self) -> list[Path]:
        files = (self.model / CONFIG, *(self.path / name for name in (FULL_CONFIG, OUT_OF_FOLD, CROSS_VALIDATION)))
        return [file for file in files if file.is_file()]

    def _inside_model(self) -> list[Path]:
        """What a release before 0.2 left in the model folder. Elsewhere, files of such names are the user's."""
        state = state_of(self.model)
        is_old = _is_our_state(state) if state else (self.model / WEIGHTS).is_file() and not is_run_folder(self.path)
        if not is_old:
            return []
        link = [self.model / LOGS] if (self.model / LOGS).is_symlink() else []
        return link + [file for file in _run_files(self.model) if file.name != FULL_CONFIG]

    def _record(self) -> _Record:
        return _read_record(self.path) or _Record(monai_ext_run=1)

    def _write(self, record: _Record) -> None:
        write_files(self.path, {_RECORD: record.model_dump_json(indent=1).encode()})


def remove_logs(logs: Path, work: Path) -> None:
    _remove([file for file in _run_files(work) if logs in file.parents], work)


def _read_record(folder: Path) -> _Record | None:
    """Someone who may read a model but not its run folder can still predict."""
    with suppress(OSError, ValueError):
        return _Record.model_validate_json((folder / _RECORD).read_bytes())
    return None


def _is_our_state(path: Path) -> bool:
    with suppress(InputError):
        return isinstance(state := read_torch_file(path), dict) and {"best_weights", "scans"} <= state.keys()
    return False


def _run_files(folder: Path, *, logs: bool = True) -> list[Path]:
    """The files that training writes, with the state to resume from last. No link is followed."""
    patterns, found = [_STATE, _TABLE, *[_LOG] * logs], []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if re.fullmatch(r"logs|train|val|(fold|run)_\d+", name)]
        for file in (Path(parent, name) for name in names):
            name = file.relative_to(folder).as_posix()
            if name == FULL_CONFIG or any(pattern.fullmatch(name) for pattern in patterns):
                found.append(file)
    state = state_of(folder)
    return sorted(found, key=lambda file: file == state)


def _move(files: list[Path], source: Path, target: Path) -> None:
    for file in files:
        moved = target / file.relative_to(source)
        moved.parent.mkdir(parents=True, exist_ok=True)
        if file.is_symlink():  # A relative link might lead elsewhere from its new place.
            moved.symlink_to(file.resolve())
            file.unlink()
        else:
            shutil.move(file, moved)
        _remove_empty(file.parent, source)


def _remove(files: list[Path], root: Path) -> None:
    for file in files:
        file.unlink()
        _remove_empty(file.parent, root)


def _remove_empty(folder: Path, root: Path) -> None:
    with suppress(OSError):
        while folder != root:
            folder.rmdir()
            folder = folder.parent
