"""Making a shell command that names the user's checkout name a worktree instead."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from ...model import caller
from ..git import trees


def repointed(command: str, moves: Mapping[str, str], left_out: Sequence[str]) -> str:
    """Return the command with each path into the user's checkout replaced by its counterpart in `moves`.

    A path to one of the ignored files in `left_out`, which the worktree lacks, stays as it is.
    """
    spellings = {}
    for old, new in moves.items():
        for spelling in _spellings_of(old):
            spellings[spelling] = new
    any_old = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
    whole_path = re.compile(rf"""(?<![\w./$~-])({any_old})(?=(["']?/[^\s"';&|)]*)|[\s"':;,&|)]|$)""")

    def counterpart(match: re.Match[str]) -> str:
        inside = os.path.normpath((match[2] or "/").lstrip("\"'/"))
        if trees.is_under(inside, left_out):
            return match[0]
        return _quoted_like(spellings[match[1]], command[: match.start()])

    return whole_path.sub(counterpart, command)


def _spellings_of(folder: str) -> list[str]:
    spellings = [folder]
    home = caller.expand_user("~")
    if folder.startswith(f"{home}/"):
        spellings += [prefix + folder.removeprefix(home) for prefix in ("~", "$HOME", "${HOME}")]
    return spellings + [each.replace(" ", "\\ ") for each in spellings]


def _quoted_like(path: str, text_before: str) -> str:
    """Return a path as it must be written after this part of a command, which may have opened a quote."""
    unclosed = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "", text_before)
    opening = re.search(r"""["']""", unclosed)
    if opening is None:
        return shlex.quote(path)
    if opening[0] == "'":
        return path.replace("'", "'\\''")
    return re.sub(r"""([$`"\\])""", r"\\\1", path)
