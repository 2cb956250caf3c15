"""A task's comparison while it runs: it makes worktrees, and measures and checks each candidate's snapshots."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Callable, Iterator

import anyio
from msgspec.structs import replace

from ..checks.runner import CheckRunner
from ..model.checks import Check, Sight
from ..model.comparison import Candidate, Comparison
from ..model.errors import AgentShellError, StoreError, UsageError
from ..model.record import new_id
from ..model.result import Result
from ..model.views import SessionView
from ..store import comparisons
from ..system.threads import even_if_cancelled, in_thread
from ..workspace import preparing, snapshots
from ..workspace.snapshots import Snapshot
from ..workspace.start import Start, read_start
from ..workspace.worktrees import Worktree
from .services import Services

_SUREST_LAST: tuple[Sight, ...] = ("unknown", "doubtful", "blind", "sees")
_log = logging.getLogger(__name__)


class Contest:
    """`base` is where worktrees start, if not from the user's present files."""

    def __init__(
        self,
        services: Services,
        comparison: Comparison,
        base: str | None = None,
        on_change: "Callable[[Contest], None]" = lambda _: None,
    ) -> None:
        self.comparison = comparison
        self._services, self._base, self._on_change = services, base, on_change
        self._start: Start | None = None
        self._reading, self._saving = anyio.Lock(), anyio.Lock()
        self._runner: CheckRunner | None = None
        self._turns_before: dict[str, int] = {}
        self._tasks = {session: each.task for session, each in comparison.candidates.items()}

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
        self.comparison.picked = session_id
        self._on_change(self)

    def set_check(self, command: str | None) -> None:
        """The verdicts of another command no longer stand."""
        comparison = self.comparison
        if command != comparison.check:
            unchecked = Check(None, None, "The check has changed.", pending=True) if command else None
            comparison.candidates = {key: replace(each, check=unchecked) for key, each in comparison.candidates.items()}
        comparison.check, comparison.base_check, comparison.sight, self._runner = command, None, "unknown", None
        self._on_change(self)

    # Worktrees.

    def forget_start(self) -> None:
        self._start = None

    async def start(self, cwd: str | None = None) -> Start:
        async with self._reading:
            start = self._start or await in_thread(read_start, cwd or self.comparison.cwd, self._base)
            self._start = start
        return start

    async def make_worktree(self, session_id: str, home: str) -> tuple[Worktree, str, list[str]]:
        """The worktree, the counterpart of `home` in it, and notes for the user."""
        services, start, name = self._services, await self.start(home), f"{session_id}-{new_id()[:4]}"
        worktree, notes = await in_thread(
            preparing.create, services.data, name, start, home, services.config, self.comparison.check
        )
        cwd = os.path.normpath(os.path.join(worktree.path, os.path.relpath(os.path.realpath(home), start.root)))
        os.makedirs(cwd, exist_ok=True)
        return worktree, cwd, notes

    async def finish_worktree(self, worktree: Worktree) -> None:
        await preparing.set_up(self._services.executor, worktree, self._services.config)
        await in_thread(snapshots.hold_base, worktree)

    # Checks.

    @contextlib.contextmanager
    def _claim(self, worktree_id: str) -> Iterator[None]:
        lock = self._services.store.lock(worktree_id)
        try:
            lock.acquire()
        except OSError as error:
            raise AgentShellError(f"Cannot prepare the check: {error}.") from None
        try:
            yield
        finally:
            lock.release()

    def _runner_for(self, command: str, cwd: str, worktree: str) -> CheckRunner:
        if self._runner is None:
            services, folder = self._services, os.path.relpath(cwd, worktree)
            self._runner = CheckRunner(services.executor, services.data, services.config, command, folder, self._claim)
        return self._runner

    async def check_base(self, worktree: Worktree, cwd: str) -> None:
        """While the agents work, so that the first verdict need not wait for it."""
        if command := self.comparison.check:
            runner = self._runner_for(command, cwd, worktree.path)
            run = await runner.run_base(await in_thread(snapshots.of_base, worktree))
            if runner is self._runner and self.comparison.base_check is None:
                self.comparison.base_check = run.as_check()
                await self._save()

    async def score(self, session: SessionView, *, even_if_failed: bool = False) -> None:
        transcript = session.transcript
        results = transcript.results[self._turns_before.get(session.id, 0) :] or transcript.results
        candidate = Candidate(
            summed(results, transcript.response()),
            task=self._tasks.get(session.id, ""),
            number=session.record.position + 1,
        )
        is_checked = even_if_failed or candidate.result.status == "succeeded"
        await self._assess(
            comparisons.abridged(candidate), self.comparison.check if is_checked else None, ".", even_if_failed
        )

    async def check_latest(self, session_id: str, cwd: str) -> None:
        await self._assess(self.comparison.candidates[session_id], self.comparison.check, cwd, with_later_edits=True)

    async def _assess(self, candidate: Candidate, command: str | None, cwd: str, with_later_edits: bool) -> None:
        """Measure a candidate's latest snapshot, then check it."""
        result, data = candidate.result, self._services.data
        try:
            if path := result.workspace.worktree:
                snapshot = await in_thread(snapshots.require, data, path, result.agent, cwd, candidate.tree)
                if with_later_edits:
                    snapshot = await in_thread(snapshots.with_later_edits, data, snapshot)
                candidate = await in_thread(comparisons.measured, candidate, snapshot, command)
                if command:
                    # It is unchecked for now, and stays so if we are stopped or killed.
                    self.comparison.candidates[result.id] = candidate
                    await self._save()
                    candidate = await self._checked(candidate, snapshot, command)
            elif command:
                candidate = replace(candidate, check=Check(None, None, "It has no worktree of its own to check."))
        except Exception as error:
            if not isinstance(error, AgentShellError):
                _log.exception("Checking session %s failed in agentshell itself", result.id)
            problem = str(error) if isinstance(error, AgentShellError) else f"agentshell failed: {error!r}"
            warned = replace(result, warnings=[*result.warnings, problem])
            candidate = replace(candidate, result=warned, check=Check(None, None, problem) if command else None)
        self.comparison.candidates[result.id] = candidate
        await self._save()

    async def _checked(self, candidate: Candidate, snapshot: Snapshot, command: str) -> Candidate:
        comparison = self.comparison
        if command != comparison.check:  # The user has set another check meanwhile.
            return (
                await self._checked(candidate, snapshot, comparison.check)
                if comparison.check
                else replace(candidate, check=None)
            )
        runner = self._runner_for(command, candidate.result.workspace.cwd, snapshot.path)
        check, finding = await runner.check(snapshot, candidate.number, probing=comparison.sight != "sees")
        if command != comparison.check:
            return await self._checked(candidate, snapshot, command)
        comparison.base_check = (await runner.run_base(snapshot)).as_check()
        comparison.sight = max(comparison.sight, finding.sight, key=_SUREST_LAST.index)
        return replace(candidate, check=check, never_loaded=finding.never_loaded)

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


def summed(results: list[Result], response: str) -> Result:
    """The last result, with the figures and tools of all."""
    totals = {}
    for figure in ("input_tokens", "output_tokens", "cost", "duration"):
        values = [getattr(each, figure) for each in results if each.duration is not None]
        totals[figure] = round(sum(values), 10) if values and None not in values else None
    totals["time_to_first_text"] = next(filter(None, (each.time_to_first_text for each in results)), None)
    tools = [tool for each in results for tool in each.tools]
    return replace(results[-1], response=response, tools=tools, **totals)
