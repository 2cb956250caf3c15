"""A comparison while it runs: it isolates sessions, and scores them when they finish."""

import asyncio
import contextlib
import hashlib
import os
import time
from collections.abc import Iterator

from msgspec.structs import replace

from ..blocking import finish_in_thread
from ..checks.runner import CheckRunner
from ..checks.sight import Sight
from ..checks.verdict import Check
from ..config import Config
from ..errors import AgentShellError
from ..result import Result
from ..sessions.database import StoreError
from ..sessions.record import new_id
from ..sessions.session import Session
from ..sessions.store import Store
from ..workspace import preparing, snapshots
from ..workspace.snapshots import Snapshot
from ..workspace.start import Start, read_start
from ..workspace.worktrees import Worktree
from . import storage
from .comparison import Candidate, Comparison

_SUREST_LAST: tuple[Sight, ...] = ("unknown", "doubtful", "blind", "sees")


class Round:
    def __init__(
        self, store: Store, config: Config, cwd: str, base: str | None = None, comparison: Comparison | None = None
    ) -> None:
        self.comparison = comparison or Comparison(id=new_id(), created=time.time(), cwd=cwd, check=config.check)
        self._store, self._config, self._base = store, config, base
        self._start: asyncio.Future[Start] | None = None
        self._runner: CheckRunner | None = None
        self._turns_before: dict[str, int] = {}
        self._tasks = {session: each.task for session, each in self.comparison.candidates.items()}

    def enter(self, session: Session, prompt: str) -> None:
        if session.record.comparison != self.comparison.id:
            session.record.comparison = self.comparison.id
            self._turns_before[session.id] = len(session.transcript.results)
        salted = f"{self.comparison.id} {' '.join(prompt.split())}".encode(errors="replace")
        self._tasks.setdefault(session.id, hashlib.sha256(salted).hexdigest()[:12])
        self.comparison.prompt = self.comparison.prompt or prompt
        self.comparison.ephemeral |= session.request.ephemeral
        if session.record.worktree:
            session.request = replace(session.request, check=self.comparison.check)

    def set_check(self, command: str | None) -> None:
        """The verdicts of another command no longer stand."""
        comparison = self.comparison
        if command != comparison.check:
            unchecked = Check(None, None, "The check has changed.", pending=True) if command else None
            comparison.candidates = {key: replace(each, check=unchecked) for key, each in comparison.candidates.items()}
        comparison.check, comparison.base_check, comparison.sight, self._runner = command, None, "unknown", None

    async def start(self, *, afresh: bool = False) -> Start:
        """Sessions that are isolated at the same time share one reading of the user's tree."""
        if self._start is None or (afresh and self._start.done()):
            self._start = asyncio.ensure_future(asyncio.to_thread(read_start, self.comparison.cwd, self._base))
        return await asyncio.shield(self._start)

    async def isolate(self, session: Session, start: Start) -> Worktree:
        """Give a session a worktree of its own. Its dependencies follow while the agent starts."""
        session.claim()  # So that `clean` leaves the worktree alone.
        comparison, name = self.comparison, f"{session.id}-{new_id()[:4]}"
        worktree, notes = await finish_in_thread(
            preparing.create, self._store.folder, name, start, comparison.cwd, self._config, comparison.check
        )
        inside = os.path.relpath(os.path.realpath(comparison.cwd), start.root)
        os.makedirs(cwd := os.path.normpath(os.path.join(worktree.path, inside)), exist_ok=True)
        workplace = session.move_into(worktree, cwd, comparison.cwd, self._note)
        for note in notes:
            self._note(note)
            session.warn(note)
        if session.record.comparison == comparison.id:
            session.request = replace(session.request, check=comparison.check)
        if self._config.worktree.setup:
            workplace.start_copying()
            await workplace.copied()
            await preparing.set_up(worktree, self._config)
        await finish_in_thread(snapshots.hold_base, worktree)
        return worktree

    def _note(self, note: str) -> None:
        self.comparison.notes = list(dict.fromkeys([*self.comparison.notes, note]))

    @contextlib.contextmanager
    def _claim(self, worktree_id: str) -> Iterator[None]:
        lock = self._store.lock(worktree_id)
        lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _runner_for(self, command: str, cwd: str, worktree: str) -> CheckRunner:
        if self._runner is None:
            folder = os.path.relpath(cwd, worktree)
            self._runner = CheckRunner(self._store.folder, self._config, command, folder, self._claim)
        return self._runner

    async def check_base(self, worktree: Worktree, cwd: str) -> None:
        """While the agents work, so that the first verdict need not wait for it."""
        if command := self.comparison.check:
            runner = self._runner_for(command, cwd, worktree.path)
            run = await runner.run_base(snapshots.of_base(worktree))
            if runner is self._runner:
                self.comparison.base_check = self.comparison.base_check or Check.of(run)
                await self.save()

    async def score(self, session: Session, *, even_if_failed: bool = False) -> Candidate:
        results = session.transcript.results[self._turns_before.get(session.id, 0) :] or session.transcript.results
        candidate = Candidate(
            summed(results, session.transcript.response()),
            task=self._tasks.get(session.id, ""),
            number=session.record.position + 1,
        )
        return await self.assess(candidate, even_if_failed=even_if_failed)

    async def assess(self, candidate: Candidate, *, even_if_failed: bool, with_later_edits: bool = False) -> Candidate:
        """Measure a candidate's latest snapshot, then check it."""
        comparison, result, data = self.comparison, candidate.result, self._store.folder
        command = comparison.check if even_if_failed or result.status == "succeeded" else None
        try:
            if path := result.workspace.worktree:
                snapshot = await finish_in_thread(snapshots.require, data, path, result.agent, ".", candidate.tree)
                if with_later_edits:
                    snapshot = await finish_in_thread(snapshots.with_later_edits, data, snapshot)
                candidate = await finish_in_thread(storage.measured, candidate, snapshot, command)
                comparison.candidates[result.id] = candidate  # Unchecked, which stands if we are stopped or killed.
                await self.save()
                if command:
                    candidate = await self._checked(candidate, snapshot, command)
            elif command:
                candidate = replace(candidate, check=Check(None, None, "It has no worktree of its own to check."))
        except AgentShellError as error:
            warned = replace(result, warnings=[*result.warnings, str(error)])
            candidate = replace(candidate, result=warned, check=Check(None, None, str(error)) if command else None)
        comparison.candidates[result.id] = candidate
        await self.save()
        return candidate

    async def _checked(self, candidate: Candidate, snapshot: Snapshot, command: str) -> Candidate:
        comparison = self.comparison
        runner = self._runner_for(command, candidate.result.workspace.cwd, snapshot.path)
        check, finding = await runner.check(snapshot, candidate.number, probing=comparison.sight != "sees")
        if runner is not self._runner:  # The user has set another check meanwhile.
            return await self._checked(candidate, snapshot, comparison.check) if comparison.check else candidate
        comparison.base_check = Check.of(await runner.run_base(snapshot))
        comparison.sight = max(comparison.sight, finding.sight, key=_SUREST_LAST.index)
        return replace(candidate, check=check, never_loaded=finding.never_loaded)

    async def save(self) -> None:
        has_work = any(each.tree for each in self.comparison.candidates.values())
        try:
            if self.comparison.candidates and (has_work or not self.comparison.ephemeral):
                await finish_in_thread(storage.save_comparison, self._store, self.comparison)
        except StoreError as error:
            self._note(f"Not saved. {error}")


def summed(results: list[Result], response: str) -> Result:
    """The last result, with the figures and tools of all."""
    totals = {}
    for figure in ("input_tokens", "output_tokens", "cost", "duration"):
        values = [getattr(each, figure) for each in results if each.duration is not None]
        totals[figure] = round(sum(values), 10) if values and None not in values else None
    totals["time_to_first_text"] = next(filter(None, (each.time_to_first_text for each in results)), None)
    tools = [tool for each in results for tool in each.tools]
    return replace(results[-1], response=response, tools=tools, **totals)
