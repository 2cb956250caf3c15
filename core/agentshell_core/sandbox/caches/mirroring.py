"""This module fills a new folder with links to the files of one of the user's caches.

A tool can then read each entry, add to it and replace it, while the user's files stay as they are. The links are
symbolic, because a write through a hard link would change the user's file.
"""

import contextlib
import os
import re
import shutil

from .tools import ToolCache

# Each entry costs some tens of microseconds. What is left out beyond this many, the tool fetches or builds again.
MAX_ENTRIES = 50_000
_LOCK_FILE = re.compile(r".*(\.lock|\.lck|/lock)|lock|\.package-cache.*")


def mirror(cache: ToolCache, target: str) -> None:
    """Make the folder `target` look like the user's cache. An entry that cannot be read or made is left out."""
    entries_left = MAX_ENTRIES
    waiting = [""]
    while waiting and entries_left > 0:
        folder = waiting.pop()
        try:
            entries = list(os.scandir(os.path.join(cache.source, folder)))
            os.makedirs(os.path.join(target, folder), exist_ok=True)
        except OSError:
            continue
        entries_left -= len(entries)
        for entry in entries:
            name = os.path.join(folder, entry.name)
            if re.fullmatch(cache.left_out, name):
                continue
            with contextlib.suppress(OSError):
                if entry.is_dir(follow_symlinks=False) and not re.fullmatch(cache.linked, name):
                    waiting.append(name)
                else:
                    _borrow(cache, entry, name, os.path.join(target, name))


def _borrow(cache: ToolCache, entry: os.DirEntry[str], name: str, destination: str) -> None:
    if not entry.is_file(follow_symlinks=False):
        os.symlink(os.path.realpath(entry.path), destination)
    elif _LOCK_FILE.fullmatch(name):
        return  # The tool makes its own.
    elif re.fullmatch(cache.copied, name):
        shutil.copyfile(entry.path, destination)
    else:
        os.symlink(entry.path, destination)
