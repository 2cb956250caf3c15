"""This module finds the process that holds a file's lock, so that an error can name it."""

import contextlib
import os
from pathlib import Path

import psutil

SUSPENDED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


def find(path: Path, *, only_suspended: bool = False) -> int | None:
    """Return the id of another process that has this file open. That of a folder cannot be found."""
    real_path = os.path.realpath(path)
    for process in psutil.process_iter():
        if process.pid == os.getpid():
            continue
        with contextlib.suppress(psutil.Error):  # It has ended, or is another user's.
            if only_suspended and process.status() not in SUSPENDED:
                continue
            if any(file.path == real_path for file in process.open_files()):
                return process.pid
    return None
