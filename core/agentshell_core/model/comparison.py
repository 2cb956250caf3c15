"""A comparison as data: its candidates and their ranking."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from . import ranking
from .changes import Changes
from .checks import Check, Sight
from .errors import UsageError
from .feedback import Comment
from .ranking import Entrant
from .result import Result
from .rules import Policy

MAX_RETRIES = 20
SELECTION = "selection"  # In place of an agent's name.
_BLIND = (
    "The check cannot see the worktrees, so there are no verdicts: its result was the same with every source file "
    "made unloadable. It probably tests an installed copy, a container or a server."
)
_DOUBTFUL = "The check failed in the same way with every source file made unloadable. It may not see the worktrees."


def require_retries(retries: int) -> int:
    if not 0 <= retries <= MAX_RETRIES:
        raise UsageError(f"The number of retries must be from 0 to {MAX_RETRIES}.")
    return retries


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
    rounds: int = 1  # How many turns it took.
    sources: list[str] = []  # For a selection: the candidates that its parts came from.

    @property
    def is_selection(self) -> bool:
        return bool(self.sources)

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
        more: dict[str, object] = {"changes": self.changes, "snapshot": self.tree, "not_held": self.not_held}
        more |= {"check": self.check and self.check.data(), "rounds": self.rounds, "sources": self.sources}
        return dict(msgspec.to_builtins(self.result)) | dict(msgspec.to_builtins(more))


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
    comments: list[Comment] = []  # Those that are not sent yet.
    retries: int = 0  # How often a failed check goes back to its agent by itself, after each of the user's prompts.
    sandbox: Policy | None = None  # The rules of the sandbox in which its checks run.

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

    def shown(self, session: str) -> Candidate:
        """Without a verdict that a blind check gave."""
        return self._as_shown(self.candidates[session])

    def identical_to(self, candidate: Candidate) -> list[Candidate]:
        """The others that made the very same changes."""
        has_work = candidate.tree not in (None, candidate.base)
        others = (each for each in self.ranked() if each.result.id != candidate.result.id)
        return [each for each in others if has_work and (each.base, each.tree) == (candidate.base, candidate.tree)]

    def credited(self, session: str) -> str:
        """Who is picked when this is. Part of one candidate's work counts for that candidate."""
        sources = self.candidates[session].sources
        return sources[0] if len(sources) == 1 and sources[0] in self.candidates else session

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

    def clear_winner(self) -> Candidate | None:
        """The first of several with one task, if it has changes that are fit to apply and nobody's check is to come."""
        ranked = self.ranked()
        if len(ranked) < 2 or len(self.groups()) > 1 or any(each.check and each.check.pending for each in ranked):
            return None
        return ranked[0] if ranked[0].good and ranked[0].changes and ranked[0].changes.files else None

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

        def data_of(candidate: Candidate) -> dict[str, Any]:
            return candidate.data() | {"identical_to": [each.result.id for each in self.identical_to(candidate)]}

        return {
            "id": self.id,
            "candidates": [data_of(each) for each in main if not each.unverifiable],
            "unverifiable": [data_of(each) for each in main if each.unverifiable],
            "other_tasks": [data_of(each) for group in others for each in group],
            "why": self.why(),
            "check": self.check,
            "base_check": self.base_check and self.base_check.data(),
            "blind": self.sight == "blind",
            "picked": self.picked,
            "warnings": self.caveats() + self.notes,
        }
