"""This module makes the files and folders that exist only for a sandbox, and removes them even if we are killed.

Only what exists can be made read-only. So to keep a program from creating a path, an empty file or folder stands there
while any sandbox needs it. Removing this placeholder would take the protection away from all sandboxes. So each holds a
shared lock on it, and only the last one removes it.

Each sandbox first notes in a journal what it is about to make. If we die, a waiting shell runs this file as a script,
which removes what the journal lists. That is why it imports nothing of ours.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

# A placeholder is known by this time of change. One that the user has written to since has another time, and stays.
_MARK = 1_000_000_000
_TEMPORARY_PREFIX = "agentshell-tmp-"


class Placeholders:
    """The placeholders and the temporary folder of one sandbox. `data` is agentshell's data folder."""

    def __init__(self, data: Path) -> None:
        self._data = data
        self._descriptors: list[int] = []  # Each holds the shared lock on one placeholder.
        self._journal: BinaryIO | None = None
        self._reaper: subprocess.Popen[bytes] | None = None

    def hold(self, path: Path, text: str | None) -> None:
        """Make or share a placeholder: a file with this text, or without one a folder. A real path is left alone."""
        with _alone(self._data):
            if os.path.lexists(path) and not _is_placeholder(path):
                return
            self._note(path)
            if not os.path.lexists(path):
                _create(path, text)
            descriptor = os.open(path, os.O_RDONLY)
            self._descriptors.append(descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)

    def make_temporary_folder(self) -> str:
        """Make a folder that goes with all that it holds. Its path is short, since a socket's path has to be."""
        path = Path(tempfile.gettempdir(), _TEMPORARY_PREFIX + os.urandom(4).hex())
        with _alone(self._data):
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
    return subprocess.Popen(
        ["/bin/sh", "-c", 'read _ || exec "$@"', "agentshell-reaper", sys.executable, "-I", __file__, journal],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )


@contextlib.contextmanager
def _alone(data: Path) -> Iterator[None]:
    """Be the only one who makes or removes any placeholder."""
    with (data / "placeholders.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def remove_abandoned(data: Path) -> None:
    """Remove what was made for sandboxes that have ended. That includes those which a loss of power has ended."""
    with contextlib.suppress(OSError), _alone(data):
        for journal_path in data.glob("sandbox/*.made"):
            with contextlib.suppress(OSError), journal_path.open("rb") as journal:
                fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)  # This fails while its sandbox is open.
                for name in journal.read().split(b"\0")[:-1]:
                    _remove_if_unused(Path(os.fsdecode(name)))
                journal_path.unlink()


def _remove_if_unused(path: Path) -> None:
    if path.name.startswith(_TEMPORARY_PREFIX):
        shutil.rmtree(path, ignore_errors=True)
        return
    if not _is_placeholder(path):
        return
    with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
        descriptor = os.open(path, os.O_RDONLY)
        cleanup.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # This fails while another sandbox holds it.
        if path.is_dir():
            path.rmdir()
        else:
            path.unlink()


def _create(path: Path, text: str | None) -> None:
    if text is None:
        path.mkdir()
    else:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "w") as file:
            file.write(text)
    os.utime(path, (_MARK, _MARK))


def _is_placeholder(path: Path) -> bool:
    try:
        return path.lstat().st_mtime == _MARK
    except OSError:
        return False


def _clean_up_after_death(journal_path: Path) -> None:
    with journal_path.open("rb") as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)  # The dying process may not have closed all its files yet.
    remove_abandoned(journal_path.parents[1])


if __name__ == "__main__":
    _clean_up_after_death(Path(sys.argv[1]))
