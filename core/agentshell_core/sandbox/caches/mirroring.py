"""This module fills a new folder with links to the files of one of the user's caches.

A tool can then read each entry, add to it and replace it, while the user's files stay as they are. The links are
symbolic, because a write through a hard link would change the user's file.
"""

import contextlib
import os
import re
import shutil

from .tools import ToolCache

# An agent waits while the entries are made. What is left out beyond this many, the tool fetches or builds again.
MAX_ENTRIES = 20_000
_MAX_ENTRIES_OF_OTHER_WHEELS = 2000
_LOCK_FILE = re.compile(r".*(\.lock|\.lck|/lock)|lock|\.package-cache.*")


def mirror(cache: ToolCache, target: str, packages: set[str]) -> None:
    """Make the folder `target` look like the user's cache. An entry that cannot be read or made is left out.

    `packages` are the Python packages that the project may need. They come before the wheels of other projects.
    """
    wheels = _mirror_all_but_wheels(cache, target)
    needed = []
    others = []
    for wheel in wheels:
        package = _package_in(os.path.join(cache.source, wheel))
        if package in packages:
            needed.append(wheel)
        elif package:
            others.append(wheel)
    _mirror_wheels(cache, target, needed, MAX_ENTRIES)
    _mirror_wheels(cache, target, others, _MAX_ENTRIES_OF_OTHER_WHEELS)


def _mirror_all_but_wheels(cache: ToolCache, target: str) -> list[str]:
    """Mirror the cache's other entries, and return the folders that are unpacked wheels."""
    wheels = []
    count = 0
    waiting = [""]
    while waiting and count < MAX_ENTRIES:
        folder = waiting.pop()
        try:
            entries = list(os.scandir(os.path.join(cache.source, folder)))
            os.makedirs(os.path.join(target, folder), exist_ok=True)
        except OSError:
            continue
        count += len(entries)
        for entry in entries:
            name = os.path.join(folder, entry.name)
            if re.fullmatch(cache.left_out, name):
                continue
            with contextlib.suppress(OSError):
                if not entry.is_dir(follow_symlinks=False) or re.fullmatch(cache.linked, name):
                    _borrow(cache, entry, name, os.path.join(target, name))
                elif re.fullmatch(cache.wheels, name):
                    wheels.append(name)
                else:
                    waiting.append(name)
    return wheels


def _mirror_wheels(cache: ToolCache, target: str, wheels: list[str], limit: int) -> None:
    """Mirror the newest of these wheels, each one whole, until about `limit` entries are made."""

    def age(wheel: str) -> float:
        with contextlib.suppress(OSError):
            return -os.stat(os.path.join(cache.source, wheel)).st_mtime
        return 0

    for wheel in sorted(wheels, key=age):
        if limit <= 0:
            return
        destination = os.path.join(target, wheel)
        try:
            shutil.copytree(os.path.join(cache.source, wheel), destination, copy_function=os.symlink)
        except OSError:
            shutil.rmtree(destination, ignore_errors=True)  # uv would install a part of it as if that were all.
        limit -= sum(len(files) for _, _, files in os.walk(destination))


def _package_in(wheel: str) -> str | None:
    """Return the name of the package that an unpacked wheel holds, or None if the folder is no wheel."""
    with contextlib.suppress(OSError):
        for name in os.listdir(wheel):
            if name.endswith(".dist-info"):
                return package_name(name.partition("-")[0])
    return None


def package_name(word: str) -> str:
    """Return the one spelling of a Python package's name by which it is compared."""
    return re.sub(r"[-_.]+", "-", word).lower()


def _borrow(cache: ToolCache, entry: os.DirEntry[str], name: str, destination: str) -> None:
    if not entry.is_file(follow_symlinks=False):
        os.symlink(os.path.realpath(entry.path), destination)
    elif _LOCK_FILE.fullmatch(name):
        return  # The tool makes its own.
    elif re.fullmatch(cache.copied, name):
        shutil.copyfile(entry.path, destination)
    else:
        os.symlink(entry.path, destination)
