"""The project's files that a path rule matches now."""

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


def _files(root: str) -> Iterator[str]:
    """The shallow ones first, so that a limit is met among the dependencies. Ignored files count."""
    folders = deque([root])
    while folders:
        try:
            entries = sorted(os.scandir(folders.popleft()), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folders += [entry.path] if entry.name != ".git" else []
            else:
                yield entry.path


def coverage(verb: str, rule: Rule, cwd: str) -> Coverage:
    here, pattern, denies = os.path.realpath(cwd), rule.pattern or "**", paths.PathDenies(cwd)
    files = list(islice(_files(project_root(cwd)), MAX_LOOKED_AT + 1))
    if verb == "deny":
        covered = [path for path in files if denies.covers(Rule(rule.kind, pattern), path)]
    else:
        telltale = paths.telltale(pattern)
        covered = [path for path in files if telltale in path.casefold() and paths.allows(pattern, path, here)]
    names = [os.fsencode(os.path.relpath(path, here)).decode(errors="replace") for path in covered[:_MAX_NAMED]]
    return Coverage(names, len(covered), is_complete=len(files) <= MAX_LOOKED_AT)
