"""Telling whether a file has changed by its status alone, without reading it."""

import os

ALWAYS_READ = "?"  # The stamp of a file whose times cannot show whether it has changed.


def stamp(status: os.stat_result) -> str:
    """Return a text that changes whenever the file does."""
    return f"{status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
