"""Which open sessions may edit a checkout, in all of agentshell's processes.

Each has a file in the data folder, named by its id, and holds a lock on it. The kernel frees the lock of a process that
is killed, so a file without a lock counts for nothing.
"""

import contextlib
import fcntl
import os
from pathlib import Path

from ..system.file_locks import file_lock, is_locked
from ..system.files import checkout_folder


class EditorSeat:
    """Holds one session's place among the editors of a checkout."""

    def __init__(self, data: Path, session: str) -> None:
        self._data = data
        self._session = session
        self._path: Path | None = None
        self._descriptor: int | None = None

    def take(self, root: str, *, shares: bool) -> list[str]:
        """Become an editor of `root` if it has no other, or if this session `shares`. Return the others' ids.

        A session that is an editor already stays one, and is told of no others: they have chosen to share with it.
        """
        try:
            folder = checkout_folder(self._data, root) / "editors"
            if self._path == folder / self._session:
                return []
            self.leave()
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with file_lock(folder.parent / "editors.lock"):
                others = _living_editors(folder)
                if shares or not others:
                    self._sit_down(folder / self._session)
        except OSError:
            return []  # The checkout is gone or the data folder is unwritable, and the turn reports either.
        return others

    def is_taken(self, root: str) -> bool:
        """Say whether `take` would now name other editors. This takes no seat."""
        try:
            folder = checkout_folder(self._data, root) / "editors"
            return self._path != folder / self._session and any(is_locked(path) for path in folder.iterdir())
        except OSError:
            return False

    def leave(self) -> None:
        if self._path is None or self._descriptor is None:
            return
        with contextlib.suppress(OSError):
            self._path.unlink()
        os.close(self._descriptor)
        self._path = None
        self._descriptor = None

    def _sit_down(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        self._path = path
        fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _living_editors(folder: Path) -> list[str]:
    """List the sessions that hold their lock, and remove the files of those that were killed."""
    living = []
    for path in sorted(folder.iterdir()):
        if is_locked(path):
            living.append(path.name)
        else:
            path.unlink(missing_ok=True)
    return living
