"""This module recognises a full disk, for which SQLite and other programs often report some other error."""

import errno
import shutil
from pathlib import Path

FULL_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT)
_FEWEST_USABLE_BYTES = 256 * 1024  # A write that fails can leave a few blocks free.


def is_full(path: Path) -> bool:
    """Say whether the disk that holds this path, or would hold it, has next to no room."""
    for place in (path, *path.parents):
        try:
            return shutil.disk_usage(place).free < _FEWEST_USABLE_BYTES
        except OSError:
            continue
    return False
