"""Giving a worktree its own version of one of the user's ignored build folders.

A plain copy would still point into the user's checkout, and a build in it would run there.
"""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from ..git import trees
from .ignored import Kind

CMAKE_CACHE = "CMakeCache.txt"
COPIED_AT = 1_000_000_000  # The time of a copied file, so long ago that every source is newer.
_USUAL_NAMES = ("out", "lib", "bin", "esm", "cjs")
_MAX_REWRITTEN_BYTES = 16 * 2**20


def is_cmake_folder(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, CMAKE_CACHE))


def is_meson_folder(folder: str) -> bool:
    return os.path.isdir(os.path.join(folder, "meson-private"))


def is_build_folder(folder: str, kind: Kind | None) -> bool:
    """Return whether an ignored path is a folder that a build fills."""
    if not trees.is_real_folder(folder):
        return False
    has_the_name = kind is Kind.BUILD_OUTPUT or (kind is Kind.OTHER and os.path.basename(folder) in _USUAL_NAMES)
    return has_the_name or is_cmake_folder(folder) or is_meson_folder(folder)


def bring(source: str, target: str, moves: Mapping[str, str]) -> None:
    """Make `target` from the build folder `source`. `moves` has each of the user's folders with its counterpart.

    Of CMake's folder only the settings come, from which CMake makes the rest again. Meson keeps its paths in binary
    files, so its folder starts empty.
    """
    os.makedirs(target, exist_ok=True)
    if is_cmake_folder(source):
        _copy_file(Path(source, CMAKE_CACHE), Path(target, CMAKE_CACHE), moves)
    elif not is_meson_folder(source):

        def copy(old: str, new: str) -> None:
            _copy_file(Path(old), Path(new), moves)

        shutil.copytree(source, target, symlinks=True, copy_function=copy, dirs_exist_ok=True)
        _repoint_links(target, moves)


def _repointed(content: bytes, moves: Mapping[str, str]) -> bytes:
    """Return the text with the new folders in place of the old, also behind an option such as `-I`."""
    spellings = {}
    for old, new in moves.items():
        spellings[os.fsencode(old.replace(" ", "\\ "))] = os.fsencode(new.replace(" ", "\\ "))
        spellings[os.fsencode(old)] = os.fsencode(new)
    any_old = b"|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or b"(?!)"
    return re.sub(rb"(?:%s)(?![\w.-])" % any_old, lambda match: spellings[match[0]], content)


def _copy_file(old: Path, new: Path, moves: Mapping[str, str]) -> None:
    shutil.copy(old, new)
    if new.stat().st_size <= _MAX_REWRITTEN_BYTES:
        content = new.read_bytes()
        repointed = _repointed(content, moves)
        if b"\0" not in content and repointed != content:
            new.unlink()
            new.write_bytes(repointed)
            shutil.copymode(old, new)
    os.utime(new, (COPIED_AT, COPIED_AT))


def _repoint_links(folder: str, moves: Mapping[str, str]) -> None:
    for parent, folders, files in os.walk(folder):
        for link in filter(os.path.islink, (os.path.join(parent, name) for name in folders + files)):
            destination = _repointed(os.fsencode(os.readlink(link)), moves)
            os.unlink(link)
            os.symlink(destination, link)
