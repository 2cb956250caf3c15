"""This module has the locks that give a session or a bench one runner, and a comparison one writer."""

from pathlib import Path

import msgspec
from msgspec import Struct

from ..model.errors import UsageError
from ..system.file_locks import FileLock, is_locked

_SECONDS_TO_TRY = 0.05  # Someone may be holding the lock for an instant, to see whether it is free.
_COMPARISON_LOCKS = "writers"


class _RemovedOnRelease:
    """This is an exclusive lock on a file in a subfolder of the data folder. Releasing it removes the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = FileLock(path)

    def _take(self) -> bool:
        """Take the lock, and say whether we have it. Raise OSError if the folder cannot be written."""
        self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self._lock.try_acquire(_SECONDS_TO_TRY)

    def release(self) -> None:
        """Free the lock, if we have it."""
        if self._lock.is_mine:
            self._path.unlink(missing_ok=True)
            self._lock.release()

    def is_held(self) -> bool:
        """Say whether any process holds the lock."""
        return is_locked(self._path)


class SessionLock(_RemovedOnRelease):
    """Whoever runs a session, or has it open in a pane, holds this lock."""

    def __init__(self, folder: Path, session: str) -> None:
        super().__init__(folder / "locks" / session)
        self._session = session

    def acquire(self) -> None:
        """Take the lock. Raise UsageError if the session is in use, and OSError if the folder cannot be written."""
        if not self._take():
            raise UsageError(f"Session {self._session} is in use by another run or pane. Close that, or fork it.")


class BenchLock(_RemovedOnRelease):
    """Whoever runs a bench holds this lock."""

    def __init__(self, folder: Path, bench_id: str) -> None:
        super().__init__(folder / "bench-locks" / bench_id)
        self._bench_id = bench_id

    def acquire(self) -> None:
        """Take the lock. Raise UsageError if the bench is being run, and OSError if the folder cannot be written."""
        if not self._take():
            raise UsageError(f"Another process is running bench {self._bench_id}.")


class LockHolder(Struct, frozen=True):
    """This says who holds a comparison's lock. It is the lock file's content, and means nothing once that is free."""

    pid: int
    is_task: bool  # An open task holds it until it closes. Otherwise one command holds it while that runs.
    socket: str | None = None  # Where the task's process takes the commands of other processes.


class ComparisonLock(_RemovedOnRelease):
    """This lock gives its holder the sole right to store one comparison."""

    def __init__(self, folder: Path, comparison_id: str) -> None:
        super().__init__(folder / _COMPARISON_LOCKS / comparison_id)

    def try_acquire(self, holder: LockHolder) -> bool:
        """Take the lock in this name, and say whether it was free. Raise OSError if the folder cannot be written."""
        if not self._take():
            return False
        try:
            self._path.write_bytes(msgspec.json.encode(holder))
        except OSError:
            self.release()
            raise
        return True

    def holder(self) -> LockHolder | None:
        """Return who holds the lock. The result is None if nobody does, or if it is changing hands."""
        if not self.is_held():
            return None
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=LockHolder)
        except (OSError, msgspec.DecodeError):
            return None


def comparisons_held_by_commands(folder: Path) -> list[str]:
    """Return the ids of the comparisons that no task has open, and that a command is changing now."""
    held = []
    for path in folder.glob(f"{_COMPARISON_LOCKS}/*"):
        holder = ComparisonLock(folder, path.name).holder()
        if holder and not holder.is_task:
            held.append(path.name)
    return held
