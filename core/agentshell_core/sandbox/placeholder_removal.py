"""This module removes the placeholders and temporary folders of sandboxes that have ended.

If a sandbox's owner dies, a waiting shell runs this file as a script. That is why it imports nothing of ours.
"""

import contextlib
import fcntl
import os
import shutil
import sys
from pathlib import Path

# A placeholder is known by this time of change. One that the user has written to since has another time, and stays.
MARK = 1_000_000_000
TEMPORARY_PREFIX = "agentshell-tmp-"
LOCK = "placeholders.lock"  # It is in the data folder. Only its holder makes or removes any placeholder.


def is_placeholder(path: Path) -> bool:
    try:
        return path.lstat().st_mtime == MARK
    except OSError:
        return False


def remove_unused(data: Path) -> None:
    """Remove what the journals of ended sandboxes list, unless another sandbox holds it. The caller holds `LOCK`."""
    for journal_path in data.glob("sandbox/*.made"):
        with contextlib.suppress(OSError), journal_path.open("rb") as journal:
            fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)  # This fails while its sandbox is open.
            for name in journal.read().split(b"\0")[:-1]:
                _remove_if_unused(Path(os.fsdecode(name)))
            journal_path.unlink()


def _remove_if_unused(path: Path) -> None:
    if path.name.startswith(TEMPORARY_PREFIX):
        shutil.rmtree(path, ignore_errors=True)
        return
    if not is_placeholder(path):
        return
    with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
        descriptor = os.open(path, os.O_RDONLY)
        cleanup.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # This fails while another sandbox holds it.
        if path.is_dir():
            path.rmdir()
        else:
            path.unlink()


def _clean_up_after_death(journal_path: Path) -> None:
    """Remove what a dead process has left. Nobody waits for this, so it waits for its locks as long as it takes."""
    with journal_path.open("rb") as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)  # The dying process may not have closed all its files yet.
    data = journal_path.parents[1]
    with (data / LOCK).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        remove_unused(data)


if __name__ == "__main__":
    _clean_up_after_death(Path(sys.argv[1]))
