"""Whether a `read` or `edit` pattern covers a path."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple

from ..model import caller
from ..model.rules import Rule
from ..system.files import project_root
from . import globs
from .readings import readings

Parts = tuple[str, ...]
_BRACKETS_AND_WILDCARDS = re.compile(r"\[.*\]|[*?\\\[]")


def _as_gitignore(pattern: str, name: str) -> bool:
    """With `[a-z]` and its like. git compares bytes, so that `??` matches `é`."""
    from wcmatch import fnmatch

    flags = fnmatch.DOTMATCH | fnmatch.CASE | fnmatch.FORCEUNIX
    return fnmatch.fnmatch(name, pattern, flags=flags) or fnmatch.fnmatch(
        os.fsencode(name), os.fsencode(pattern), flags=flags
    )


def _widely(pattern: str, name: str) -> bool:
    if globs.matches(pattern.casefold(), name.casefold()):
        return True
    if "[" in pattern or ("?" in pattern and not name.isascii()):
        return _as_gitignore(pattern, name) or _as_gitignore(pattern.casefold(), name.casefold())
    return False


def _leads(pattern: Parts, parts: Parts, fits: Callable[[str, str], bool]) -> bool:
    """The pattern names this path or a folder above it."""
    reached = {0}
    for piece in pattern:
        if piece == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fits(piece, parts[at])}
        if not reached:
            return False
    return True


def is_floating(pattern: str) -> bool:
    """As in .gitignore, a bare name matches at any depth."""
    return pattern.startswith("**/") or ("/" not in pattern.rstrip("/") and pattern not in ("~", ".", ".."))


def _anchored(pattern: str, folder: str) -> Parts:
    joined = os.path.join(globs.escape(folder), caller.expand_user(pattern))
    return PurePath(os.path.normpath(re.sub("^/+", "/", joined))).parts


def _resolved(parts: Parts) -> Parts:
    return PurePath(os.path.realpath(os.path.join(*parts))).parts


def allows(pattern: str, path: str, root: str) -> bool:
    """Only in the agent's own directory, unless the pattern leads elsewhere. `path` has its links resolved."""
    if is_floating(pattern):
        inside = PurePath(path).is_relative_to(root)
        return inside and _leads(
            ("**", *PurePath(pattern).parts), PurePath(path).relative_to(root).parts, globs.matches
        )
    anchored = _anchored(pattern, root)
    patterns = [anchored, _resolved(anchored)] if pattern.startswith(("/", "~")) else [anchored]
    return any(_leads(each, PurePath(path).parts, globs.matches) for each in patterns)


def _first_line(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).partition("\n")[0].strip()
    except OSError:
        return ""


def checkouts(root: str) -> list[str]:
    """The repository's main checkout and all its worktrees, from git's own files. `root` is the first."""
    git_folder = Path(root, _first_line(Path(root, ".git")).removeprefix("gitdir: ") or ".git")
    shared = Path(os.path.realpath(git_folder / _first_line(git_folder / "commondir")))
    links = [Path(each) for each in glob.glob(os.path.join(glob.escape(str(shared)), "worktrees/*/gitdir"))]
    found = [(link.parent / line).parent for link in links if (line := _first_line(link))]
    found += [shared.parent] if shared.name == ".git" else []
    return list(dict.fromkeys([root, *map(os.path.realpath, found)]))


class Target(NamedTuple):
    """One reading of a deny. A floating one starts with `**`, and any other at the root of the file system."""

    parts: Parts
    telltale: str  # Any path that it covers holds this, which spares matching most.


def telltale(pattern: str) -> str:
    """Its last literal text, in lower case."""
    names = [part for part in pattern.split("/") if part not in (".", "..", "~")]
    literals = [text for name in names for text in _BRACKETS_AND_WILDCARDS.split(name) if text]
    return literals[-1].casefold() if literals else ""


class PathDenies:
    """A deny errs wide. It takes every reading, ignores letter case, and covers every checkout of the repository."""

    def __init__(self, cwd: str) -> None:
        self._cwd = os.path.realpath(cwd)
        self._targets: dict[Rule, list[Target]] = {}

    @cached_property
    def checkouts(self) -> list[str]:
        return checkouts(project_root(self._cwd))

    def targets(self, rule: Rule) -> list[Target]:
        if rule not in self._targets:
            found = (parts for pattern in readings(rule) for parts in self._places(pattern))
            self._targets[rule] = [Target(parts, telltale("/".join(parts))) for parts in dict.fromkeys(found)]
        return self._targets[rule]

    def _places(self, pattern: str) -> Iterator[Parts]:
        if is_floating(pattern):
            yield ("**", *PurePath(pattern).parts)
            return
        own = self.checkouts[0]
        anchored = [_anchored(pattern, self._cwd)]
        if not pattern.startswith(("~", "./", "../")) and pattern.strip("/") not in ("", ".", ".."):
            anchored += [_anchored(f"./{pattern}", folder) for folder in (self._cwd, own)]  # As .gitignore means it.
        for parts in (*anchored, *map(_resolved, anchored)):
            yield parts
            yield from ((*PurePath(globs.escape(own)).parts, *inner) for inner in self._within_a_checkout(parts))

    def _within_a_checkout(self, parts: Parts) -> Iterator[Parts]:
        """A deny of a whole checkout means that one alone, as in "keep out of my own files"."""
        for checkout in (PurePath(each).parts for each in self.checkouts):
            head, inner = parts[: len(checkout)], parts[len(checkout) :]
            if set(inner) - {"*", "**"} and all(map(_widely, head, checkout)):
                yield inner

    def covers(self, rule: Rule, path: str) -> bool:
        places = [path, self._in_own_checkout(path)]
        return any(self._hits(target, each) for target in self.targets(rule) for each in dict.fromkeys(places))

    def _in_own_checkout(self, path: str) -> str:
        holders = [each for each in self.checkouts if path == each or path.startswith(f"{each}/")]
        return self.checkouts[0] + path.removeprefix(max(holders, key=len)) if holders else path

    def _hits(self, target: Target, path: str) -> bool:
        if target.telltale not in path.casefold():
            return False
        if target.parts[0] == "**" and PurePath(path).is_relative_to(self._cwd):
            path = os.path.relpath(path, self._cwd)  # The folders above the workspace do not count.
        return _leads(target.parts, PurePath(path).parts, _widely)
