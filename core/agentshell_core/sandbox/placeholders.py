"""Keeping a program from creating a path within a writable folder.

Only what exists can be made read-only, so an empty file or folder stands there while any sandbox needs it. Each of
them holds a shared lock on it, since removing it would take its protection away from the others. The last removes it.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

_MARK = 1_000_000_000  # Its time of change. One that the user has written to since has another, and stays.


class Placeholders:
    """One at a time works on them, under the lock at `lock_path`."""

    def __init__(self, lock_path: Path) -> None:
        self._lock_path = lock_path
        self._held: list[tuple[Path, int]] = []

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        with self._lock_path.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def hold(self, path: Path, text: str | None) -> None:
        """With no `text` it is a folder. Nothing to do for a path that is really there."""
        with self._alone():
            if not os.path.lexists(path):
                _create(path, text)
            if _is_placeholder(path):
                self._held.append((path, descriptor := os.open(path, os.O_RDONLY)))
                fcntl.flock(descriptor, fcntl.LOCK_SH)

    def release(self) -> None:
        held, self._held = self._held, []
        for path, descriptor in held:
            with contextlib.suppress(OSError), self._alone():
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if _is_placeholder(path):
                    (path.rmdir if path.is_dir() else path.unlink)()
            os.close(descriptor)


def _create(path: Path, text: str | None) -> None:
    if text is None:
        path.mkdir()
    else:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(text)
    os.utime(path, (_MARK, _MARK))


def _is_placeholder(path: Path) -> bool:
    try:
        return path.lstat().st_mtime == _MARK
    except FileNotFoundError:
        return False
