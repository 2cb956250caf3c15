"""A comparison while it runs: it isolates sessions, and scores them when they finish."""

import asyncio
import os
import time

from msgspec.structs import replace

from ..config import Config
from ..errors import AgentShellError
from ..process.command import run_shell
from ..sessions.database import StoreError
from ..sessions.record import new_id
from ..sessions.session import Session
from ..sessions.store import Store
from . import git, worktrees
from .changes import changes
from .comparison import Candidate, Check, Comparison, save_comparison
from .worktrees import Start, Worktree

MAX_STORED_PATCH = 1_000_000


class Round:
    def __init__(
        self, store: Store, config: Config, cwd: str, base: str | None = None, comparison: Comparison | None = None
    ) -> None:
        self.comparison = comparison or Comparison(id=new_id(), created=time.time(), cwd=cwd, check=config.check)
        self._store, self._config, self._base = store, config, base
        self._start: asyncio.Future[Start] | None = None
        self._base_checked: str | None = self.comparison.check if self.comparison.base_check else None
        self._turns_before: dict[str, int] = {}
        self._ephemeral = False

    def enter(self, session: Session, prompt: str) -> None:
        if session.record.comparison != self.comparison.id:
            session.record.comparison = self.comparison.id
            self._turns_before[session.id] = len(session.transcript.results)
        self.comparison.prompt = self.comparison.prompt or prompt
        self._ephemeral |= session.request.ephemeral

    async def start(self, *, afresh: bool = False) -> Start:
        """Sessions that are isolated at the same time share one reading of the user's tree."""
        if self._start is None or (afresh and self._start.done()):
            reading = asyncio.to_thread(worktrees.prepare, self.comparison.cwd, self._base, self._config.worktree.copy)
            self._start = asyncio.ensure_future(reading)
        start = await asyncio.shield(self._start)
        self.comparison.notes = start.notes
        return start

    async def _create(self, name: str, start: Start) -> tuple[Worktree, str]:
        worktree = await asyncio.to_thread(
            worktrees.create, self._store.folder, name, start, self._config.worktree.copy
        )
        inside = os.path.relpath(os.path.realpath(self.comparison.cwd), start.root)
        os.makedirs(cwd := os.path.normpath(os.path.join(worktree.path, inside)), exist_ok=True)
        return worktree, cwd

    async def _set_up(self, worktree: Worktree) -> None:
        settings = self._config.worktree
        if settings.setup:
            done = await run_shell(settings.setup, worktree.path, timeout=self._config.limits.command_seconds)
        if settings.setup or settings.copy:  # What these leave is no change of the agent's.
            worktree.base = await asyncio.to_thread(worktree.tree)
            worktree.save()
        if settings.setup and done.exit_code != 0:
            raise AgentShellError(
                f"The set-up command failed in {worktree.path}: {done.output[-1000:] or done.exit_code}"
            )

    async def isolate(self, session: Session, start: Start) -> None:
        """Give a session a worktree of its own."""
        session.claim()  # So that `clean` leaves the worktree alone.
        worktree, cwd = await self._create(f"{session.id}-{new_id()[:4]}", start)
        session.move(cwd, worktree.path, self.comparison.cwd)
        await self._set_up(worktree)

    async def _check(self, cwd: str) -> Check:
        return Check.of(await run_shell(self.comparison.check or "", cwd, timeout=self._config.limits.command_seconds))

    async def check_base(self) -> None:
        """Run the check once on the untouched base, in a worktree of its own."""
        check = self.comparison.check
        if not check or check == self._base_checked:
            return
        self._base_checked, self.comparison.base_check = check, None
        lock = self._store.lock(name := f"{self.comparison.id}-base")
        try:
            own = [each.result.workspace.worktree for each in self.comparison.candidates.values()]
            if self._start is None and (path := next(filter(None, own), None)):  # A comparison that was reopened.
                start = Start((earlier := worktrees.load(path)).root, earlier.start, [])
            else:
                start = await self.start()
            lock.acquire()
            worktree, cwd = await self._create(name, start)
            try:
                await self._set_up(worktree)
                self.comparison.base_check = await self._check(cwd)
            finally:
                await asyncio.shield(asyncio.to_thread(worktrees.remove, self._store.folder, worktree))
        except (AgentShellError, OSError) as error:
            self.comparison.base_check = Check(None, None, str(error))
        finally:
            lock.release()
        await self.save()

    async def score(self, session: Session, *, even_if_failed: bool = False) -> Candidate:
        """Measure what a session has changed, then check it. What the check leaves behind is undone."""
        results = session.transcript.results[self._turns_before.get(session.id, 0) :] or session.transcript.results
        totals = {}
        for figure in ("input_tokens", "output_tokens", "cost", "duration"):
            values = [getattr(each, figure) for each in results if each.duration is not None]
            totals[figure] = round(sum(values), 10) if values and None not in values else None
        totals["time_to_first_text"] = next(filter(None, (each.time_to_first_text for each in results)), None)
        tools = [tool for each in results for tool in each.tools]
        candidate = Candidate(replace(results[-1], response=session.transcript.response(), tools=tools, **totals))
        checks = self.comparison.check and (even_if_failed or candidate.result.status == "succeeded")
        try:
            if path := session.record.worktree:
                await asyncio.to_thread(_measure, candidate, worktrees.load(path))
            if checks and path and candidate.tree:
                unfinished = Check(None, None, "It has not finished.")  # This stands if the user stops it.
                self.comparison.candidates[session.id] = replace(candidate, check=unfinished)
                try:
                    candidate.check = await self._check(session.request.cwd)
                finally:
                    await asyncio.shield(asyncio.to_thread(git.restore, path, candidate.tree))
            elif checks:
                candidate.check = Check(None, None, "It has no worktree of its own to check.")
        except AgentShellError as error:
            candidate.check = candidate.check or (Check(None, None, str(error)) if checks else None)
            candidate.result = replace(candidate.result, warnings=[*candidate.result.warnings, str(error)])
        self.comparison.candidates[session.id] = candidate
        await self.save()
        return candidate

    async def save(self) -> None:
        try:
            if self.comparison.candidates and not self._ephemeral:
                await asyncio.to_thread(save_comparison, self._store, self.comparison)
        except StoreError as error:
            self.comparison.notes = list(dict.fromkeys([*self.comparison.notes, f"Not saved. {error}"]))


def _measure(candidate: Candidate, worktree: Worktree) -> None:
    candidate.base, candidate.tree = worktree.base, worktree.tree()
    candidate.changes = changes(worktree.path, worktree.base, candidate.tree)
    patch = git.patch(worktree.path, worktree.base, candidate.tree).decode(errors="replace")
    cut = "\n[… the rest is left out: save the patch to get it whole …]\n"
    candidate.patch = patch if len(patch) <= MAX_STORED_PATCH else patch[:MAX_STORED_PATCH] + cut
