"""The files and folders that exist now and that a policy's `read` and `edit` denies cover."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..model.calls import Call
from ..model.errors import UsageError
from ..model.rules import Policy, Rule
from .judge import PolicyJudge
from .paths import Parts, PathDenies

MAX_LOOKED_AT = 1_000_000
MAX_FOUND = 500  # Each is a mount, and bubblewrap slows down with their square.
_WILDCARD = re.compile(r"[*?\[\\]")


class DeniedPaths(NamedTuple):
    """With their links resolved. A folder stands for all that it holds."""

    unreadable: tuple[str, ...] = ()
    unwritable: tuple[str, ...] = ()


def find(policy: Policy, cwd: str, add_dirs: Iterable[str], skipped: str) -> DeniedPaths:
    """A bare name is looked for in the workspace and in the repository's other checkouts, except those in `skipped`."""
    denies = PathDenies(cwd)
    others = [each for each in denies.checkouts[1:] if not each.startswith(f"{skipped}/")]
    places = [denies.checkouts[0], *map(os.path.realpath, add_dirs), *others]
    rules = [rule for rule in policy.denies if rule.kind in ("read", "edit") and (rule.pattern or rule.kind == "edit")]
    if policy.bans("edit"):  # Then nothing is writable to begin with.
        rules = [rule for rule in rules if rule.kind == "read"]
    search = _Search(policy, cwd, denies, rules, skipped)
    starts = dict.fromkeys(places if rules else (), float("inf"))
    for target in (target for rule in rules if rule.pattern for target in denies.targets(rule)):
        start, depth = _start_of(target.parts)
        if start and not any(f"{start}/".startswith(f"{place}/") for place in places):
            starts[start] = max(depth, starts.get(start, 0))
    for start, depth in starts.items():
        search.look_at(start, depth)
    return DeniedPaths(*(tuple(sorted(search.found[kind])) for kind in ("read", "edit")))


def _start_of(parts: Parts) -> tuple[str, float]:
    """The part of an absolute pattern before its first wildcard, and how far below that a match can be."""
    if parts[0] == "**":
        return "", 0
    literal = next((at for at, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    return os.path.join(*parts[:literal]), float("inf") if "**" in parts else len(parts) - literal


class _Search:
    def __init__(self, policy: Policy, cwd: str, denies: PathDenies, rules: list[Rule], skipped: str) -> None:
        self.found: dict[str, set[str]] = {"read": set(), "edit": set()}
        self._denies, self._rules, self._skipped = denies, rules, skipped
        self._judge = PolicyJudge(Policy("full", (), policy.deny, policy.exceptions, policy.required), cwd)
        self._with_holes = {rule.kind for rule in policy.exceptions}
        telltales = {target.telltale for rule in rules if rule.pattern for target in denies.targets(rule)}
        telltales |= {"" for rule in rules if not rule.pattern}
        self._may_match = re.compile("|".join(map(re.escape, telltales))).search
        self._looked_at = 0

    def look_at(self, start: str, depth: float) -> None:
        if os.path.exists(start):
            for kind, path in self._under(start, os.path.isdir(start), depth, self._rules)[0]:
                self.found[kind].add(os.path.realpath(path))
        if sum(map(len, self.found.values())) > MAX_FOUND:
            raise UsageError(
                f"The denies cover more than {MAX_FOUND} files, too many for the sandbox. Deny their folders."
            )

    def _under(self, path: str, is_folder: bool, depth: float, rules: list[Rule]) -> tuple[list[tuple[str, str]], bool]:
        """What is denied at or below a path, and whether an exception has cut a hole there."""
        covering = {rule.kind for rule in rules if not rule.pattern or self._denies.covers(rule, path)}
        denied = [kind for kind in covering if kind not in self._with_holes or self._is_denied(kind, path)]
        has_hole = len(denied) < len(covering)
        settled = [kind for kind in denied if not (is_folder and kind in self._with_holes)]
        found, rules = [(kind, path) for kind in settled], [rule for rule in rules if rule.kind not in settled]
        if not (is_folder and depth > 0 and rules) or "read" in settled:
            return found, has_hole
        inner: list[tuple[str, str]] = []
        for entry, entry_is_folder in self._candidates(path, depth):
            below, hole_below = self._under(entry, entry_is_folder, depth - entry[len(path) :].count("/"), rules)
            inner, has_hole = inner + below, has_hole or hole_below
        whole = [] if has_hole else [kind for kind in denied if kind not in settled]
        return [*found, *((kind, path) for kind in whole), *(each for each in inner if each[0] not in whole)], has_hole

    def _is_denied(self, kind: str, path: str) -> bool:
        return self._judge(Call("read" if kind == "read" else "edit", paths=(path,))).verdict == "deny"

    def _candidates(self, folder: str, depth: float) -> Iterator[tuple[str, bool]]:
        """The topmost entries whose paths hold a pattern's literal text. That test is far cheaper than a match."""
        try:
            entries = list(os.scandir(folder))
        except OSError:
            return
        self._looked_at += len(entries)
        if self._looked_at > MAX_LOOKED_AT:
            raise UsageError(f"The sandbox would have to search more than {MAX_LOOKED_AT:,} files for the denies.")
        any_may_match = self._may_match(
            f"{folder}/".casefold() + "/".join([entry.name for entry in entries]).casefold()
        )
        for entry in entries:
            if any_may_match and self._may_match(entry.path.casefold()):
                if entry.name != ".git" and os.path.exists(entry.path):
                    yield entry.path, entry.is_dir(follow_symlinks=False)
            elif (
                depth > 1
                and entry.is_dir(follow_symlinks=False)
                and entry.name != ".git"
                and entry.path != self._skipped
            ):
                yield from self._candidates(entry.path, depth - 1)
