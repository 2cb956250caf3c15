"""This module has the lock by which processes and threads take turns. The kernel frees that of a process that dies.

It is `flock` on a file. The filelock package does the same, but importing it would add a tenth to a command's start.
A process that is suspended keeps its locks, so nobody blocks in `flock`: a waiter tries again and again, up to a limit.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..model.errors import LockHeld
from . import awake

LONGEST_WAIT_SECONDS = 300  # A holder may be copying dependencies, or running the user's commit hooks.
_SECONDS_BETWEEN_LOOKS_AT_THE_HOLDER = 3
_FIRST_PAUSE_SECONDS = 0.001
_LONGEST_PAUSE_SECONDS = 0.02


def try_lock(file: int | IO[bytes], *, shared: bool = False) -> bool:
    """Lock an open file or folder if that needs no wait, and say whether it is locked. Closing it frees the lock."""
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _keep_trying(attempt: Callable[[], bool], seconds: float) -> bool:
    """Repeat an attempt until it succeeds or these seconds have passed, and say whether it has succeeded."""
    if attempt():
        return True
    deadline = awake.now() + seconds
    pause = _FIRST_PAUSE_SECONDS
    while awake.now() < deadline:
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        if attempt():
            return True
    return False


def wait_for_lock(path: Path, attempt: Callable[[], bool], seconds: float = LONGEST_WAIT_SECONDS) -> None:
    """Repeat an attempt to lock `path` until it succeeds.

    Raise LockHeld once these seconds have passed, or within a few if the holder is suspended.
    """
    seconds_left = seconds
    while not _keep_trying(attempt, min(seconds_left, _SECONDS_BETWEEN_LOOKS_AT_THE_HOLDER)):
        from . import lock_holders  # Every command starts faster without psutil.

        suspended = lock_holders.find(path, only_suspended=True)
        if suspended:
            raise LockHeld(
                f"Process {suspended} is suspended, and holds the lock {path}. "
                f"Continue it with `fg` or `kill -CONT {suspended}`, or end it. Then try again."
            )
        seconds_left -= _SECONDS_BETWEEN_LOOKS_AT_THE_HOLDER
        if seconds_left <= 0:
            holder = lock_holders.find(path)
            who = f"Process {holder}" if holder else "Another command or task"
            raise LockHeld(f"{who} has held the lock {path} for over {seconds:g} s. Try again when it is done.")


class FileLock:
    """This is one holder's exclusive lock on a file, which it makes if need be."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    @property
    def is_mine(self) -> bool:
        """Whether this object holds the lock."""
        return self._descriptor is not None

    def try_acquire(self, seconds: float = 0) -> bool:
        """Take the lock if it is free now or within these seconds, and say whether we have it."""
        if seconds:
            return _keep_trying(self._try_once, seconds)
        return self._try_once()

    def _try_once(self) -> bool:
        """Take the lock if it is free. The file stays open only if it was, so a waiter is not taken for the holder."""
        while self._descriptor is None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
            try:
                if not try_lock(descriptor):
                    return False
                was_removed = os.fstat(descriptor).st_nlink == 0  # Its last holder may have removed the file.
                if not was_removed:
                    self._descriptor = descriptor
            finally:
                if self._descriptor is None:
                    os.close(descriptor)
        return True

    def release(self) -> None:
        """Free the lock, if we have it."""
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # A child that is just starting shares the descriptor.
            os.close(self._descriptor)
            self._descriptor = None


@contextmanager
def file_lock(path: Path, seconds: float = LONGEST_WAIT_SECONDS) -> Iterator[None]:
    """Hold a file's lock within this block. Waiting for it can raise LockHeld, as `wait_for_lock` says."""
    lock = FileLock(path)
    wait_for_lock(path, lock.try_acquire, seconds)
    try:
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    """Say whether some process holds an exclusive lock on this file."""
    try:
        with path.open("rb") as file:
            return not try_lock(file, shared=True)
    except OSError:
        return False
