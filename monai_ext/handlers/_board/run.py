"""Which subfolder a run writes to, and which of its engines owns which tag."""

import itertools

from monai_ext.handlers._board.run_folders import RunFolders
from monai_ext.handlers._board.steps import Steps


class Run:
    """A run that began with the engine ``first``. ``leader`` is its trainer's run, if that is in another folder."""

    def __init__(self, folder: str | None, first: Steps | None, leader: "Run | None") -> None:
        self.number: int | None = None
        self.continues = False
        self.followers: set[object] = set()  # Keeps the evaluators' boards alive after an evaluator is freed.
        self._folders = None if folder is None else RunFolders(folder)
        self._first, self.leader = first, leader
        self._taken: set[str] = set()  # The tags of an earlier run that this one adds to.
        self._names: dict[tuple[Steps | None, str], str] = {}
        self._owners: dict[str, tuple[Steps | None, int]] = {}  # By tag: its engine and its last step.

    def place(self, tag: str, step: int) -> str | None:
        """Choose the run's folder from the tag and step of its first point."""
        folders, first, leader = self._folders, self._first, self.leader
        if folders is None:
            self.number = 1
            return None
        if leader and leader.number and leader._folders:
            self.continues = leader.continues
            is_latest = leader.number == leader._folders.last
            beside = folders.nearest(tag, step, leader.number) if self.continues and is_latest else leader.number
            self.number = beside if self.continues else folders.claim(beside)
        else:
            first = leader._first if leader else first
            is_alone = first and first.stands_alone and not leader
            is_resumed = first.is_resumed if first else None
            self.continues = folders.goes_on(tag, step) if is_resumed is None else is_resumed
            if self.continues:
                self.number = folders.resumed(tag, step)
            elif is_alone and (taken := folders.steps(folders.last)) and tag not in taken:
                self.number, self._taken = folders.last, set(taken)  # Such as a test after the training.
            else:
                self.number = folders.claim()
        return folders.path(self.number)

    def name(self, writer: Steps | None, tag: str, step: int) -> str:
        """The tag itself or, if another engine of the run has it, the tag under ``train/`` or ``val/``."""
        if (writer, tag) not in self._names:
            role = "val" if writer and writer.is_evaluator else "train"
            others = (f"{role}_{number}/{tag}" for number in itertools.count(2))
            names = itertools.chain([] if self._had(f"{role}/{tag}", tag) else [tag], [f"{role}/{tag}"], others)
            self._names[writer, tag] = next(name for name in names if self._is_free(name, writer, step))
        name = self._names[writer, tag]
        self._owners[name] = writer, step
        return name

    def _had(self, name: str, tag: str) -> bool:
        """Tell whether the resumed run has both tags. Its engines may write in another order, and must keep theirs."""
        if not (self.continues and self._folders and self.number):
            return False
        return {name, tag} <= self._folders.steps(self.number).keys()

    def _is_free(self, name: str, writer: Steps | None, step: int) -> bool:
        """Tell whether the engine may use the tag. A new evaluator for each validation continues the same curve."""
        owner, last = self._owners.get(name, (None, 0))
        if owner is None or writer is None:
            return name not in self._taken
        return writer.is_late and writer.is_evaluator == owner.is_evaluator and step > last
