"""A task's comparison while it runs: it makes worktrees, and measures and checks each candidate's snapshots."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence

import anyio
from msgspec.structs import replace

from ...agents import planning
from ...checks.taking_tests import with_tests_of
from ...model.by_test import tests_to_take
from ...model.checks import Check
from ...model.comparison import SELECTION, Candidate, Comparison, require_retries
from ...model.diffs import Part
from ...model.errors import AgentShellError, StoreError, UsageError
from ...model.feedback import Comment, failure_prompt
from ...model.record import new_id
from ...model.result import Result, TurnTrees, Workspace
from ...model.rules import Policy
from ...model.text import fenced, plural
from ...model.views import SessionView
from ...sandbox.commands import executor_for_commands, policy_for_checks
from ...store import comparisons
from ...system.threads import even_if_cancelled, in_thread
from ...workspace.apply import selecting
from ...workspace.git.changes import changes
from ...workspace.turns import own_files
from ...workspace.worktree import preparing, snapshots
from ...workspace.worktree.snapshots import Snapshot
from ...workspace.worktree.start import Start, read_start
from ...workspace.worktree.worktrees import Worktree
from ..services import Services
from ..session import turn_history
from .checking import ComparisonChecker

_NOTHING_TO_CHECK = "No changes of its own are known: it wrote nothing, shares its files, or is not in a repository."
_log = logging.getLogger(__name__)


class ComparisonRunner:
    """`base` is where worktrees start, if not from the user's present files."""

    def __init__(
        self,
        services: Services,
        comparison: Comparison,
        base: str | None = None,
        on_change: "Callable[[ComparisonRunner], None]" = lambda _: None,
    ) -> None:
        self.comparison = comparison
        self._services, self._base, self._on_change = services, base, on_change
        self._start: Start | None = None
        self._reading, self._saving = anyio.Lock(), anyio.Lock()
        self._checker = ComparisonChecker(services, comparison, lambda: on_change(self))
        self._turns_before: dict[str, int] = {}
        self._tasks = {session: each.prompt_digest for session, each in comparison.candidates.items()}

    async def close(self) -> None:
        """Remove the worktrees in which its check has run, once the runs under way have ended."""
        await self._checker.close()

    def enter(self, session: SessionView, prompt: str) -> None:
        comparison = self.comparison
        if session.record.comparison != comparison.id:
            self._turns_before[session.id] = len(session.transcript.results)
        salted = f"{comparison.id} {' '.join(prompt.split())}".encode(errors="replace")
        self._tasks.setdefault(session.id, hashlib.sha256(salted).hexdigest()[:12])
        comparison.prompt = comparison.prompt or prompt
        comparison.ephemeral |= session.request.ephemeral
        self._on_change(self)

    def note(self, note: str) -> None:
        if note not in self.comparison.notes:
            self.comparison.notes = [*self.comparison.notes, note]
            self._on_change(self)

    async def pick(self, session_id: str) -> None:
        if session_id not in self.comparison.candidates:
            raise UsageError(f"Session {session_id} is no candidate of this comparison.")
        self.show_picked(session_id)
        await in_thread(comparisons.record_pick, self._services.store, self.comparison.copy(), session_id)

    def show_picked(self, session_id: str) -> None:
        self.comparison.picked = self.comparison.credited(session_id)
        self._on_change(self)

    async def change_comments(self, add: Sequence[Comment] = (), remove: Sequence[str] = ()) -> None:
        going = {*remove, *(each.id for each in add)}
        self.comparison.comments = [*(each for each in self.comparison.comments if each.id not in going), *add]
        await self._save()

    async def set_retries(self, retries: int) -> None:
        self.comparison.retries = require_retries(retries)
        await self._save()

    def retry_prompt(self, session_id: str) -> str | None:
        """None unless its check has failed in a way that stands against applying its work."""
        candidate, command = self.comparison.shown(session_id), self.comparison.check
        if command and candidate.check and candidate.check.passed is False and not candidate.good:
            return failure_prompt(command, candidate.check)
        return None

    def set_sandbox(self, policies: Sequence[Policy]) -> None:
        """Confine the checks as the most confined of these policies is, with the denies of all."""
        policy = policy_for_checks(policies or [Policy()])
        policy, _ = planning.with_repository(policy, self.comparison.cwd)
        if policy != self.comparison.sandbox:
            self.comparison.sandbox = policy
            self._checker.start_afresh()

    def set_check(self, command: str | None) -> None:
        """The verdicts of another command no longer stand."""
        comparison = self.comparison
        if command != comparison.check:
            unchecked = Check(None, None, "The check has changed.", pending=True) if command else None
            comparison.candidates = {key: replace(each, check=unchecked) for key, each in comparison.candidates.items()}
        comparison.check = command
        comparison.base_check = None
        comparison.sight = "unknown"
        comparison.flaky = []
        comparison.needs_weighing = False
        self._checker.start_afresh()
        self._on_change(self)

    # Worktrees.

    def forget_start(self) -> None:
        self._start = None

    async def start(self, cwd: str | None = None) -> Start:
        async with self._reading:
            self._start = self._start or await in_thread(
                lambda: read_start(self._services.data, cwd or self.comparison.cwd, self._base)
            )
            return self._start

    async def make_worktree(self, session_id: str, home: str) -> tuple[Worktree, str, list[str]]:
        """The worktree, the counterpart of `home` in it, and notes for the user."""
        services, start, name = self._services, await self.start(home), f"{session_id}-{new_id()[:4]}"
        worktree, notes = await in_thread(
            preparing.create, services.data, name, start, home, services.config, self.comparison.check
        )
        cwd = os.path.normpath(os.path.join(worktree.path, os.path.relpath(os.path.realpath(home), start.root)))
        os.makedirs(cwd, exist_ok=True)
        return worktree, cwd, notes

    async def finish_worktree(self, worktree: Worktree, policy: Policy) -> None:
        set_up_executor = executor_for_commands(self._services.executor, policy, worktree, self._services.config)
        await preparing.set_up(set_up_executor, worktree, self._services.config)
        await in_thread(snapshots.hold_base, worktree)

    # Checks.

    async def check_base(self, worktree: Worktree, cwd: str) -> None:
        """Run the check on the base while the agents work, so that the first verdict need not wait for it."""
        if self.comparison.check:
            await self._checker.check_base(await in_thread(snapshots.of_base, worktree), cwd)
            await self._save()

    async def weigh(self, cwd: str) -> None:
        """Set the checked candidates against each other, so that a winner can be named."""
        try:
            await self._checker.weigh(lambda candidate: self._snapshot_of(candidate, cwd, False))
        except Exception as error:
            self.note(f"The candidates could not be set against each other. {_in_words(error)}")
        await self._save()

    async def score(self, session: SessionView, *, shares_files: bool, even_if_failed: bool = False) -> None:
        """One that `shares_files` with another agent has no changes of its own to measure."""
        transcript = session.transcript
        results = transcript.results[self._turns_before.get(session.id, 0) :] or transcript.results
        candidate = Candidate(
            replace(summed(results, transcript.response()), final_text=transcript.final_text()),
            prompt_digest=self._tasks.get(session.id, ""),
            number=session.record.position + 1,
            rounds=sum(each.duration is not None for each in results) or 1,
        )
        if not (candidate.result.workspace.worktree or shares_files):
            work = await in_thread(turn_history.work_if_readable, self._services.data, transcript, session.request.cwd)
            candidate = _in_own_files(candidate, work, self.comparison.candidates.get(session.id))
        is_checked = even_if_failed or (candidate.result.status == "succeeded" and not candidate.result.is_plan)
        await self._assess(
            comparisons.abridged(candidate), self.comparison.check if is_checked else None, ".", even_if_failed
        )

        if self.comparison.retries and self.retry_prompt(session.id):
            await self.weigh(self.comparison.cwd)  # A flaky test or a blind check is no reason to send it back.

    async def check_latest(self, session_id: str, cwd: str) -> None:
        await self._assess(self.comparison.candidates[session_id], self.comparison.check, cwd, with_later_edits=True)

    async def has_later_edits(self, session_id: str, cwd: str) -> bool:
        candidate = self.comparison.candidates[session_id]
        return (await in_thread(self._snapshot_of, candidate, cwd, True)).tree != candidate.tree

    async def select(self, parts: Sequence[Part], cwd: str) -> str:
        """Make a candidate of these parts, check it, and return its id."""
        chosen = dict.fromkeys(part.candidate for part in parts)
        sources = {key: await self._snapshot_in_worktree(key, cwd) for key in chosen}
        return await self._add_selection(parts, sources, _described(parts), cwd)

    async def select_with_tests(self, session_id: str, cwd: str) -> str:
        """Make a candidate of one's work and of its rivals' tests that it passes, check it, and return its id."""
        comparison = self.comparison
        wanted = tests_to_take(comparison.shown(session_id), comparison.rivals(session_id))
        if not wanted:
            raise UsageError("No rival has a test that this candidate passes and lacks.")
        snapshot = await self._snapshot_in_worktree(session_id, cwd)
        tree = snapshot.tree
        for author_id, names in wanted.items():
            author = comparison.candidates[author_id]
            change = await self._checker.read_change(author, await self._snapshot_in_worktree(author_id, cwd))
            assert author.check is not None
            tree = await in_thread(with_tests_of, tree, change, author.check, names)
        changed = await in_thread(changes, snapshot.objects, snapshot.base, tree)
        parts = [Part(session_id, tree, path) for path in changed.files]
        taken = "\n".join(name for names in wanted.values() for name in names)
        description = f"All of one candidate's work, with these tests by its rivals:\n\n{fenced(taken)}"
        return await self._add_selection(parts, {session_id: replace(snapshot, tree=tree)}, description, cwd)

    async def _snapshot_in_worktree(self, session_id: str, cwd: str) -> Snapshot:
        candidate = self.comparison.candidates[session_id]
        if not candidate.result.workspace.worktree:
            raise UsageError("This agent worked in your own files, so its changes are there already.")
        return await in_thread(self._snapshot_of, candidate, cwd, False)

    async def _add_selection(
        self, parts: Sequence[Part], sources: dict[str, Snapshot], description: str, cwd: str
    ) -> str:
        selection = await in_thread(selecting.select, self._services.data, parts, sources)
        first = self.comparison.candidates[parts[0].candidate]
        folder = os.path.relpath(first.result.workspace.cwd, first.result.workspace.worktree)
        earlier = sum(each.is_selection for each in self.comparison.candidates.values())
        result = Result(
            id=selection.session,
            agent=SELECTION,
            model_requested=str(earlier + 1) if earlier else None,  # So that each has a label of its own.
            status="succeeded",
            response=description,
            workspace=Workspace(os.path.normpath(os.path.join(selection.path, folder)), selection.path),
        )
        number = max(each.number for each in self.comparison.candidates.values()) + 1
        candidate = Candidate(result, prompt_digest=first.prompt_digest, number=number, sources=list(sources))
        await self._assess(candidate, self.comparison.check, cwd, with_later_edits=False)
        return result.id

    def _snapshot_of(self, candidate: Candidate, cwd: str, with_later_edits: bool) -> Snapshot:
        result, data = candidate.result, self._services.data
        if path := result.workspace.worktree:
            snapshot = snapshots.require(data, path, result.agent, cwd, candidate.tree)
            return snapshots.with_later_edits(data, snapshot) if with_later_edits else snapshot
        work = TurnTrees(candidate.base or "", candidate.tree or "")
        return own_files.as_snapshot(data, result.id, result.workspace.cwd, work, with_later_edits=with_later_edits)

    async def _assess(self, candidate: Candidate, command: str | None, cwd: str, with_later_edits: bool) -> None:
        """Measure a candidate's latest snapshot, then check it."""
        result = candidate.result
        try:
            if result.workspace.worktree or candidate.tree:
                snapshot = await in_thread(self._snapshot_of, candidate, cwd, with_later_edits)
                standing_verdict = candidate.check if command and not with_later_edits else None
                candidate = await in_thread(comparisons.measured, candidate, snapshot, command)
                change = await self._checker.read_change(candidate, snapshot)
                candidate = replace(candidate, substance=change.substance)
                if standing_verdict:
                    candidate = replace(candidate, check=standing_verdict)
                elif command:
                    # It is unchecked for now, and stays so if we are stopped or killed.
                    self.comparison.candidates[result.id] = candidate
                    await self._save()
                    candidate = await self._checker.checked(candidate, snapshot)
                    self.comparison.needs_weighing |= candidate.check is not None and not candidate.is_selection
            elif command:
                candidate = replace(candidate, check=Check(None, None, _NOTHING_TO_CHECK))
        except Exception as error:
            problem = _in_words(error)
            warned = replace(result, warnings=[*result.warnings, problem])
            candidate = replace(candidate, result=warned, check=Check(None, None, problem) if command else None)
        self.comparison.candidates[result.id] = candidate
        await self._save()

    async def _save(self) -> None:
        comparison = self.comparison
        self._on_change(self)
        has_work = any(each.tree for each in comparison.candidates.values())
        if comparison.candidates and (has_work or not comparison.ephemeral):
            try:
                async with self._saving:
                    await even_if_cancelled(comparisons.save_comparison, self._services.store, comparison.copy())
            except StoreError as error:
                self.note(f"Not saved. {error}")


def _in_words(error: Exception) -> str:
    """Return an error as the user is to read it. One that is a bug of ours goes into the log too."""
    if isinstance(error, AgentShellError):
        return str(error)
    _log.error("A check failed in agentshell itself", exc_info=error)
    return f"agentshell failed: {error!r}"


def _in_own_files(candidate: Candidate, work: TurnTrees | None, earlier: Candidate | None) -> Candidate:
    """Give the candidate the agent's own changes in the user's files. A turn that changed nothing keeps the verdict."""
    if work is None:
        return candidate
    if earlier and earlier.base and earlier.tree and candidate.result.trees is None:
        work = TurnTrees(earlier.base, earlier.tree)  # It may have been checked with the user's later edits.
    candidate = replace(candidate, base=work.before, tree=work.after, check=None)
    if earlier and earlier.tree == work.after and earlier.check and earlier.check.passed is not None:
        return replace(candidate, check=earlier.check)
    return candidate


def _described(parts: Sequence[Part]) -> str:
    """In place of an answer. It names no agent, since the comparison may be blind."""
    lines = [f"{part.path}: {'whole' if part.hunks is None else plural(len(part.hunks), 'hunk')}" for part in parts]
    return "You chose these parts:\n\n" + fenced("\n".join(lines))


def summed(results: list[Result], response: str) -> Result:
    """The last result, with the figures and tools of all."""
    totals = {}
    for figure in ("input_tokens", "output_tokens", "cost", "duration"):
        values = [getattr(each, figure) for each in results if each.duration is not None]
        totals[figure] = round(sum(values), 10) if values and None not in values else None
    totals["time_to_first_text"] = next(filter(None, (each.time_to_first_text for each in results)), None)
    tools = [tool for each in results for tool in each.tools]
    return replace(results[-1], response=response, tools=tools, **totals)
