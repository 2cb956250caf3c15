"""This module runs a comparison: it makes the worktrees, and measures and checks each candidate's snapshots."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from ...agents import planning
from ...model import candidates
from ...model.checks import Check
from ...model.comparison import Candidate, Comparison, Standing, require_retries
from ...model.errors import AgentShellError, ComparisonBusy, StoreError, UsageError
from ...model.feedback import Comment, failure_prompt
from ...model.judgement import Judgement, Judging
from ...model.record import new_id
from ...model.result import TurnTrees
from ...model.rules import Policy
from ...model.text import well_formed
from ...model.views import SessionView
from ...sandbox.commands import executor_for_commands, policy_for_checks
from ...store import comparisons
from ...store.later_turns import caught_up, with_successors_figures
from ...system.threads import Wakeup, in_thread
from ...workspace.turns import own_files
from ...workspace.worktree import preparing, snapshots, targets
from ...workspace.worktree.snapshots import Snapshot
from ...workspace.worktree.start import Start, read_start
from ...workspace.worktree.worktrees import Worktree
from ..forwarding import ComparisonHeld
from ..services import Services
from ..session import turn_history
from .writer import ComparisonWriter

if TYPE_CHECKING:
    from .checking import ComparisonChecker

_NOTHING_TO_CHECK = "No changes of its own are known: it wrote nothing, shares its files, or is not in a repository."
_ATTEMPTS_TO_RESUME = 15  # Its last task may be closing just now.
_SECONDS_BETWEEN_ATTEMPTS = 0.1
_log = logging.getLogger(__name__)


class ComparisonRunner:
    """This alone changes one comparison, and stores each change. Call `close` at the end.

    A task makes one for a new comparison, and gets one for a stored comparison from `resume`. A command gets one from
    `changing.changing_comparison`. `base` is where worktrees start, if not from the user's present files.
    """

    def __init__(
        self,
        services: Services,
        comparison: Comparison,
        base: str | None = None,
        on_change: "Callable[[ComparisonRunner], None]" = lambda _: None,
        *,
        writer: ComparisonWriter | None = None,
    ) -> None:
        self.comparison = comparison
        self.services = services
        self._checker: ComparisonChecker | None = None
        self._base = base
        self._on_change = on_change
        self._writer = writer or ComparisonWriter(services, comparison.id, is_task=True)
        self._has_begun = False
        self._is_closing = False
        self._borrowers = 0
        self._returned = Wakeup()
        self._start: Start | None = None
        self._reading_start = anyio.Lock()
        self._counting = anyio.Lock()

        # These are by session.
        self._turns_before = {session: each.turns_before for session, each in comparison.candidates.items()}
        self._prompt_digests = {session: each.prompt_digest for session, each in comparison.candidates.items()}
        self._latest_assessments: dict[str, object] = {}

    @property
    def checker(self) -> "ComparisonChecker":
        """Return what runs the comparison's check. It is made when it is first needed."""
        if self._checker is None:
            from .checking import ComparisonChecker  # An agent in a worktree starts sooner without the test runners.

            self._checker = ComparisonChecker(self.services, self.comparison, lambda: self._on_change(self))
        return self._checker

    def _forget_runs_of_the_check(self) -> None:
        if self._checker:
            self._checker.start_afresh()

    # Its life.

    @classmethod
    async def resume(
        cls,
        services: Services,
        comparison: Comparison,
        base: str | None,
        on_change: "Callable[[ComparisonRunner], None]",
    ) -> "ComparisonRunner":
        """Return a task's runner for an earlier comparison, which is read again once its lock is taken.

        If another task has it open, this one goes on with a copy. If a command has it, raise ComparisonBusy.
        """
        writer = ComparisonWriter(services, comparison.id, is_task=True)
        try:
            comparison = await _read_when_free(writer) or comparison
        except StoreError:
            pass  # The sessions are whole without the stored comparison, and a save that fails says so.
        except ComparisonHeld as held:
            if not (held.holder and held.holder.is_task):
                raise
            copy = replace(comparison.copy(), id=new_id(), created=time.time())
            runner = cls(services, copy, base, on_change)
            runner.note(f"{held} This task goes on with a copy of it.")
            return runner
        except BaseException:
            await writer.close()
            raise
        runner = cls(services, comparison, base, on_change, writer=writer)
        runner._offer_to_commands()
        return runner

    async def begin(self, sessions: Sequence[SessionView]) -> None:
        """Store the comparison when its sessions get their first prompt, so that its id works even after a kill."""
        if any(session.request.ephemeral for session in sessions):
            self.comparison.ephemeral = True
        if not self._has_begun:
            self._has_begun = True
            await self._save()

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Keep the comparison open, and its lock held, while a command works on it."""
        self._borrowers += 1
        try:
            yield
        finally:
            self._borrowers -= 1
            self._returned.notify()

    async def close(self) -> None:
        """Wait for the commands that have borrowed it, free its lock, and remove the worktrees of its check."""
        self._is_closing = True
        if self.services.open_comparisons.get(self.comparison.id) is self:
            del self.services.open_comparisons[self.comparison.id]
        with anyio.CancelScope(shield=True):
            await self._returned.until(lambda: self._borrowers == 0)
            await self._writer.close()
            if self._checker:
                await self._checker.close()

    def _offer_to_commands(self) -> None:
        """Let commands find a task's runner. A runner that serves one command is not shared."""
        if self._writer.is_task and not self._is_closing:
            self.services.open_comparisons.setdefault(self.comparison.id, self)

    async def _save(self) -> None:
        """Publish the comparison and store it. An ephemeral one is stored only once it has work to apply."""
        comparison = self.comparison
        self._on_change(self)
        if not (self._has_begun or comparison.candidates):
            return
        self._offer_to_commands()
        has_work = any(each.tree for each in comparison.candidates.values())
        if comparison.ephemeral and not has_work:
            return
        try:
            await self._writer.save(comparison)
        except (StoreError, ComparisonBusy) as error:
            self.note(f"Not saved. {error}")

    # Its sessions.

    def enter(self, session: SessionView, prompt: str) -> None:
        """Note that a session is about to take a turn with this prompt."""
        comparison = self.comparison
        if session.record.comparison != comparison.id:
            self._turns_before[session.id] = len(session.transcript.results)
        elif session.id not in self._prompt_digests:
            # Its first turn was killed, and the prompt that it gets now is not the one that it shares with its rivals.
            prompt = candidates.prompt_it_entered_with(comparison, session.transcript) or prompt
        self._prompt_digests.setdefault(session.id, candidates.digest_of(comparison, prompt))
        comparison.prompt = comparison.prompt or prompt
        comparison.ephemeral |= session.request.ephemeral
        self._on_change(self)

    async def adopt(self, session: SessionView) -> None:
        """Make a candidate of all that a session has done in its worktree and was not scored for. No check is run."""
        transcript = session.transcript
        self.enter(session, transcript.prompt_of(1).text)
        self._turns_before[session.id] = 0
        candidate = candidates.candidate_of(session.record, transcript, self._prompt_digests[session.id])
        await self.assess(comparisons.abridged(candidate), self.comparison.cwd, runs_check=False)
        if self.comparison.check and candidate.result.status == "succeeded":
            adopted = self.comparison.candidates[session.id]
            self.comparison.candidates[session.id] = replace(adopted, check=comparisons.pending_check(session.id))
            await self._save()

    def next_number(self) -> int:
        """Return a number for a selection that no candidate has, and no session that is still in its first turn."""
        numbers = [each.number for each in self.comparison.candidates.values()]
        for session in self.services.updates.view.sessions.values():
            if session.record.comparison == self.comparison.id:
                numbers.append(session.record.position + 1)
        return max(numbers) + 1

    def note(self, note: str) -> None:
        """Add a note for the user, unless the comparison has it already."""
        if note not in self.comparison.notes:
            self.comparison.notes = [*self.comparison.notes, note]
            self._on_change(self)

    def retry_prompt(self, session_id: str) -> str | None:
        """Return the prompt that sends a failed check back, or None if the check holds nothing against the work."""
        candidate = self.comparison.shown(session_id)
        command = self.comparison.check
        if command and candidate.check and candidate.check.passed is False and not candidate.good:
            return failure_prompt(command, candidate.check)
        return None

    async def forget(self, session_id: str) -> None:
        """Erase a session's answer, patch, comments and judgement, and its prompt unless a rival got that too."""
        comparison = self.comparison
        removed = comparison.candidates.pop(session_id, None)
        if removed is None:
            return
        self._latest_assessments.pop(session_id, None)
        if all(each.prompt_digest != removed.prompt_digest for each in comparison.candidates.values()):
            comparison.prompt = ""
        comparison.comments = [each for each in comparison.comments if each.candidate != session_id]
        if comparison.judgement and session_id in comparison.judgement.trees:
            comparison.judgement = None  # It describes this session's work.
        if comparison.picked == session_id:
            comparison.picked = None
        self._on_change(self)
        if comparison.candidates:
            await self._writer.save(comparison, erase_old_text=True)
        else:
            await self._writer.delete()

    # What the user sets.

    async def pick(self, session_id: str) -> None:
        """Record a candidate as the user's choice, in place of an earlier one. Raise StoreError if that fails."""
        if session_id not in self.comparison.candidates:
            raise UsageError(f"Session {session_id} is no candidate of this comparison.")
        credited = self.comparison.credited(session_id)
        self.comparison.picked = credited
        self._on_change(self)
        await self._writer.save_with_pick(self.comparison, credited)

    async def _count_pick_again(self) -> None:
        """Have the table of wins include a rival that has finished only after the user's pick."""
        picked = self.comparison.picked
        if picked is None or picked not in self.comparison.candidates:
            return
        with contextlib.suppress(StoreError, ComparisonBusy):  # The save before this has told the user.
            await self._writer.save_with_pick(self.comparison, picked)

    async def withdraw_pick(self, session_id: str) -> None:
        """Take the pick back, if it is this candidate's."""
        if session_id not in self.comparison.candidates:
            return
        credited = self.comparison.credited(session_id)
        if self.comparison.picked == credited:
            self.comparison.picked = None
            self._on_change(self)
            await self._writer.save_with_pick(self.comparison, credited)

    async def change_comments(self, add: Sequence[Comment] = (), remove: Sequence[str] = ()) -> None:
        """Add comments, and remove those with these ids. A new comment replaces an earlier one with its id."""
        going = {*remove, *(each.id for each in add)}
        staying = [each for each in self.comparison.comments if each.id not in going]
        self.comparison.comments = [*staying, *add]
        await self._save()

    async def set_retries(self, retries: int) -> None:
        self.comparison.retries = require_retries(retries)
        await self._save()

    def set_sandbox(self, policies: Sequence[Policy]) -> None:
        """Confine the checks as the most confined of these policies is, with the denies of all."""
        policy = policy_for_checks(policies or [Policy()])
        policy, _ = planning.with_repository(policy, self.comparison.cwd)
        if policy != self.comparison.sandbox:
            self.comparison.sandbox = policy
            self._forget_runs_of_the_check()

    def set_check(self, command: str | None) -> None:
        """Set the check, and forget its earlier runs. If it is another command, the verdicts no longer stand."""
        comparison = self.comparison
        if command != comparison.check:
            unchecked = None
            if command:
                unchecked = Check(None, None, "The check has changed.", pending=True)
            comparison.candidates = {key: replace(each, check=unchecked) for key, each in comparison.candidates.items()}
        comparison.check = command
        comparison.base_check = None
        comparison.sight = "unknown"
        comparison.flaky = []
        comparison.needs_weighing = False
        self._forget_runs_of_the_check()
        self._on_change(self)

    # The judge.

    def show_judging(self, judging: Judging | None) -> None:
        """Publish how far a judge has got, or with None that it has ended."""
        self.comparison.judging = judging
        self._on_change(self)

    async def set_judgement(self, judgement: Judgement) -> None:
        """Store what came of asking a judge, in place of an earlier judgement."""
        describes_a_deleted_session = not judgement.trees.keys() <= self.comparison.candidates.keys()
        self.comparison.judgement = None if describes_a_deleted_session else judgement
        await self._save()

    # Worktrees.

    def forget_start(self) -> None:
        """Have the next worktree start from the user's files as they are then."""
        self._start = None

    async def start(self, cwd: str | None = None) -> Start:
        """Return the state from which worktrees start. It is read once, so that rivals share it."""
        async with self._reading_start:
            if self._start is None:
                self._start = await in_thread(read_start, self.services.data, cwd or self.comparison.cwd, self._base)
            return self._start

    async def begin_at_start(self, home: str) -> Start:
        """Return the start for a session's new worktree, and note that the comparison has begun there."""
        start = await self.start(home)
        self.comparison.began_at = Standing(well_formed(start.target), start.commit)
        return start

    async def finish_worktree(self, worktree: Worktree, policy: Policy) -> None:
        """Run the set-up command in a new worktree, and keep the result as its base."""
        set_up_executor = executor_for_commands(self.services.executor, policy, worktree, self.services.config)
        await preparing.set_up(set_up_executor, worktree, self.services.config)
        await in_thread(snapshots.hold_base, worktree)

    def snapshot_of(self, candidate: Candidate, cwd: str, with_later_edits: bool = False) -> Snapshot:
        """Return a candidate's latest snapshot. `cwd` is where to look for a project that has moved. It blocks."""
        result = candidate.result
        data = self.services.data
        if not result.workspace.worktree:
            work = TurnTrees(candidate.base or "", candidate.tree or "")
            return own_files.as_snapshot(data, result.id, result.workspace.cwd, work, with_later_edits=with_later_edits)
        snapshot = snapshots.require(data, result.workspace.worktree, result.agent, cwd, candidate.tree)
        if with_later_edits:
            return snapshots.with_later_edits(data, snapshot)
        return snapshot

    async def has_later_edits(self, session_id: str, cwd: str) -> bool:
        """Say whether somebody has written into a candidate's files since it was last measured."""
        candidate = self.comparison.candidates[session_id]
        snapshot = await in_thread(partial(self.snapshot_of, candidate, cwd, with_later_edits=True))
        return snapshot.tree != candidate.tree

    async def count_new_commits(self) -> None:
        """Count how many commits each candidate's target has gained, and publish any change."""
        async with self._counting:
            behind = await in_thread(targets.count_behind, self.comparison.copy(), {})
            if behind != self.comparison.behind:
                self.comparison.behind = behind
                await self._save()

    # Checks.

    async def check_base(self, worktree: Worktree, cwd: str) -> None:
        """Run the check on the base while the agents work, so that the first verdict need not wait for it."""
        if self.comparison.check:
            base = await in_thread(snapshots.of_base, worktree)
            await self.checker.check_base(base, cwd)
            await self._save()

    async def weigh(self, cwd: str) -> None:
        """Set the checked candidates against each other, so that a winner can be named."""
        try:
            await self.checker.weigh(partial(self.snapshot_of, cwd=cwd))
        except Exception as error:
            self.note(f"The candidates could not be set against each other. {_in_words(error)}")
        await self._save()

    async def score(self, session: SessionView, *, shares_files: bool, even_if_failed: bool = False) -> None:
        """Make a session's latest result its candidate, and check that.

        A session that `shares_files` with another agent has no changes of its own to measure.
        """
        transcript = session.transcript
        prompt_digest = self._prompt_digests.get(session.id, "")
        turns_before = self._turns_before.get(session.id, 0)
        candidate = candidates.candidate_of(session.record, transcript, prompt_digest, turns_before)
        earlier = self.comparison.candidates.get(session.id)
        if earlier:
            candidate = replace(candidate, authors=earlier.authors)
        if earlier and session.record.worktree:
            with contextlib.suppress(StoreError):  # An open comparison does without the store.
                store = self.services.store
                candidate = await in_thread(with_successors_figures, store, session.record, transcript, candidate)
        if not (candidate.result.workspace.worktree or shares_files):
            work = await in_thread(turn_history.work_if_readable, self.services.data, transcript, session.request.cwd)
            candidate = candidates.with_work_in_own_files(candidate, work, earlier)

        has_work_to_check = candidate.result.status == "succeeded" and not candidate.result.is_plan
        await self.assess(
            comparisons.abridged(candidate),
            ".",
            runs_check=even_if_failed or has_work_to_check,
            with_later_edits=even_if_failed,
        )
        if self.comparison.retries and self.retry_prompt(session.id):
            await self.weigh(self.comparison.cwd)  # A flaky test or a blind check is no reason to send it back.

    async def check_latest(self, session_id: str, cwd: str) -> None:
        """Check a candidate again, with whatever has been written into its files since."""
        candidate = self.comparison.candidates[session_id]
        with contextlib.suppress(StoreError):  # Its pane may be closed, and its session may have gone on elsewhere.
            candidate = await in_thread(partial(caught_up, self.services.store, candidate, may_have_successor=True))
        await self.assess(candidate, cwd, with_later_edits=True)

    async def assess(
        self, candidate: Candidate, cwd: str, *, runs_check: bool = True, with_later_edits: bool = False
    ) -> None:
        """Measure a candidate's latest snapshot, check it, and put it into the comparison.

        If another assessment of it begins meanwhile, as after a further turn, only that one counts.
        """
        session_id = candidate.result.id
        assessment = object()
        self._latest_assessments[session_id] = assessment

        async def record(assessed: Candidate) -> None:
            if self._latest_assessments.get(session_id) is assessment:
                is_new = session_id not in self.comparison.candidates
                self.comparison.candidates[session_id] = assessed
                await self._save()
                if is_new:
                    await self._count_pick_again()

        command = self.comparison.check if runs_check else None
        try:
            if candidate.result.workspace.worktree or candidate.tree:
                snapshot = await in_thread(self.snapshot_of, candidate, cwd, with_later_edits)
                earlier_verdict = candidate.check
                candidate = await self._measured(candidate, snapshot, command)
                if command and earlier_verdict and not with_later_edits:
                    candidate = replace(candidate, check=earlier_verdict)
                elif command:
                    await record(candidate)  # It is unchecked for now, and stays so if we are stopped or killed.
                    candidate = await self.checker.checked(candidate, snapshot)
                    if candidate.check and not candidate.is_selection:
                        self.comparison.needs_weighing = True
            elif command:
                candidate = replace(candidate, check=Check(None, None, _NOTHING_TO_CHECK))
        except Exception as error:
            candidate = _with_problem(candidate, _in_words(error), has_check=bool(command))
        await record(candidate)
        await self.count_new_commits()

    async def _measured(self, candidate: Candidate, snapshot: Snapshot, command: str | None) -> Candidate:
        """Return the candidate with the snapshot's changes, and with what they amount to."""
        candidate = await in_thread(comparisons.measured, candidate, snapshot, command)
        change = await self.checker.read_change(candidate, snapshot)
        return replace(candidate, substance=change.substance)


async def _read_when_free(writer: ComparisonWriter) -> Comparison | None:
    """Take a comparison's lock and read it, waiting a moment if somebody has it."""
    for _ in range(_ATTEMPTS_TO_RESUME - 1):
        with contextlib.suppress(ComparisonHeld):
            return await writer.read()
        await anyio.sleep(_SECONDS_BETWEEN_ATTEMPTS)
    return await writer.read()


def _with_problem(candidate: Candidate, problem: str, *, has_check: bool) -> Candidate:
    """Return the candidate with a warning, and without a verdict."""
    result = replace(candidate.result, warnings=[*candidate.result.warnings, problem])
    check = None
    if has_check:
        check = Check(None, None, problem)
    return replace(candidate, result=result, check=check)


def _in_words(error: Exception) -> str:
    """Return an error as the user is to read it. One that is a bug of ours goes into the log too."""
    if isinstance(error, AgentShellError):
        return str(error)
    _log.error("A check failed in agentshell itself", exc_info=error)
    return f"agentshell failed: {error!r}"
