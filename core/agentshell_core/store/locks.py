"""This module lets only one process at a time run a session. The kernel frees the lock of a process that dies.

It does not use filelock, since a listing must see whether a lock is held without taking it or making its file.
"""

import fcntl
import os
import time
from pathlib import Path

from ..model.errors import UsageError
from ..system.files import is_locked

_ATTEMPTS = 5  # Someone may be holding the lock for an instant, to see whether it is free.


class SessionLock:
    """The lock on one session, which is a file in the data folder."""

    def __init__(self, folder: Path, session: str) -> None:
        self._path = folder / "locks" / session
        self._session = session
        self._descriptor: int | None = None

    def acquire(self) -> None:
        """Take the lock. Raise UsageError if the session is in use, and OSError if the folder cannot be written."""
        if self._descriptor is not None:
            return
        for _ in range(_ATTEMPTS):
            self._descriptor = self._try_to_lock()
            if self._descriptor is not None:
                return
        raise UsageError(f"Session {self._session} is in use by another run or pane. Close that, or fork it.")

    def _try_to_lock(self) -> int | None:
        """Return the descriptor of the locked file, or None if this attempt has failed."""
        self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path.parent.mkdir(exist_ok=True)
        descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            was_removed = os.fstat(descriptor).st_nlink == 0  # Its last holder removes it on release.
            if not was_removed:
                return descriptor
        except BlockingIOError:
            time.sleep(0.01)
        os.close(descriptor)
        return None

    def release(self) -> None:
        if self._descriptor is not None:
            self._path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None

    def is_held(self) -> bool:
        """Say whether any process holds the lock."""
        return is_locked(self._path)
