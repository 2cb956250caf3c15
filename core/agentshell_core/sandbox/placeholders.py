"""This module keeps a program from creating a path within a writable folder.

Only what exists can be made read-only, so an empty file or folder stands there while any sandbox needs it. Removing
this placeholder would take the protection away from all sandboxes. So each holds a shared lock on it, and only the
last one removes it.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

# A placeholder is known by this time of change. One that the user has written to since has another time, and stays.
_MARK = 1_000_000_000


class Placeholders:
    """The placeholders of one sandbox. The lock at `lock_path` lets one sandbox at a time make or remove any."""

    def __init__(self, lock_path: Path) -> None:
        self._lock_path = lock_path
        self._held: list[tuple[Path, int]] = []  # Each comes with the descriptor that holds its lock.

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        with self._lock_path.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def hold(self, path: Path, text: str | None) -> None:
        """Make or share a placeholder: a file with this text, or without one a folder. A real path is left alone."""
        with self._alone():
            if not os.path.lexists(path):
                _create(path, text)
            if _is_placeholder(path):
                descriptor = os.open(path, os.O_RDONLY)
                self._held.append((path, descriptor))
                fcntl.flock(descriptor, fcntl.LOCK_SH)

    def release(self) -> None:
        """Let go of the placeholders, and remove those that no other sandbox holds."""
        held = self._held
        self._held = []
        for path, descriptor in held:
            with contextlib.suppress(OSError), self._alone():
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # This fails while another holds it.
                if _is_placeholder(path):
                    _remove(path)
            os.close(descriptor)


def _create(path: Path, text: str | None) -> None:
    if text is None:
        path.mkdir()
    else:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "w") as file:
            file.write(text)
    os.utime(path, (_MARK, _MARK))


def _remove(path: Path) -> None:
    if path.is_dir():
        path.rmdir()
    else:
        path.unlink()


def _is_placeholder(path: Path) -> bool:
    try:
        return path.lstat().st_mtime == _MARK
    except FileNotFoundError:
        return False
