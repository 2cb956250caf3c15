"""One process at a time runs a session. The kernel frees the lock of a process that dies.

This is not filelock, since a listing must see whether a lock is held without taking it or making its file.
"""

import fcntl
import os
import time
from pathlib import Path

from ..model.errors import UsageError


class SessionLock:
    def __init__(self, folder: Path, session: str) -> None:
        self._path = folder / "locks" / session
        self._session = session
        self._descriptor: int | None = None

    def acquire(self) -> None:
        """Raises UsageError if the session is in use, and OSError if the folder cannot be written."""
        attempts = 5  # Someone may be holding it for an instant, to see whether it is free.
        while self._descriptor is None:
            self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.parent.mkdir(exist_ok=True)
            descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(descriptor).st_nlink:  # Otherwise its last holder has just removed it.
                    self._descriptor = descriptor
                    return
            except BlockingIOError:
                time.sleep(0.01)
            os.close(descriptor)
            if not (attempts := attempts - 1):
                raise UsageError(f"Session {self._session} is in use by another run or pane. Close that, or fork it.")

    def release(self) -> None:
        if self._descriptor is not None:
            self._path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None

    def is_held(self) -> bool:
        try:
            with self._path.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False
