"""A comparison as data: its candidates, their order and its winner."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from . import costs
from .changes import Changes, Substance
from .checks import Check, CheckProgress, Sight
from .costs import Spending
from .decision import WinnerDecision, decide, no_winner, ruled_out
from .errors import UsageError
from .feedback import Comment
from .judgement import LETTERS, Judgement, Judging, objection_by_own_tests
from .merits import Merits, merits_of
from .ranking import Entrant, promise_key
from .result import Result
from .rules import Policy
from .text import some
from .titles import branch_name, short_title

MAX_RETRIES = 20
SELECTION = "selection"  # In place of an agent's name.
NO_JUDGE_NEEDED = "The tests name a winner, so no judge is needed."
_WHY_THERE_ARE_NO_VERDICTS = {
    "blind": (
        "The check cannot see the worktrees, so there are no verdicts: its result was the same with every source file "
        "made unloadable. It probably tests an installed copy, an old build, a container or a server."
    ),
    "doubtful": (
        "The check cannot see the worktrees, so there are no verdicts: it failed in the same way with every source "
        "file made unloadable, and read none of them."
    ),
}


def require_retries(retries: int) -> int:
    if not 0 <= retries <= MAX_RETRIES:
        raise UsageError(f"The number of retries must be from 0 to {MAX_RETRIES}.")
    return retries


class Standing(Struct, frozen=True):
    """Says on which of the user's commits some work stands, and which branch it is meant for."""

    target: str
    start: str

    @property
    def key(self) -> str:
        return f"{self.target}:{self.start}"


class Candidate(Struct):
    """One session's last result, with its figures summed over the comparison's turns. `tree` is its snapshot."""

    result: Result
    check: Check | None = None
    changes: Changes | None = None
    patch: str = ""
    tree: str | None = None
    base: str | None = None
    # A digest of its first prompt. Only candidates with the same one compete.
    prompt_digest: str = msgspec.field(default="", name="task")
    number: int = 1  # What its check is told, for ports and the like. The base is 0.
    not_held: list[str] = []
    never_loaded: list[str] = []
    rounds: int = 1  # How many turns it took.
    sources: list[str] = []  # For a selection: the candidates that its parts came from.
    substance: Substance | None = None
    start: str = ""  # The user's commit on which its work stands. It moves with an update, a rebase or a merge.
    target: str = ""  # The branch that it started from, and is meant for. It is empty if the user was on none.
    spent_on_turns: Spending | None = None  # A selection has none, and neither has what an earlier release stored.
    turns_before: int = 0  # So many of its session's turns belong to earlier rounds.
    session_updated: float | None = None  # When its session had last changed, as this result was read from it.
    authors: list[str] = []  # After a hand-over: all the agents that have worked in its worktree, in order.

    @property
    def spending(self) -> Spending:
        """Return what its turns have cost. Unlike its result, this keeps the known part of a sum with a gap."""
        return self.spent_on_turns or costs.total([self.result])

    @property
    def is_selection(self) -> bool:
        return bool(self.sources)

    @property
    def has_one_author(self) -> bool:
        return not (self.is_selection or self.authors)

    @property
    def standing(self) -> Standing | None:
        """Return where its worktree stands. Work in the user's own files stands nowhere else than they do."""
        if self.result.workspace.worktree and (self.start or self.target):
            return Standing(self.target, self.start)
        return None

    @property
    def label(self) -> str:
        if self.authors:
            return "+".join(self.authors)
        return ":".join(filter(None, [self.result.agent, self.result.model_requested]))

    @property
    def has_changes(self) -> bool:
        return bool(self.changes and self.changes.files)

    @property
    def merits(self) -> Merits:
        return merits_of(self.check)

    @property
    def entrant(self) -> Entrant:
        return Entrant(self.result, self.tree, self.check, self.substance or self._substance_by_files(), self.merits)

    def _substance_by_files(self) -> Substance | None:
        """Estimate what the change amounts to from its files' names, where their contents have not been read."""
        if self.changes is None:
            return None
        if not self.changes.files:
            return Substance("nothing", 0)
        if self.changes.files == self.changes.test_files:
            return Substance("tests", 0)
        return Substance("code", self.changes.size)

    @property
    def unverifiable(self) -> bool:
        return self.check is not None and self.check.passed is None

    @property
    def passed(self) -> bool:
        """Return whether it ran to its end, and the check, if there is one, exited with 0."""
        return self.result.status == "succeeded" and (self.check is None or self.check.passed is True)

    @property
    def good(self) -> bool:
        """Return whether it is fit to apply: it ran to its end, and the check holds nothing against it."""
        return self.result.status == "succeeded" and (self.check is None or self.merits.is_sound)

    def data(self) -> dict[str, Any]:
        """Return the candidate as `--json` gives it."""
        more = {
            "changes": self.changes,
            "snapshot": self.tree,
            "not_held": self.not_held,
            "check": self.check and self.check.data(),
            "rounds": self.rounds,
            "sources": self.sources,
            "authors": self.authors,
            "start": self.start or None,
            "target": self.target or None,
            **self.spending.data(),
        }
        return dict(msgspec.to_builtins(self.result)) | dict(msgspec.to_builtins(more))


class Comparison(Struct, kw_only=True):
    """The candidates of one task, with all that its check has found."""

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
    flaky: list[str] = []  # The tests whose outcome changed when they were run again.
    needs_weighing: bool = False  # A candidate was checked, and has not been set against its rivals since.
    began_at: Standing | None = None  # Where its latest worktree was made.
    behind: dict[str, int] = {}  # The commits that a target had gained at the last count, by a standing's key.
    judgement: Judgement | None = None  # The latest, which may be out of date.
    progress: CheckProgress | None = None  # It is never stored.
    judging: Judging | None = None  # It is never stored.
    absences: list[str] = []  # In a command's answer: who is still at work, or has no result. It is never stored.

    @property
    def title(self) -> str:
        """Return a short title, made from its prompt. It is empty where the prompt is not kept."""
        return short_title(self.prompt)

    @property
    def branch(self) -> str:
        """Return the name for a branch that holds its work. An ephemeral comparison's gives no words away."""
        if self.ephemeral:
            return branch_name("", self.id)
        return branch_name(self.title, self.id)

    @property
    def lacks_a_check(self) -> bool:
        """Return whether there is work that a check could rank, and none is set."""
        return self.check is None and any(each.tree for each in self.candidates.values())

    @property
    def is_check_blind(self) -> bool:
        return self.sight in _WHY_THERE_ARE_NO_VERDICTS

    def copy(self) -> "Comparison":
        """Return a copy that later changes to this do not reach. Candidates are replaced, never changed."""
        return replace(self, candidates=dict(self.candidates), notes=list(self.notes))

    def shown(self, session: str) -> Candidate:
        """Return a candidate as the user is to see it: without a verdict that a blind check gave."""
        candidate = self.candidates[session]
        if not self.is_check_blind or candidate.check is None:
            return candidate
        return replace(candidate, check=replace(candidate.check, passed=None, tests=None, passed_with_base_tests=None))

    def identical_to(self, candidate: Candidate) -> list[Candidate]:
        """Return the other candidates that made the very same changes."""
        if candidate.tree in (None, candidate.base):
            return []
        others = (each for each in self.ranked() if each.result.id != candidate.result.id)
        return [each for each in others if (each.base, each.tree) == (candidate.base, candidate.tree)]

    def credited(self, session: str) -> str:
        """Return who is picked when this candidate is. Part of one candidate's work counts for that candidate."""
        sources = self.candidates[session].sources
        if len(sources) == 1 and sources[0] in self.candidates:
            return sources[0]
        return session

    def names(self, names: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return a name for each candidate's id that no other has. `names` replace the labels."""
        plain = {session: (names or {}).get(session, each.label) for session, each in self.candidates.items()}
        numbered = {session: f"{name} ({self.candidates[session].number})" for session, name in plain.items()}
        uses = Counter([*plain.values(), *numbered.values()])
        unique = {}
        for session, name in plain.items():
            if uses[name] == 1:
                unique[session] = name
            elif uses[numbered[session]] == 1:
                unique[session] = numbered[session]
            else:  # A pane that was restarted has had two sessions.
                unique[session] = f"{name} ({session[:4]})"
        return unique

    # Where it stands.

    def standings(self) -> list[Standing]:
        """Return where its candidates stand, or before the first has finished, where they began."""
        found = [each.standing for each in self.candidates.values()] or [self.began_at]
        return list(dict.fromkeys(filter(None, found)))

    def commits_behind(self, standing: Standing | None) -> int | None:
        """Return how many commits a standing's target has gained, if that is known."""
        if standing is None:
            return None
        return self.behind.get(standing.key)

    @property
    def standing(self) -> Standing | None:
        """Return where the picked candidate stands, or else the most promising one."""
        if self.picked in self.candidates:
            return self.candidates[str(self.picked)].standing
        if self.candidates:
            return self.ranked()[0].standing
        return self.began_at

    # The winner.

    def decision(self, names: Mapping[str, str] | None = None) -> WinnerDecision:
        """Name the winner, or say why there is none. `names` replace the labels in the reason, by candidate's id.

        A judge's choice counts only where the tests name nobody, and while they hold nothing against it.
        """
        by_tests = self.decision_by_tests(names)
        judgement = self.fresh_judgement
        choice = judgement.choice if judgement else None
        if choice is None or by_tests.winner or self.is_undecided_for_now or choice in self.ruled_out():
            return by_tests
        reason = f"The judge would choose {self.names(names)[choice]}: that is an opinion, not a verdict of the tests."
        return WinnerDecision(choice, "judge", reason)

    def decision_by_tests(self, names: Mapping[str, str] | None = None) -> WinnerDecision:
        """Do as `decision` does, as if no judge had been asked."""
        name_of = self.names(names)
        candidates = self._of_agents()
        unchecked = [name_of[each.result.id] for each in candidates if each.check and each.check.pending]
        if len({each.prompt_digest for each in candidates}) > 1:
            return no_winner("these agents were given different tasks.")
        if self.check is None and not any(each.check for each in candidates):
            headline = "Not checked" if len(candidates) == 1 else "No winner"
            return WinnerDecision(None, None, f"{headline}: there is no check, so nothing has tested the work.")
        if unchecked:
            return WinnerDecision(None, None, f"No winner yet: the latest work of {some(unchecked)} is unchecked.")
        if self.needs_weighing:
            return WinnerDecision(None, None, "No winner yet: the candidates have not been set against each other.")
        decision = decide([each.entrant for each in candidates], lambda entrant: name_of[entrant.id])
        judgement = self.fresh_judgement
        if judgement and judgement.status == "answered":
            return decision
        return decision.with_advice_in_reason()

    @property
    def winner(self) -> Candidate | None:
        """Return the candidate that the evidence names, or else a judge. `decision` says which of the two it was."""
        winner = self.decision().winner
        return self.shown(winner) if winner else None

    @property
    def is_undecided_for_now(self) -> bool:
        """Return whether a run of the check is still owed, so that `agentshell check` could bring a winner."""
        pending = any(each.check and each.check.pending for each in self.candidates.values() if not each.is_selection)
        return pending or self.needs_weighing

    def why(self, names: Mapping[str, str] | None = None) -> str | None:
        """Return why the winner won, or why there is none. `names` replace the labels, by candidate's id."""
        return self.decision(names).reason if self.candidates else None

    # The judge.

    def candidates_to_judge(self) -> list[Candidate]:
        """Return the candidates that a judge is shown: those whose agent ran to its end and changed something."""
        return [each for each in self._of_agents() if each.result.status == "succeeded" and each.has_changes]

    def ruled_out(self, names: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return why a judge may not choose each of some candidates, by id, as words that follow its name."""
        name_of = self.names(names)
        return ruled_out([each.entrant for each in self._of_agents()], lambda entrant: name_of[entrant.id])

    def objections_to_judges_choice(self, names: Mapping[str, str] | None = None) -> dict[str, str]:
        """Do as `ruled_out` does, with what the judge's own tests have shown about the present work."""
        objections = self.ruled_out(names)
        judgement = self.fresh_judgement
        for candidate_id in self.candidates:
            objection = objection_by_own_tests(judgement.tests, candidate_id) if judgement else None
            if objection:
                objections.setdefault(candidate_id, objection)
        return objections

    def why_no_judge(self) -> str | None:
        """Return why a judge cannot be asked now, or None if one can. It names no agent."""
        shown = self.candidates_to_judge()
        if self.judging:
            return "A judge is at work on it already."
        if self.decision_by_tests().winner:
            return NO_JUDGE_NEEDED
        if len(shown) < 2:
            return "A judge needs two candidates that ran to their end and changed a file."
        if len(shown) > len(LETTERS):
            return f"A judge takes {len(LETTERS)} candidates at most."
        if len({each.prompt_digest for each in self._of_agents()}) > 1:
            return "A judge cannot compare agents that were given different tasks."
        if self.is_undecided_for_now:
            return f"The tests come before a judge, and some work is unchecked. Run: agentshell check {self.id}"
        if not self.prompt:
            return "A judge needs the task's prompt, which was not kept."
        if self.ruled_out().keys() >= {each.result.id for each in shown}:
            return "The tests rule out every candidate, so a judge could choose none."
        return None

    def new_judgement(self, agent: str) -> Judgement:
        """Return a judgement of the present work that has come to nothing so far."""
        return Judgement(
            agent=agent,
            status="unfinished",
            trees=self._trees(),
            check=self.check,
            earlier_spending=self.judges_spending,
        )

    @property
    def judges_spending(self) -> tuple[Spending, ...]:
        """Return what each judging has cost, also those whose judgement was replaced."""
        judgement = self.judgement
        if judgement is None:
            return ()
        if judgement.status == "not asked":
            return judgement.earlier_spending
        return (*judgement.earlier_spending, judgement.spending)

    def _trees(self) -> dict[str, str | None]:
        return {key: each.tree for key, each in self.candidates.items() if not each.is_selection}

    @property
    def fresh_judgement(self) -> Judgement | None:
        """Return the judgement, unless the candidates, their snapshots or the check have changed since."""
        judgement = self.judgement
        if judgement and (judgement.trees, judgement.check) == (self._trees(), self.check):
            return judgement
        return None

    @property
    def judges_choice(self) -> str | None:
        """Return the winner's id, if it is only a judge that names it."""
        if self.judgement is None:
            return None
        decision = self.decision()
        return decision.winner if decision.is_opinion else None

    def _judgement_data(self) -> dict[str, Any] | None:
        """Return the judgement as `--json` gives it."""
        judgement = self.judgement
        if judgement is None:
            return None
        names = self.names()
        tests = []
        for test in judgement.tests:
            outcomes = {key: result.after for key, result in test.results.items()}
            tests.append({"name": test.name, "base": test.before, "candidates": outcomes, "flaky": test.is_flaky})
        return {
            "agent": judgement.agent,
            "status": judgement.status,
            "stale": self.fresh_judgement is None,
            "choice": judgement.choice,
            "explanation": judgement.with_names(judgement.explanation, names) or None,
            "problem": judgement.with_names(judgement.problem, names) or None,
            "tests": tests,
            "test_patch": judgement.test_patch or None,
            "notes": judgement.notes,
            **judgement.spending.data(),
            "duration": judgement.duration,
        }

    # The order.

    def _of_agents(self) -> list[Candidate]:
        """Return the candidates that are no selections, in the order of their panes."""
        return [each for each in self._in_pane_order() if not each.is_selection]

    def _in_pane_order(self) -> list[Candidate]:
        return sorted(map(self.shown, self.candidates), key=lambda each: each.number)

    def groups(self) -> list[list[Candidate]]:
        """Return the candidates of each task, most promising first. The task with the most comes first."""
        by_task: dict[str, list[Candidate]] = {}
        for candidate in self._in_pane_order():
            by_task.setdefault(candidate.prompt_digest, []).append(candidate)
        winner = self.decision().winner
        groups = [_most_promising_first(group, winner) for group in by_task.values()]
        return sorted(groups, key=lambda group: -len(group))

    def ranked(self) -> list[Candidate]:
        """Return all candidates, most promising first. The first has won only if `winner` says so."""
        return [candidate for group in self.groups() for candidate in group]

    def rivals(self, session: str) -> list[Candidate]:
        """Return the candidates with the same task as this session, itself included."""
        return next((group for group in self.groups() if any(each.result.id == session for each in group)), [])

    def places(self) -> dict[str, int]:
        """Return each candidate's place, by its id. There are places only if the tests name a winner."""
        if self.decision_by_tests().winner is None:
            return {}
        return {each.result.id: place for place, each in enumerate(self.ranked(), 1)}

    def caveats(self) -> list[str]:
        """Return what the user should know before trusting the verdicts."""
        if self.is_check_blind:
            return [*self.absences, _WHY_THERE_ARE_NO_VERDICTS[self.sight]]
        said = list(self.absences)
        has_evidence = any(each.merits.evidence for each in self.candidates.values())
        if self.base_check and self.base_check.passed and not has_evidence:
            said.append("The check passed before any change, so a pass proves little.")
        if self.flaky:
            said.append(f"Flaky, and left out: {some(self.flaky)}.")
        if len({each.prompt_digest for each in self.candidates.values()}) > 1:
            said.append("These agents were given different tasks. Only those with the same first prompt are ranked.")
        return said

    def data(self) -> dict[str, Any]:
        """Return the comparison as `--json` gives it."""
        main, *others = self.groups() or [[]]
        decision = self.decision()

        def data_of(candidate: Candidate) -> dict[str, Any]:
            twins = [each.result.id for each in self.identical_to(candidate)]
            return candidate.data() | {"identical_to": twins, "behind": self.commits_behind(candidate.standing)}

        return {
            "id": self.id,
            "title": self.title,
            "branch": self.branch,
            "winner": decision.winner,
            "decided_by": decision.decided_by,
            "why": self.why(),
            "judge": self._judgement_data(),
            "flaky": self.flaky,
            "candidates": [data_of(each) for each in main if not each.unverifiable],
            "unverifiable": [data_of(each) for each in main if each.unverifiable],
            "other_tasks": [data_of(each) for group in others for each in group],
            "check": self.check,
            "base_check": self.base_check and self.base_check.data(),
            "blind": self.is_check_blind,
            "picked": self.picked,
            "warnings": self.caveats() + self.notes,
        }


def _most_promising_first(group: list[Candidate], winner: str | None) -> list[Candidate]:
    entrants = {each.result.id: each.entrant for each in group}
    authors = [entrants[each.result.id] for each in group if not each.is_selection]

    def key(candidate: Candidate) -> tuple[object, ...]:
        entrant = entrants[candidate.result.id]
        return entrant.id != winner, promise_key(entrant, authors)

    return sorted(group, key=key)
