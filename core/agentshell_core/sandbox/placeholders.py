"""This module makes the files and folders that exist only for a sandbox, and removes them even if we are killed.

Only what exists can be made read-only. So to keep a program from creating a path, an empty file or folder stands there
while any sandbox needs it. Removing this placeholder would take the protection away from all sandboxes. So each holds a
shared lock on it, and only the last one removes it.

Each sandbox first notes in a journal what it is about to make. If we die, a waiting shell runs the script
`placeholder_removal.py`, which removes what the journal lists.
"""

import contextlib
import fcntl
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import BinaryIO

from ..model.errors import LockHeld
from ..system.file_locks import file_lock
from . import placeholder_removal
from .placeholder_removal import LOCK, MARK, TEMPORARY_PREFIX, is_placeholder


class Placeholders:
    """The placeholders and the temporary folder of one sandbox. `data` is agentshell's data folder."""

    def __init__(self, data: Path) -> None:
        self._data = data
        self._descriptors: list[int] = []  # Each holds the shared lock on one placeholder.
        self._journal: BinaryIO | None = None
        self._reaper: subprocess.Popen[bytes] | None = None

    def hold(self, path: Path, text: str | None) -> None:
        """Make or share a placeholder: a file with this text, or without one a folder. A real path is left alone."""
        with file_lock(self._data / LOCK):
            if os.path.lexists(path) and not is_placeholder(path):
                return
            self._note(path)
            if not os.path.lexists(path):
                _create(path, text)
            descriptor = os.open(path, os.O_RDONLY)
            self._descriptors.append(descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)

    def make_temporary_folder(self) -> str:
        """Make a folder that goes with all that it holds. Its path is short, since a socket's path has to be."""
        path = Path(tempfile.gettempdir(), TEMPORARY_PREFIX + os.urandom(4).hex())
        with file_lock(self._data / LOCK):
            self._note(path)
        path.mkdir(mode=0o700)
        return str(path)

    def _note(self, path: Path) -> None:
        if self._journal is None:
            journal_path = self._data / "sandbox" / f"{os.urandom(8).hex()}.made"
            journal_path.parent.mkdir(exist_ok=True)
            self._journal = journal_path.open("ab", buffering=0)
            fcntl.flock(self._journal, fcntl.LOCK_EX)
            self._reaper = _start_reaper(journal_path)
        self._journal.write(bytes(path) + b"\0")

    def release(self) -> None:
        """Let go of the placeholders, and remove those that no other sandbox holds."""
        while self._descriptors:
            os.close(self._descriptors.pop())
        if self._journal:
            self._journal.close()
            self._journal = None
            remove_abandoned(self._data)
        if self._reaper:
            self._reaper.communicate(b"\n")
            self._reaper = None


def _start_reaper(journal: Path) -> subprocess.Popen[bytes]:
    """Start a shell that waits on a pipe from us, which closes when we die. A line dismisses it."""
    removal = [sys.executable, "-I", placeholder_removal.__file__, str(journal)]
    return subprocess.Popen(
        ["/bin/sh", "-c", 'read _ || exec "$@"', "agentshell-reaper", *removal],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )


def remove_abandoned(data: Path) -> None:
    """Remove what was made for sandboxes that have ended. That includes those which a loss of power has ended."""
    with contextlib.suppress(OSError, LockHeld), file_lock(data / LOCK):  # The next call finds what this one leaves.
        placeholder_removal.remove_unused(data)


def _create(path: Path, text: str | None) -> None:
    if text is None:
        path.mkdir()
    else:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "w") as file:
            file.write(text)
    os.utime(path, (MARK, MARK))
