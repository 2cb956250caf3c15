"""Running a check on a snapshot, in a throw-away worktree. It never runs where an agent or the user works."""

import contextlib
import os
import re
import shlex
import tempfile
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio

from ..execution.command import run_shell
from ..execution.executor import Executor
from ..model import caller
from ..model.checks import Check
from ..model.completed import Completed
from ..model.config import Config
from ..model.errors import AgentShellError
from ..model.rules import Policy
from ..system.threads import even_if_cancelled, in_thread, until_stopped
from ..workspace import manifest, preparing, supplies, trees, worktrees
from ..workspace.confining import executor_for_commands
from ..workspace.snapshots import Snapshot
from ..workspace.worktrees import Worktree
from . import sight
from .junit import read_report
from .sight import Finding
from .slots import CANDIDATE_VARIABLE, CheckSlot
from .touched_tests import files_that_run, find_test_changes
from .verdict import Run, judge

REPORT_VARIABLE = "AGENTSHELL_JUNIT"
_DECLARES_DEPENDENCIES = re.compile(
    r"(^|/)(package\.json|pyproject\.toml|setup\.(py|cfg)|requirements[^/]*\.(txt|in)|Pipfile|Gemfile|composer\.json"
    r"|go\.mod|mix\.exs|[^/]*\.lock|[^/]*-lock\.(json|yaml))$"
)
_LONG_AGO = 1_000_000

Claim = Callable[[str], contextlib.AbstractContextManager[object]]
"""Marks the worktree with this id as in use, so that `clean` leaves it alone."""


class Checked(NamedTuple):
    check: Check
    finding: Finding


class CheckRunner:
    """`folder` is where the check runs, from the repository's root. `sandbox` has the rules of one to run it in."""

    def __init__(
        self,
        executor: Executor,
        data: Path,
        config: Config,
        command: str,
        folder: str,
        claim: Claim,
        sandbox: Policy | None,
    ) -> None:
        self.command, self._executor, self._sandbox = command, executor, sandbox
        self._data, self._config, self._folder, self._claim = data, config, folder, claim
        self._base_runs: dict[str, Run] = {}
        self._base_lock = anyio.Lock()

    async def run_base(self, snapshot: Snapshot) -> Run:
        """Once for each base, however many candidates start from it."""
        async with self._base_lock:
            if snapshot.base not in self._base_runs:
                try:
                    async with self._copy_of(snapshot, snapshot.before_setup, None) as copy:
                        run = await self._run(copy, snapshot.base, 0)
                except AgentShellError as error:
                    run = Run(Completed(None, error=str(error)))
                self._base_runs[snapshot.base] = run
        return self._base_runs[snapshot.base]

    async def check(self, snapshot: Snapshot, number: int, *, probing: bool) -> Checked:
        """Run it on the snapshot, then on its code with the base's tests, then, if `probing`, without its code."""
        objects, base = snapshot.objects, await self.run_base(snapshot)
        scripts = files_that_run(self.command, self._folder)
        tests = await in_thread(find_test_changes, objects, snapshot.base, snapshot.tree, scripts)
        differences = await in_thread(trees.differences, objects, snapshot.base, snapshot.tree)
        own_changes = {path: difference.new for path, difference in differences.items()}
        before_setup = await in_thread(trees.edited, objects, snapshot.before_setup, own_changes)
        declaring = next(filter(_DECLARES_DEPENDENCIES.search, differences), None)
        dependencies_from = snapshot.taken_from.get(declaring, snapshot.path) if declaring else None
        async with self._copy_of(snapshot, before_setup, dependencies_from) as copy:
            own = code = await self._run(copy, snapshot.tree, number)
            if tests.paths and own.passed is not None:
                code = await self._run(copy, tests.tree_with_base_tests, number) if tests.changed_code else base
            finding = Finding("unknown")
            changed = sight.source_files((path for path, new in own_changes.items() if new), scripts)
            if None not in (base.passed, code.passed) and not code.same_results_as(base):
                finding = Finding("sees")
            elif probing and changed and own.passed is not None and own.done.exit_code is not None:
                listed = await in_thread(trees.entries, objects, snapshot.tree)
                all_sources = sight.source_files(listed, scripts)
                finding = await sight.probe(
                    own, changed, all_sources, lambda paths: self._run_without(copy, snapshot.tree, paths, number)
                )
        changed_tests = bool(tests.paths)
        verdict = judge(
            base, own, code, changed_code=tests.changed_code, changed_tests=changed_tests, hides_tests=tests.hides_tests
        )
        return Checked(verdict, finding)

    @contextlib.asynccontextmanager
    async def _copy_of(self, snapshot: Snapshot, tree: str, dependencies_from: str | None) -> AsyncIterator[Worktree]:
        name = f"{snapshot.session}-check{os.urandom(3).hex()}"
        path = self._data / "worktrees" / name / os.path.basename(snapshot.path)
        with self._claim(name):
            try:
                copy = await in_thread(
                    preparing.create_for_check,
                    self._data,
                    name,
                    snapshot,
                    tree,
                    dependencies_from,
                    self._config,
                    self.command,
                )
                limit = self._config.worktree.dependencies_mb
                await until_stopped(partial(supplies.copy_dependencies, copy, limit))
                await preparing.set_up(self._executor, copy, self._config, self._sandbox)
                yield copy
            finally:
                await even_if_cancelled(worktrees.remove, self._data, path.parent, snapshot.root, str(path))

    async def _run(self, copy: Worktree, tree: str, number: int, before: Callable[[], None] = lambda: None) -> Run:
        await in_thread(_reset, copy, tree)
        before()
        cwd = os.path.normpath(os.path.join(copy.path, self._folder))
        slot = CheckSlot(self._data, copy.root, self._config.limits.checks)
        try:
            os.makedirs(cwd, exist_ok=True)
            with tempfile.TemporaryDirectory(
                prefix="check-", dir=_callers_tmpdir(), ignore_cleanup_errors=True
            ) as scratch:
                report, temporary = Path(scratch, "junit.xml"), Path(scratch, "tmp")
                temporary.mkdir()
                pytest_options = f"{caller.variables().get('PYTEST_ADDOPTS', '')} --junitxml={shlex.quote(str(report))}"
                variables = copy.variables(caller.variables()) | dict.fromkeys(
                    ("TMPDIR", "TMP", "TEMP"), str(temporary)
                )
                variables |= {CANDIDATE_VARIABLE: str(number), REPORT_VARIABLE: str(report)}
                variables["PYTEST_ADDOPTS"] = pytest_options.strip()
                if self._sandbox is None or self._config.in_sandbox.check_network:  # Otherwise it shares no port.
                    await slot.acquire()
                async with executor_for_commands(
                    self._executor, self._sandbox, copy, self._config, scratch
                ) as executor:
                    timeout = self._config.limits.command_seconds
                    done = await run_shell(executor, self.command, cwd, timeout=timeout, env=variables)
                return Run(done, await in_thread(read_report, report, copy.path))
        except OSError as error:
            raise AgentShellError(f"Cannot prepare the check: {error}.") from None
        finally:
            slot.release()

    async def _run_without(self, copy: Worktree, tree: str, paths: list[str], number: int) -> tuple[Run, bool]:
        files = [os.path.join(copy.path, path) for path in paths]

        def forget_reads() -> None:
            for file in filter(os.path.isfile, files):
                os.utime(file, (_LONG_AGO, os.stat(file).st_mtime))

        run = await self._run(copy, await in_thread(sight.without, copy.objects, tree, paths), number, forget_reads)
        return run, any(os.stat(file).st_atime != _LONG_AGO for file in files if os.path.isfile(file))


def _reset(copy: Worktree, tree: str) -> None:
    """Make the files that are not ignored match a tree. Ignored ones stay, so that a later run builds faster."""
    try:
        current = manifest.read(copy, naming_the_rest=False).tree
        worktrees.lay_out(copy, current, tree)
    except OSError as error:
        raise AgentShellError(f"Cannot prepare the check: {error}.") from None


def _callers_tmpdir() -> str | None:
    named = caller.variables().get("TMPDIR", "")
    return named if os.path.isabs(named) and os.access(named, os.W_OK) else None
