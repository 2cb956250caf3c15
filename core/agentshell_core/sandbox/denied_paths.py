"""This module finds the existing files and folders that a policy's `read` and `edit` denies cover.

The sandbox needs them, because it can hide or protect only paths, and not patterns.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..model.calls import Call
from ..model.rules import Policy, Rule
from ..policy.globs import folded
from ..policy.judge import PolicyJudge
from ..policy.paths import Parts, PathDenies

MAX_LOOKED_AT = 1_000_000
MAX_FOUND = 500  # Each path becomes a mount, and bubblewrap slows down with the square of their number.
_WILDCARD = re.compile(r"[*?\[\\]")


class DeniedPaths(NamedTuple):
    """The denied paths, with their symlinks resolved. A folder stands for all that it holds."""

    unreadable: tuple[str, ...] = ()
    unwritable: tuple[str, ...] = ()
    shortfall: str | None = None  # This says why the denies may cover further paths, if they may.


def find(policy: Policy, cwd: str, add_dirs: Iterable[str], skipped: str) -> DeniedPaths:
    """Search the disk for what the denies cover.

    A bare name is looked for in the workspace and in the repository's other checkouts, except those in `skipped`.
    """
    rules = _path_rules(policy)
    if not rules:
        return DeniedPaths()

    denies = PathDenies(cwd)
    own_checkout, *other_checkouts = denies.checkouts
    places = [own_checkout, *map(os.path.realpath, add_dirs)]
    places += [checkout for checkout in other_checkouts if not checkout.startswith(f"{skipped}/")]

    search = _DiskSearch(policy, cwd, denies, rules, skipped)
    for start, depth in _starting_points(places, rules, denies).items():
        search.look_at(start, depth)
    unreadable = sorted(search.found["read"])[:MAX_FOUND]
    unwritable = sorted(search.found["edit"])[: MAX_FOUND - len(unreadable)]
    shortfall = None
    if len(search.found["read"]) + len(search.found["edit"]) > MAX_FOUND:
        shortfall = f"the denies cover more than the {MAX_FOUND} files that the sandbox can protect: deny their folders"
    elif search.looked_at > MAX_LOOKED_AT:
        shortfall = f"the sandbox has looked for the denied files among the first {MAX_LOOKED_AT:,} only"
    return DeniedPaths(tuple(unreadable), tuple(unwritable), shortfall)


def _path_rules(policy: Policy) -> list[Rule]:
    """Pick the denies for which paths have to be found."""
    is_all_read_only = policy.bans("edit")  # Then nothing is writable to begin with.
    rules = []
    for rule in policy.denies:
        hides_files = rule.kind == "read" and rule.pattern
        protects_files = rule.kind == "edit" and not is_all_read_only
        if hides_files or protects_files:
            rules.append(rule)
    return rules


def _starting_points(places: list[str], rules: list[Rule], denies: PathDenies) -> dict[str, float]:
    """Map each path at which to search to how deep to go: the places, and wherever else a pattern leads."""
    depths = dict.fromkeys(places, math.inf)
    for rule in rules:
        if not rule.pattern:
            continue
        for target in denies.targets(rule):
            if target.is_floating:
                continue
            start, depth = _start_of(target.parts)
            is_searched_anyway = any(f"{start}/".startswith(f"{place}/") for place in places)
            if not is_searched_anyway:
                depths[start] = max(depth, depths.get(start, 0))
    return depths


def _start_of(parts: Parts) -> tuple[str, float]:
    """Return the part of an absolute pattern before its first wildcard, and how far below that a match can be."""
    literal_parts = []
    for part in parts:
        if _WILDCARD.search(part):
            break
        literal_parts.append(part)
    start = os.path.join(*literal_parts)
    if "**" in parts:
        return start, math.inf
    return start, len(parts) - len(literal_parts)


class _Denied(NamedTuple):
    kind: str
    path: str


class _DiskSearch:
    """This class walks folders and collects the denied paths in `found`, by the kind of the deny."""

    def __init__(self, policy: Policy, cwd: str, denies: PathDenies, rules: list[Rule], skipped: str) -> None:
        self.found: dict[str, set[str]] = {"read": set(), "edit": set()}
        self._denies = denies
        self._rules = rules
        self._skipped = skipped
        self._judge = PolicyJudge(policy.denies_alone(), cwd)
        self._kinds_with_exceptions = {rule.kind for rule in policy.exceptions + policy.default.exceptions}
        self.looked_at = 0

        telltales: set[str] = set()
        for rule in rules:
            if rule.pattern:
                telltales.update(target.telltale for target in denies.targets(rule))
            else:
                telltales.add("")  # The rule covers every path.
        self._may_match = re.compile("|".join(map(re.escape, telltales))).search

    def look_at(self, start: str, depth: float) -> None:
        """Add what is denied at `start`, and down to `depth` levels below it."""
        if os.path.exists(start):
            found, _ = self._denied_under(start, os.path.isdir(start), depth, self._rules)
            for kind, path in found:
                self.found[kind].add(os.path.realpath(path))

    def _denied_under(self, path: str, is_folder: bool, depth: float, rules: list[Rule]) -> tuple[list[_Denied], bool]:
        """Return what is denied at or below a path, and whether an exception spares anything there."""
        covering_kinds = {rule.kind for rule in rules if not rule.pattern or self._denies.covers(rule, path)}
        has_exception = False
        settled_kinds = []
        unsettled_kinds = []  # These deny the folder, but an exception may yet spare something in it.
        for kind in covering_kinds:
            if kind not in self._kinds_with_exceptions:
                settled_kinds.append(kind)
            elif not self._is_denied(kind, path):
                has_exception = True
            elif is_folder:
                unsettled_kinds.append(kind)
            else:
                settled_kinds.append(kind)

        found = [_Denied(kind, path) for kind in settled_kinds]
        open_rules = [rule for rule in rules if rule.kind not in settled_kinds]
        is_hidden = "read" in settled_kinds
        if is_hidden or not is_folder or depth <= 0 or not open_rules:
            return found, has_exception

        inside: list[_Denied] = []
        for entry, entry_is_folder in self._candidates(path, depth):
            levels_down = entry[len(path) :].count("/")
            below, has_exception_below = self._denied_under(entry, entry_is_folder, depth - levels_down, open_rules)
            inside += below
            has_exception |= has_exception_below
        if has_exception:
            return found + inside, True

        # Nothing is spared, so the folder can stand for all that it holds.
        found += [_Denied(kind, path) for kind in unsettled_kinds]
        found += [each for each in inside if each.kind not in unsettled_kinds]
        return found, False

    def _is_denied(self, kind: str, path: str) -> bool:
        """Ask the judge, which also weighs the exceptions."""
        call = Call("read" if kind == "read" else "edit", paths=(path,))
        return self._judge(call).verdict == "deny"

    def _candidates(self, folder: str, depth: float) -> Iterator[tuple[str, bool]]:
        """Yield the topmost paths that hold a pattern's literal text, each with whether it is a folder.

        Looking for that text is far cheaper than matching the pattern.
        """
        if self.looked_at > MAX_LOOKED_AT:
            return
        try:
            entries = list(os.scandir(folder))
        except OSError:
            return
        self.looked_at += len(entries)

        # One search through all the names rules out most folders.
        all_names = "/".join([entry.name for entry in entries])
        any_may_match = self._may_match(folded(f"{folder}/{all_names}"))
        for entry in entries:
            if any_may_match and self._may_match(folded(entry.path)):
                if entry.name != ".git" and os.path.exists(entry.path):
                    yield entry.path, entry.is_dir(follow_symlinks=False)
            elif depth > 1 and entry.is_dir(follow_symlinks=False):
                is_left_out = entry.name == ".git" or entry.path == self._skipped
                if not is_left_out:
                    yield from self._candidates(entry.path, depth - 1)
