"""This module has the lock by which processes and threads take turns. The kernel frees that of a process that dies.

It is `flock` on a file. The filelock package does the same, but importing it would add a tenth to a command's start.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SECONDS_BETWEEN_ATTEMPTS = 0.02


class FileLock:
    """This is one holder's exclusive lock on a file, which it makes if need be."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    @property
    def is_mine(self) -> bool:
        """Whether this object holds the lock."""
        return self._descriptor is not None

    def acquire(self) -> None:
        """Wait until the lock is free, and take it."""
        self._lock(fcntl.LOCK_EX)

    def try_acquire(self, seconds: float = 0) -> bool:
        """Take the lock if it is free now or within these seconds, and say whether we have it."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                self._lock(fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(_SECONDS_BETWEEN_ATTEMPTS)
            else:
                return True

    def _lock(self, operation: int) -> None:
        while self._descriptor is None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
            try:
                fcntl.flock(descriptor, operation)
                was_removed = os.fstat(descriptor).st_nlink == 0  # Its last holder may have removed the file.
                if not was_removed:
                    self._descriptor = descriptor
            finally:
                if self._descriptor is None:
                    os.close(descriptor)

    def release(self) -> None:
        """Free the lock, if we have it."""
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # A child that is just starting shares the descriptor.
            os.close(self._descriptor)
            self._descriptor = None


@contextmanager
def file_lock(path: Path, seconds: float | None = None) -> Iterator[None]:
    """Hold a file's lock within this block. Raise TimeoutError if `seconds` are given, and pass before it is free."""
    lock = FileLock(path)
    if seconds is None:
        lock.acquire()
    elif not lock.try_acquire(seconds):
        raise TimeoutError(f"Another process holds {path}")
    try:
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    """Say whether some process holds an exclusive lock on this file."""
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False
