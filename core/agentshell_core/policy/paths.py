"""This module says whether a `read` or `edit` pattern covers a path.

A pattern is either floating or anchored. A floating one, such as `.env`, matches at any depth. An anchored one, such
as `src/*.py`, starts at one folder. Either covers all that lies below a folder that it matches.
"""

import glob
import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote

from ..model import caller
from ..model.rules import Rule
from ..system.files import project_root
from . import globs
from .deny_patterns import meant_patterns

Parts = tuple[str, ...]
"""A path or a pattern, split at its slashes."""

_BRACKETS_AND_WILDCARDS = re.compile(r"\[.*\]|[*?\\\[]")


def is_floating(pattern: str) -> bool:
    """Say whether the pattern matches at any depth, as a bare name does in .gitignore."""
    if pattern.startswith("**/"):
        return True
    return "/" not in pattern.rstrip("/") and pattern not in ("~", ".", "..")


def allows(pattern: str, path: str, root: str) -> bool:
    """Say whether an allow covers a path, whose symlinks are already resolved.

    It covers only paths in `root`, the agent's own directory, unless the pattern leads elsewhere.
    """
    file = PurePath(path)
    if is_floating(pattern):
        if not file.is_relative_to(root):
            return False
        return _covers(_floating(pattern), file.relative_to(root).parts, globs.matches)

    anchored = _anchored(pattern, root)
    patterns = [anchored]
    if pattern.startswith(("/", "~")):
        patterns.append(_resolved(anchored))
    return any(_covers(each, file.parts, globs.matches) for each in patterns)


def as_clis_read_it(path: str, folder: str) -> list[str]:
    """List the paths that a CLI's tool may open when it is given this one, starting with the path as it is written.

    The CLIs tidy a path in ways that change between their versions, so the rules must hold for every reading.
    """
    found = [path]
    found += [each.strip() for each in found]
    found += [re.sub(r"\\(.)", r"\1", each) for each in found]
    found += [unquote(each.removeprefix("file://")) for each in found if each.startswith("file://")]
    top_name = path.partition("/")[0]
    if top_name.startswith("@") and not os.path.lexists(os.path.join(folder, top_name)):
        found += [each.removeprefix("@") for each in found]  # It may be a mention of a file.
    return [each for each in dict.fromkeys(found) if each] or [path]


def telltale(pattern: str) -> str:
    """Return the pattern's last literal text, folded. Every path that the pattern covers holds that text."""
    last_literal = ""
    for name in pattern.split("/"):
        if name in (".", "..", "~"):
            continue
        for literal in _BRACKETS_AND_WILDCARDS.split(name):
            last_literal = literal or last_literal
    return globs.folded(last_literal)


def checkouts(root: str) -> list[str]:
    """List the repository's main checkout and all its worktrees, from git's own files. `root` is the first."""
    # In a worktree, .git is a file that names the worktree's git folder. That in turn names the shared one.
    named_folder = _first_line(Path(root, ".git")).removeprefix("gitdir: ")
    git_folder = Path(root, named_folder or ".git")
    shared_folder = Path(os.path.realpath(git_folder / _first_line(git_folder / "commondir")))

    found = []
    links = glob.glob(os.path.join(glob.escape(str(shared_folder)), "worktrees/*/gitdir"))
    for link in map(Path, links):
        worktree_git_file = _first_line(link)
        if worktree_git_file:
            found.append((link.parent / worktree_git_file).parent)
    if shared_folder.name == ".git":
        found.append(shared_folder.parent)
    return list(dict.fromkeys([root, *map(os.path.realpath, found)]))


class DenyTarget(NamedTuple):
    """A target is one reading of a deny. A floating one starts with `**`, and any other at the file system's root."""

    parts: Parts
    telltale: str  # A path that lacks this text cannot match, which spares matching most paths.

    @property
    def is_floating(self) -> bool:
        return self.parts[0] == "**"


class PathDenies:
    """This class matches path denies for one working directory.

    A deny errs wide. It takes every reading, ignores letter case, and covers every checkout of the repository.
    """

    def __init__(self, cwd: str) -> None:
        self._cwd = os.path.realpath(cwd)
        self._targets: dict[Rule, list[DenyTarget]] = {}

    @cached_property
    def checkouts(self) -> list[str]:
        """List the repository's checkouts, starting with the one that holds the working directory."""
        return checkouts(project_root(self._cwd))

    def covers(self, rule: Rule, path: str) -> bool:
        """Say whether the deny covers this path, or the same file in our own checkout."""
        spellings = dict.fromkeys([path, self._in_own_checkout(path)])
        return any(self._hits(target, spelling) for target in self.targets(rule) for spelling in spellings)

    def targets(self, rule: Rule) -> list[DenyTarget]:
        """List all that a deny may mean."""
        if rule not in self._targets:
            found: list[Parts] = []
            for pattern in meant_patterns(rule):
                found += self._meanings(pattern)
            self._targets[rule] = [DenyTarget(parts, telltale("/".join(parts))) for parts in dict.fromkeys(found)]
        return self._targets[rule]

    def _meanings(self, pattern: str) -> Iterator[Parts]:
        if is_floating(pattern):
            yield _floating(pattern)
            return
        own_checkout = self.checkouts[0]
        anchored = [_anchored(pattern, self._cwd)]
        names_its_start = pattern.startswith(("~", "./", "../")) or pattern.strip("/") in ("", ".", "..")
        if not names_its_start:
            # In .gitignore, both `/a/b` and `a/b` start at the folder of that file.
            anchored.append(_anchored(f"./{pattern}", self._cwd))
            anchored.append(_anchored(f"./{pattern}", own_checkout))

        own_parts = PurePath(globs.escape(own_checkout)).parts
        for parts in (*anchored, *map(_resolved, anchored)):
            yield parts
            for inner_parts in self._within_checkouts(parts):
                yield own_parts + inner_parts

    def _within_checkouts(self, parts: Parts) -> Iterator[Parts]:
        """Yield the rest of a pattern, for each checkout into which it leads.

        A deny of a whole checkout means that one alone, as in "keep out of my own files". It yields nothing.
        """
        for checkout in self.checkouts:
            checkout_parts = PurePath(checkout).parts
            head = parts[: len(checkout_parts)]
            rest = parts[len(checkout_parts) :]
            is_whole_checkout = all(part in ("*", "**") for part in rest)
            if not is_whole_checkout and all(map(_matches_widely, head, checkout_parts)):
                yield rest

    def _in_own_checkout(self, path: str) -> str:
        """Translate a path in any checkout to the same path in our own."""
        holders = [checkout for checkout in self.checkouts if path == checkout or path.startswith(f"{checkout}/")]
        if not holders:
            return path
        innermost = max(holders, key=len)
        return self.checkouts[0] + path.removeprefix(innermost)

    def _hits(self, target: DenyTarget, path: str) -> bool:
        if target.telltale not in globs.folded(path):
            return False
        if target.is_floating and PurePath(path).is_relative_to(self._cwd):
            path = os.path.relpath(path, self._cwd)  # The folders above the workspace do not count.
        return _covers(target.parts, PurePath(path).parts, _matches_widely)


def _covers(pattern: Parts, path: Parts, name_matches: Callable[[str, str], bool]) -> bool:
    """Say whether the pattern names this path or a folder above it."""
    reached = {0}  # Each number is a count of the path's parts that the pattern so far can match.
    for piece in pattern:
        if piece == "**":
            reached = set(range(min(reached), len(path) + 1))
        else:
            reached = {count + 1 for count in reached if count < len(path) and name_matches(piece, path[count])}
        if not reached:
            return False
    return True


def _matches_widely(pattern: str, name: str) -> bool:
    """Match one name in any letter case and either Unicode form, and also as .gitignore would."""
    if globs.matches(globs.folded(pattern), globs.folded(name)):
        return True
    if not name.isascii() and globs.matches(globs.composed(pattern), globs.composed(name)):
        return True
    git_may_differ = "[" in pattern or ("?" in pattern and not name.isascii())
    if not git_may_differ:
        return False
    return _matches_as_in_git(pattern, name) or _matches_as_in_git(globs.composed(pattern), globs.composed(name))


def _matches_as_in_git(pattern: str, name: str) -> bool:
    """Match one name with classes such as `[a-z]`."""
    from wcmatch import fnmatch  # Few rules need it, and importing it would slow the start of every run.

    flags = fnmatch.DOTMATCH | fnmatch.CASE | fnmatch.FORCEUNIX
    if fnmatch.fnmatch(name, pattern, flags=flags):
        return True
    # git compares bytes, so that `??` matches `é`.
    return fnmatch.fnmatch(os.fsencode(name), os.fsencode(pattern), flags=flags)


def _floating(pattern: str) -> Parts:
    return ("**", *PurePath(pattern).parts)


def _anchored(pattern: str, folder: str) -> Parts:
    """Make a pattern absolute. A relative one starts at `folder`."""
    joined = os.path.join(globs.escape(folder), caller.expand_user(pattern))
    with_one_slash = re.sub("^/+", "/", joined)  # normpath would keep two leading slashes.
    return PurePath(os.path.normpath(with_one_slash)).parts


def _resolved(parts: Parts) -> Parts:
    return PurePath(os.path.realpath(os.path.join(*parts))).parts


def _first_line(path: Path) -> str:
    """Return the file's first line, or nothing if the file cannot be read."""
    try:
        text = os.fsdecode(path.read_bytes())
    except OSError:
        return ""
    return text.partition("\n")[0].strip()
