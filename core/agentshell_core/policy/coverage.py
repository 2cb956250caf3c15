"""This module lists the project's files that a path rule matches now."""

import os
from collections import deque
from collections.abc import Collection, Iterator
from itertools import islice

from ..model.commands.rules import Coverage
from ..model.rules import Rule
from ..system.files import project_root
from . import globs, paths

MAX_LOOKED_AT = 100_000
_MAX_NAMED = 200


def coverage(verb: str, rule: Rule, cwd: str) -> Coverage:
    """Count the files that the rule covers, and name the first of them. `verb` is allow, ask, deny or except."""
    here = os.path.realpath(cwd)
    pattern = rule.pattern or "**"
    files = list(islice(project_files(project_root(cwd)), MAX_LOOKED_AT + 1))
    if verb in ("ask", "deny"):
        denies = paths.PathDenies(cwd)
        covered = [path for path in files if denies.covers(Rule(rule.kind, pattern), path)]
    else:
        telltale = paths.telltale(pattern)
        covered = [path for path in files if telltale in globs.folded(path) and paths.allows(pattern, path, here)]
    names = [_shown_name(path, here) for path in covered[:_MAX_NAMED]]
    return Coverage(names, len(covered), is_complete=len(files) <= MAX_LOOKED_AT)


def project_files(root: str, skipped: Collection[str] = ()) -> Iterator[str]:
    """Yield all files, ignored ones too, except those in folders with a `skipped` name.

    Shallow ones come first, so that a limit cuts off only dependencies.
    """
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
            elif entry.name != ".git" and entry.name not in skipped:
                folders.append(entry.path)


def _shown_name(path: str, here: str) -> str:
    """Return the relative path, with any bytes that are not UTF-8 replaced."""
    return os.fsencode(os.path.relpath(path, here)).decode(errors="replace")
