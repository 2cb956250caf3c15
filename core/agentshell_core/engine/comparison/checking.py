"""Running a comparison's check: on the base, on each candidate, and on the candidates against each other."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterator

import anyio
from msgspec.structs import replace

from ...checks import examining, weighing
from ...checks.entry import Entry
from ...checks.flakiness import Confirmed
from ...checks.reading.change import SortedChange, sort_change
from ...checks.reading.settings import scripts_of
from ...checks.runner import CheckRunner, CheckSettings, Code
from ...checks.verdict import check_of_base
from ...model.checks import Check, CheckProgress
from ...model.comparison import Candidate, Comparison
from ...model.errors import AgentShellError
from ...system.threads import Wakeup, in_thread
from ...workspace.worktree.snapshots import Snapshot
from ..services import Services


class ComparisonChecker:
    """Fills in a comparison's verdicts, and calls `on_change` when its progress has changed. Call `close` at the end.

    It keeps the worktree in which the base was built, so that later turns are checked as quickly as the first.
    """

    def __init__(self, services: Services, comparison: Comparison, on_change: Callable[[], None]) -> None:
        self._services = services
        self._comparison = comparison
        self._on_change = on_change
        self._runner: CheckRunner | None = None
        self._retired: list[CheckRunner] = []  # Those of earlier checks, which may still have a run under way.
        self._users = 0
        self._became_idle = Wakeup()
        self._weighing = anyio.Lock()
        self._confirmed: Confirmed = set()
        self._changes: dict[str, SortedChange] = {}  # Each candidate's latest, by its id.

    def start_afresh(self) -> None:
        """Forget the runs so far, because the check or its sandbox has changed."""
        if self._runner:
            self._retired.append(self._runner)
        self._runner = None
        self._confirmed = set()
        self._changes = {}

    async def close(self) -> None:
        """Wait for the runs under way, and remove the check's worktrees."""
        with anyio.CancelScope(shield=True):
            await self._became_idle.until(lambda: self._users == 0)
            self.start_afresh()
            await self._close_retired()

    async def _close_retired(self) -> None:
        while self._retired:
            await self._retired.pop().close()

    @contextlib.asynccontextmanager
    async def _using_runner(self, command: str, cwd: str, snapshot: Snapshot) -> AsyncIterator[CheckRunner]:
        if self._runner is None:
            services = self._services
            settings = CheckSettings(
                command=command,
                folder=os.path.relpath(cwd, snapshot.path),
                data=services.data,
                config=services.config,
                executor=services.executor,
                sandbox=self._comparison.sandbox,
                claim=self._claim,
            )
            self._runner = CheckRunner(settings, self._show_progress)
        self._users += 1
        try:
            yield self._runner
        finally:
            if self._users == 1:
                await self._close_retired()
            self._users -= 1
            self._became_idle.notify()

    def _show_progress(self, progress: CheckProgress | None) -> None:
        self._comparison.progress = progress
        self._on_change()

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

    async def read_change(self, candidate: Candidate, snapshot: Snapshot) -> SortedChange:
        """Return a candidate's change, sorted into code, tests and the check's settings."""
        change = self._changes.get(candidate.result.id)
        if change is None or (change.base, change.tree) != (snapshot.base, snapshot.tree):
            folder = os.path.relpath(candidate.result.workspace.cwd, snapshot.path)
            command = self._comparison.check
            scripts = scripts_of(command, folder) if command else set()
            change = await in_thread(sort_change, snapshot.objects, snapshot.base, snapshot.tree, scripts)
            self._changes[candidate.result.id] = change
        return change

    async def check_base(self, snapshot: Snapshot, cwd: str) -> None:
        """Run the check on the base of a worktree in which an agent works at `cwd`."""
        command = self._comparison.check
        if command:
            async with self._using_runner(command, cwd, snapshot) as runner:
                run = await runner.run_base(snapshot)
                if runner is self._runner:
                    self._comparison.base_check = check_of_base(run)

    async def checked(self, candidate: Candidate, snapshot: Snapshot) -> Candidate:
        """Return the candidate with the verdict of the comparison's check, also if the user sets another meanwhile."""
        comparison = self._comparison
        while comparison.check:
            command = comparison.check
            change = await self.read_change(candidate, snapshot)
            async with self._using_runner(command, candidate.result.workspace.cwd, snapshot) as runner:
                code = Code(snapshot, change, candidate.result.id, candidate.number)
                check = await examining.examine(runner, code, change)
                base = await runner.run_base(snapshot)
            if command == comparison.check:
                comparison.base_check = check_of_base(base)
                self._give_own_tests_another_chance(check)
                return replace(candidate, check=check.without_flaky(comparison.flaky), substance=change.substance)
        return replace(candidate, check=None)

    def _give_own_tests_another_chance(self, check: Check) -> None:
        """Stop leaving out the flaky tests that a candidate wrote, since its new work may have steadied them."""
        written = check.standing.written if check.standing else []
        self._comparison.flaky = [name for name in self._comparison.flaky if name not in written]

    async def weigh(self, snapshot_of: Callable[[Candidate], Snapshot]) -> None:
        """Set the checked candidates against each other, if one was checked since that was last done."""
        comparison = self._comparison
        async with self._weighing:
            if not comparison.needs_weighing:
                return
            command = comparison.check
            before = {key: each for key, each in comparison.candidates.items() if _takes_part(each)}
            snapshots = await in_thread(_snapshots_of, before, snapshot_of)
            if command and snapshots:
                first = next(iter(snapshots))
                async with self._using_runner(command, before[first].result.workspace.cwd, snapshots[first]) as runner:
                    await self._weigh(runner, before, snapshots)
                    await runner.remove_own_worktrees()
            # One that was checked meanwhile has not been weighed.
            now = {key: each for key, each in comparison.candidates.items() if _takes_part(each)}
            comparison.needs_weighing = any(each is not before.get(key) for key, each in now.items())

    async def _weigh(self, runner: CheckRunner, before: dict[str, Candidate], snapshots: dict[str, Snapshot]) -> None:
        """Weigh the candidates, and put each that has not changed meanwhile into the comparison and into `before`."""
        comparison = self._comparison
        entries_by_task: dict[str, list[Entry]] = {}
        for key, snapshot in snapshots.items():
            candidate = before[key]
            assert candidate.check is not None
            change = await self.read_change(candidate, snapshot)
            code = Code(snapshot, change, key, candidate.number)
            entry = Entry(key, code, change, candidate.check, await runner.run_base(snapshot))
            entries_by_task.setdefault(candidate.task, []).append(entry)

        for entries in entries_by_task.values():
            sees = comparison.sight == "sees"
            flaky, finding = await weighing.weigh(runner, entries, comparison.flaky, self._confirmed, sees=sees)
            if runner is not self._runner:
                return
            comparison.flaky = flaky
            if finding.sight != "unknown":
                comparison.sight = finding.sight
            for entry in entries:
                if comparison.candidates.get(entry.id) is before[entry.id]:
                    weighed = replace(before[entry.id], check=entry.check)
                    if finding.candidate == entry.id:
                        weighed = replace(weighed, never_loaded=finding.never_loaded)
                    comparison.candidates[entry.id] = before[entry.id] = weighed


def _takes_part(candidate: Candidate) -> bool:
    has_verdict = candidate.check is not None and candidate.check.passed is not None
    return has_verdict and candidate.result.status == "succeeded" and not candidate.is_selection


def _snapshots_of(
    candidates: dict[str, Candidate], snapshot_of: Callable[[Candidate], Snapshot]
) -> dict[str, Snapshot]:
    """Return the snapshots that the candidates' verdicts are about. One that is gone or outdated is left out."""
    snapshots = {}
    for key, candidate in candidates.items():
        with contextlib.suppress(AgentShellError):
            snapshot = snapshot_of(candidate)
            if snapshot.tree == candidate.tree:
                snapshots[key] = snapshot
    return snapshots
