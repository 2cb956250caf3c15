"""Telling apart paths that differ only in letter case, on a disk for which they are one and the same."""

import os
import unicodedata
from collections import Counter
from collections.abc import Collection

from ..git import trees


def folded(path: str) -> str:
    """Return what all spellings of a path have in common."""
    return unicodedata.normalize("NFD", path).casefold()


def is_spelt_so(root: str, path: str) -> bool:
    """Say whether the last part of a path stands in its folder's listing with exactly these letters."""
    folder, name = os.path.split(os.path.join(root, path))
    try:
        listed = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return False
    # A Mac may list an accented letter in another Unicode form than git has it.
    return unicodedata.normalize("NFC", name) in {unicodedata.normalize("NFC", each) for each in listed}


def is_same_file(root: str, one: str, other: str) -> bool:
    try:
        return os.path.samestat(os.lstat(os.path.join(root, one)), os.lstat(os.path.join(root, other)))
    except OSError:
        return False


def stand_ins(root: str, paths: Collection[str]) -> set[str]:
    """Return those of the paths that only seem to exist, because another of them does.

    Where `button.js` is renamed to `Button.js`, one file answers to both names. It counts for the name that it has.
    """
    counts = Counter(map(folded, paths))
    twins: dict[str, list[str]] = {}
    for path in paths:
        if counts[folded(path)] > 1:
            twins.setdefault(folded(path), []).append(path)
    found = set()
    for group in twins.values():
        real = max(group, key=lambda path: _parts_spelt_so(root, path))
        found |= {path for path in group if path != real and is_same_file(root, path, real)}
    return found


def _parts_spelt_so(root: str, path: str) -> int:
    return sum(is_spelt_so(root, part) for part in (*trees.parents_of(path), path))
