"""This module lists the files that a search of a folder opens, and says whether it would print from one."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase

from ...model.calls import Search
from ...system.files import project_root
from ..deny_patterns import alternatives
from . import git_files, patterns

_MAX_PEEKED_BYTES = 1_000_000
_IGNORE_FILES_OF_RIPGREP = (".ignore", ".rgignore")


def files_opened(search: Search, top: str, own_root: str) -> Iterator[str]:
    """Yield each file below `top` that the search may open. `own_root` is the checkout in which the agent works."""
    if not os.path.isdir(top):
        return
    wanted_names = _wanted_names(search)
    # A file that ripgrep's `--glob` names is searched, even if it is hidden or ignored.
    skips_hidden = search.skips_hidden and not search.only
    skips_ignored = search.skips_ignored and not search.only

    files = _files_below(top, search)
    if (skips_hidden or skips_ignored) and _has_reincluded_files(top):
        skips_hidden = False
    elif skips_ignored and project_root(top) == own_root and not git_files.is_ignored(top):
        files = _files_not_ignored(top, search)

    for path in files:
        name = os.path.basename(path)
        if skips_hidden and "/." in path[len(top) :]:
            continue
        if not search.only and _is_excluded(name, search):
            continue
        if any(fnmatchcase(name.casefold(), wanted) for wanted in wanted_names):
            yield path


def would_print_from(search: Search, path: str) -> bool:
    """Say whether the search may print some of this file's content."""
    if search.prints_only_names:
        return False
    if search.patterns is None or not os.path.isfile(path):
        return True
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_PEEKED_BYTES + 1)
    except OSError:
        return False  # The search cannot read it either.
    if len(content) > _MAX_PEEKED_BYTES:
        return True
    text = content.replace(b"\0", b"").decode(errors="replace")  # ripgrep reads UTF-16 too.
    return any(patterns.may_match(pattern, text) for pattern in search.patterns)


def _wanted_names(search: Search) -> list[str]:
    """Turn the search's globs into patterns for a file's name alone, which match at least as much."""
    names = []
    for glob in search.only:
        for each in alternatives(glob) or ["*"]:
            name = each.rpartition("/")[2].casefold()
            if not name or not set(name).isdisjoint("[\\{"):
                name = "*"
            names.append(name)
    return names or ["*"]


def _is_excluded(name: str, search: Search) -> bool:
    return any("[" not in glob and fnmatchcase(name, glob) for glob in search.excluded)


def _has_reincluded_files(top: str) -> bool:
    """Say whether one of ripgrep's own ignore files brings files back with `!`."""
    for folder in {top, project_root(top)}:
        for name in _IGNORE_FILES_OF_RIPGREP:
            ignore_file = os.path.join(folder, name)
            if os.path.isfile(ignore_file) and would_print_from(Search(patterns=("!",)), ignore_file):
                return True
    return False


def _files_not_ignored(top: str, search: Search) -> Iterator[str]:
    for path in git_files.files_not_ignored(top) or [top]:
        if os.path.islink(path):
            if search.follows_links:
                yield path
        elif os.path.isdir(path):
            yield from _files_below(path, search)
        else:
            yield path


def _files_below(top: str, search: Search) -> Iterator[str]:
    folders = [top]
    followed = {top}
    while folders:
        try:
            entries = list(os.scandir(folders.pop()))
        except OSError:
            continue
        for entry in entries:
            if entry.is_symlink() and not search.follows_links:
                continue
            if not os.path.isdir(entry.path):
                yield entry.path
            elif entry.name == ".git" or entry.name in search.excluded_folders:
                continue
            elif not entry.is_symlink():
                folders.append(entry.path)
            elif os.path.realpath(entry.path) not in followed:
                followed.add(os.path.realpath(entry.path))
                folders.append(entry.path)
