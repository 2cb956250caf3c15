"""This module finds the work that the user means by an id, to read it or to apply it. Its functions block."""

import contextlib
from collections.abc import Collection
from typing import NamedTuple

from ...model.comparison import Candidate, Comparison
from ...model.errors import AgentShellError, StoreError, UsageError
from ...model.record import RecordStatus
from ...model.text import some
from ...model.titles import branch_name, short_title
from ...store import comparisons, later_turns
from ...store.store import Store
from ...workspace.worktree import snapshots
from ...workspace.worktree.snapshots import Snapshot
from ..references import Referent, sessions_without_candidate


class ChosenWork(NamedTuple):
    """This is the latest work of one session or selection."""

    session: str
    agent: str
    title: str
    snapshot: Snapshot
    comparison: Comparison | None  # This is a copy, to read. Changing it changes nothing.
    is_chosen_by_comparison: bool = False  # The user gave the comparison's id, and not the candidate's.
    stored_status: RecordStatus | None = None  # How its session's last turn ended, if it is nobody's candidate.
    inherited_check: str | None = None  # The check of the candidate from which it was forked or handed over.

    @property
    def candidate(self) -> Candidate | None:
        if self.comparison is None:
            return None
        return self.comparison.shown(self.session)

    @property
    def status(self) -> RecordStatus | None:
        """Return how the turn that left this work ended, if that is known."""
        if self.candidate:
            return self.candidate.result.status
        return self.stored_status

    @property
    def is_finished(self) -> bool:
        """Return whether its agent ran to its end, as far as is known."""
        return self.status in (None, "succeeded")

    @property
    def is_unchecked(self) -> bool:
        """Return whether its task has a check that was never begun on it, as after a failed turn."""
        if self.comparison is None or self.candidate is None:
            return self.inherited_check is not None
        return bool(self.comparison.check) and self.candidate.check is None

    @property
    def has_no_check_of_its_own(self) -> bool:
        """Return whether it is the work of a `run`, to which the project's check applies if there is one."""
        comparison = self.comparison
        return comparison is None or (comparison.check is None and len(comparison.candidates) == 1)

    @property
    def is_fit(self) -> bool:
        """Return whether its agent ran to its end, and its task's check, if there is one, holds nothing against it."""
        if self.candidate:
            return self.candidate.good and not self.is_unchecked
        return self.is_finished and not self.is_unchecked

    @property
    def short_title(self) -> str:
        """Return its task's short title. It is empty where the prompt is not kept."""
        if self.comparison and self.comparison.prompt:
            return self.comparison.title
        return short_title(self.title)

    @property
    def branch(self) -> str:
        """Return the name for a branch that holds this work. Rivals share one."""
        if self.comparison:
            return self.comparison.branch
        return branch_name(self.short_title, self.session)


def work_of(store: Store, referent: Referent, cwd: str, busy_sessions: Collection[str] = ()) -> ChosenWork:
    """Return a session's latest work, or the work that a comparison's id stands for.

    `cwd` is where to look for a project that has moved. `busy_sessions` are those at work in this engine.
    """
    comparison = referent.comparison
    record = referent.record
    if referent.session is None:
        assert comparison is not None
        return _work_meant_by(store, comparison, cwd, busy_sessions)

    if referent.session in busy_sessions or (record and record.status == "running"):
        raise UsageError(f"Session {referent.session} is still running.")
    if comparison and referent.session in comparison.candidates:
        work = _work_of_candidate(store, comparison, referent.session, cwd)
        if record:
            return work._replace(title=record.title)
        return work
    if referent.unstored:
        snapshot = snapshots.follow_move(store.folder, referent.unstored, cwd)
        return ChosenWork(snapshot.session, snapshot.agent, "", snapshot, None)
    if record is None:
        raise UsageError(f"Session {referent.session} has been deleted.")
    if record.worktree is None:
        raise UsageError(f"Session {record.id} has no worktree: it worked in {record.cwd} itself.")
    snapshot = snapshots.require(store.folder, record.worktree, record.agent, cwd)
    status = later_turns.last_status(store, record)
    check = record.request.check if record.request else None
    return ChosenWork(
        record.id, record.agent, record.title, snapshot, None, stored_status=status, inherited_check=check
    )


def _work_of_candidate(store: Store, comparison: Comparison, session: str, cwd: str) -> ChosenWork:
    candidate = comparison.candidates[session]
    result = candidate.result
    if result.workspace.worktree is None:
        raise UsageError(f"Session {session} has no worktree: it worked in {result.workspace.cwd} itself.")
    snapshot = snapshots.require(store.folder, result.workspace.worktree, result.agent, cwd, candidate.tree)
    comparisons.catch_up(store, comparison)
    return ChosenWork(session, result.agent, comparison.prompt, snapshot, comparison)


def _work_meant_by(store: Store, comparison: Comparison, cwd: str, busy_sessions: Collection[str]) -> ChosenWork:
    """Return the work of the candidate that the user picked, or else of the winner."""
    running = sessions_at_work(store, comparison, busy_sessions)
    if running and comparison.picked is None:
        finished = [each for each in comparison.ranked() if each.result.id not in running]
        advice = f" To take a finished candidate, give its own id: {_ids_of(finished)}." if finished else ""
        raise UsageError(f"No winner yet: session {running[0]} is still running.{advice}")
    if not comparison.candidates:
        unfinished = some([record.id for record in sessions_without_candidate(store, comparison)])
        advice = f" To take what an agent had written so far, give its own id: {unfinished}." if unfinished else ""
        raise UsageError(f"No agent of comparison {comparison.id} has finished a turn.{advice}")

    work = _work_of_candidate(store, comparison, _candidate_meant_by(comparison), cwd)
    # Reading the snapshot may have brought later work to light, for which the verdict does not stand.
    session = _candidate_meant_by(comparison)
    if session != work.session:
        work = _work_of_candidate(store, comparison, session, cwd)
    if session in running:
        raise UsageError(f"Session {session} is still running.")
    return work._replace(is_chosen_by_comparison=True)


def _candidate_meant_by(comparison: Comparison) -> str:
    """Return the user's pick, or else the winner. Raise UsageError, with the decision's reason, if there is neither.

    With no check, the only agent that ran to its end is meant too, since there is nothing to choose from.
    """
    if comparison.picked in comparison.candidates and not comparison.is_undecided_for_now:
        return str(comparison.picked)
    decision = comparison.decision()
    if decision.winner:
        return decision.winner
    ranked = comparison.ranked()
    finished = [each for each in ranked if each.result.status == "succeeded" and not each.is_selection]
    if comparison.check is None and len(finished) == 1:
        return finished[0].result.id

    message = decision.reason
    if comparison.is_undecided_for_now:
        message += f" Run: agentshell check {comparison.id}."
    raise UsageError(f"{message} To take one anyway, give its own id: {_ids_of(ranked)}.")


def _ids_of(candidates: list[Candidate]) -> str:
    return ", ".join(f"{each.result.id} ({each.label})" for each in candidates)


def sessions_at_work(store: Store, comparison: Comparison, busy_sessions: Collection[str]) -> list[str]:
    """Return the comparison's sessions that are in a turn in any process, or are otherwise busy in this engine."""
    at_work = [session for session in comparison.candidates if session in busy_sessions]
    with contextlib.suppress(StoreError):  # An open comparison does without the store.
        for record in store.sessions(comparison=comparison.id):
            if record.status == "running" or record.id in busy_sessions:
                at_work.append(record.id)
    return list(dict.fromkeys(at_work))


def cautions(work: ChosenWork) -> list[str]:
    """Return what the user should know about work that they are taking."""
    warnings = []
    sources = work.candidate.sources if work.candidate else []
    if work.comparison and work.comparison.judges_choice in (work.session, *sources[:1]):
        warnings.append("This work is a judge's choice. That is an opinion, and no test proves it the best.")
    if not work.is_finished:
        ending = str(work.status).replace("_", " ")
        warnings.append(f"Its agent did not run to its end ({ending}), so the work may be half done.")
    if work.is_unchecked:
        warnings.append(f"The check has not run on it. `agentshell check {work.session}` runs it.")
    check = work.candidate.check if work.candidate else None
    if check and not check.passed:
        verdict = "failed its check" if check.passed is False else f"is {check.verdict}"
        warning = f"This work {verdict}."
        if check.tests and check.tests.failing:
            warning += f" Failing: {some(check.tests.failing)}."
        warnings.append(warning)
    with contextlib.suppress(AgentShellError):  # The snapshot does not need its folder.
        if snapshots.later_reading(work.snapshot):
            warnings.append(
                "Its worktree has been edited since its last turn, and those edits are not included. "
                f"To take them in, run: agentshell check {work.session}"
            )
    return warnings
