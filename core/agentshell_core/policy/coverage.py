"""This module lists the project's files that a path rule matches now."""

import os
from collections import deque
from collections.abc import Iterator
from itertools import islice

from ..model.commands.rules import Coverage
from ..model.rules import Rule
from ..system.files import project_root
from . import paths

MAX_LOOKED_AT = 100_000
_MAX_NAMED = 200


def coverage(verb: str, rule: Rule, cwd: str) -> Coverage:
    """Count the files that the rule covers, and name the first of them. `verb` is allow, deny or except."""
    here = os.path.realpath(cwd)
    pattern = rule.pattern or "**"
    files = list(islice(_files(project_root(cwd)), MAX_LOOKED_AT + 1))
    if verb == "deny":
        denies = paths.PathDenies(cwd)
        covered = [path for path in files if denies.covers(Rule(rule.kind, pattern), path)]
    else:
        telltale = paths.telltale(pattern)
        covered = [path for path in files if telltale in path.casefold() and paths.allows(pattern, path, here)]
    names = [_shown_name(path, here) for path in covered[:_MAX_NAMED]]
    return Coverage(names, len(covered), is_complete=len(files) <= MAX_LOOKED_AT)


def _files(root: str) -> Iterator[str]:
    """Yield all files, ignored ones too. Shallow ones come first, so that a limit cuts off only dependencies."""
    folders = deque([root])
    while folders:
        folder = folders.popleft()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield entry.path
            elif entry.name != ".git":
                folders.append(entry.path)


def _shown_name(path: str, here: str) -> str:
    """Return the relative path, with any bytes that are not UTF-8 replaced."""
    return os.fsencode(os.path.relpath(path, here)).decode(errors="replace")
