"""A stamp tells whether a file has changed, without reading it."""

import contextlib
import math
import os
import stat
from collections.abc import Collection, Iterable
from pathlib import Path

Stamps = dict[str, tuple[int, int, int]]  # For each file, its size, its mode and when it was last written.


def stamps_under(paths: Iterable[str | Path], depth: float = math.inf, skipped: Collection[str] = ()) -> Stamps:
    """Return the stamps of these files, and of those in these folders down to `depth` levels. It follows symlinks.

    Entries whose name is in `skipped` are left out, and so is whatever cannot be read.
    """
    stamps: Stamps = {}
    seen_folders = set()
    waiting = [(os.fspath(path), depth) for path in paths]
    while waiting:
        path, levels_left = waiting.pop()
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(path)
            identity = (status.st_dev, status.st_ino)
            if not stat.S_ISDIR(status.st_mode):
                stamps[path] = (status.st_size, status.st_mode, status.st_mtime_ns)
            elif levels_left > 0 and identity not in seen_folders:
                seen_folders.add(identity)
                names = [name for name in sorted(os.listdir(path)) if name not in skipped]
                waiting += [(os.path.join(path, name), levels_left - 1) for name in names]
    return stamps
