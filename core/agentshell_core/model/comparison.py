"""A comparison as data: its candidates and their ranking."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from . import ranking
from .changes import Changes
from .checks import Check, Sight
from .ranking import Entrant
from .result import Result

_BLIND = (
    "The check cannot see the worktrees, so there are no verdicts: its result was the same with every source file "
    "made unloadable. It probably tests an installed copy, a container or a server."
)
_DOUBTFUL = "The check failed in the same way with every source file made unloadable. It may not see the worktrees."


class Candidate(Struct):
    """One session's last result, with its figures summed over the comparison's turns. `tree` is its snapshot."""

    result: Result
    check: Check | None = None
    changes: Changes | None = None
    patch: str = ""
    tree: str | None = None
    base: str | None = None
    task: str = ""  # A digest of its first prompt. Only candidates with the same task compete.
    number: int = 1  # What its check is told, for ports and the like. The base is 0.
    not_held: list[str] = []
    never_loaded: list[str] = []

    @property
    def label(self) -> str:
        return ":".join(filter(None, [self.result.agent, self.result.model_requested]))

    @property
    def entrant(self) -> Entrant:
        return Entrant(self.result, self.check, self.changes)

    @property
    def unverifiable(self) -> bool:
        return self.check is not None and self.check.passed is None

    @property
    def passed(self) -> bool:
        """It ran to its end, and the check, if there is one, exited with 0."""
        return self.result.status == "succeeded" and (self.check is None or self.check.passed is True)

    @property
    def good(self) -> bool:
        """Fit to apply unasked. Tests that failed before it came do not stop that, and a pass by skipping them does."""
        standing = self.entrant.standing
        if self.result.status != "succeeded" or standing.broke or (standing.silenced_a_failure and not standing.fixed):
            return False
        only_old_failures = self.check and self.check.tests and self.check.tests.failing and not standing.new_failures
        return self.passed or bool(standing.fixed and only_old_failures)

    def data(self) -> dict[str, Any]:
        more = {"check": self.check, "changes": self.changes, "snapshot": self.tree, "not_held": self.not_held}
        data = dict(msgspec.to_builtins(self.result)) | dict(msgspec.to_builtins(more))
        if self.check:
            del data["check"]["standing"]
        return data


class Comparison(Struct, kw_only=True):
    id: str
    created: float
    cwd: str
    prompt: str = ""
    check: str | None = None
    base_check: Check | None = None
    sight: Sight = "unknown"
    candidates: dict[str, Candidate] = {}
    picked: str | None = None
    notes: list[str] = []
    ephemeral: bool = False  # Then it is stored without its words, and only until `clean`.

    @property
    def lacks_a_check(self) -> bool:
        """There is work that a check could rank, and none is set."""
        return self.check is None and any(each.tree for each in self.candidates.values())

    def copy(self) -> "Comparison":
        """One that later changes to this do not reach. Candidates are replaced, never changed."""
        return replace(self, candidates=dict(self.candidates), notes=list(self.notes))

    def _as_shown(self, candidate: Candidate) -> Candidate:
        if self.sight != "blind" or candidate.check is None:
            return candidate
        return replace(candidate, check=replace(candidate.check, passed=None, tests=None, passed_with_base_tests=None))

    def groups(self) -> list[list[Candidate]]:
        """The candidates of each task, best first. The task with the most comes first."""
        by_task: dict[str, list[Candidate]] = {}
        for candidate in sorted(self.candidates.values(), key=lambda each: each.number):
            by_task.setdefault(candidate.task, []).append(self._as_shown(candidate))
        for group in by_task.values():
            group.sort(key=lambda each: (ranking.rank(each.entrant), each.label, each.result.id))
        return sorted(by_task.values(), key=lambda group: -len(group))

    def ranked(self) -> list[Candidate]:
        return [candidate for group in self.groups() for candidate in group]

    def rivals(self, session: str) -> list[Candidate]:
        """Those with the same task as this session, itself included."""
        return next((group for group in self.groups() if any(each.result.id == session for each in group)), [])

    def place(self, session: str) -> int | None:
        """None for a candidate that was alone with its task among others."""
        rivals = [each.result.id for each in self.rivals(session)]
        return rivals.index(session) + 1 if len(rivals) > 1 or len(self.candidates) == 1 else None

    def why(self, names: dict[str, str] | None = None) -> str | None:
        """A sentence on why the first beat the second. `names` replace the labels, by session id."""
        group = next(iter(self.groups()), [])
        if len(group) < 2:
            return None
        first, second = ((names or {}).get(each.result.id, each.label) for each in group[:2])
        if first == second:
            first, second = f"{first} (1)", f"{second} (2)"
        return ranking.explain(group[0].entrant, group[1].entrant, first, second)

    def caveats(self) -> list[str]:
        said = {"blind": [_BLIND], "doubtful": [_DOUBTFUL]}.get(self.sight, [])
        if self.base_check and self.base_check.passed and self.sight != "blind":
            said.append("The check passed before any change, so a pass proves little.")
        if len(self.groups()) > 1:
            said.append("These agents were given different tasks. Only those with the same first prompt are ranked.")
        return said

    def data(self) -> dict[str, Any]:
        main, *others = self.groups() or [[]]
        base_check = msgspec.to_builtins(self.base_check)
        return {
            "id": self.id,
            "candidates": [each.data() for each in main if not each.unverifiable],
            "unverifiable": [each.data() for each in main if each.unverifiable],
            "other_tasks": [each.data() for group in others for each in group],
            "why": self.why(),
            "check": self.check,
            "base_check": base_check and {key: value for key, value in base_check.items() if key != "standing"},
            "blind": self.sight == "blind",
            "picked": self.picked,
            "warnings": self.caveats() + self.notes,
        }
