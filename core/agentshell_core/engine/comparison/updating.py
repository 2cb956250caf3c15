"""This module carries out `agentshell update`: it brings a candidate onto the latest commit of its target.

`workspace/apply/updating.py` does the git work. Here the candidate's own agent gets the conflicts, and the result is
checked. If the session is open, all that is an errand of it. Otherwise the session is opened for the purpose.
"""

import contextlib
import os
from collections.abc import AsyncIterator
from functools import partial

import anyio
import anyio.lowlevel
from msgspec.structs import replace

from ...agents import planning
from ...model.commands.live import OpenTask
from ...model.commands.updating import UpdateCandidate
from ...model.commands.work import CheckAgain
from ...model.comparison import Comparison
from ...model.disclosure import Excerpt
from ...model.errors import AgentShellError, UsageError
from ...model.message import Message
from ...model.options import Options
from ...model.rules import Policy
from ...model.text import some
from ...model.updating import UpdateConflict, UpdateReport, conflicts_prompt
from ...policy import disclosure
from ...policy.options import directory
from ...sandbox.commands import executor_for_commands
from ...system.threads import even_if_cancelled, in_thread, until_stopped
from ...workspace.apply.updating import WorktreeUpdate
from ...workspace.worktree import preparing, provisioning, rebuilding, snapshots, worktrees
from ...workspace.worktree.worktrees import Footing, Worktree
from ..engine import Engine
from ..session.session import Session
from ..session.session_setup import setup_from_record
from ..task import Task
from . import rechecking
from .absences import with_absences
from .changing import changing_work, resolve_id
from .checking import require_confinable_check
from .chosen_work import ChosenWork, sessions_at_work
from .runner import ComparisonRunner

_AS_IT_WAS = "The candidate is as it was."


async def update(engine: Engine, command: UpdateCandidate) -> UpdateReport:
    """Update the candidate that the command names, and return the report with its comparison."""
    cwd = directory(command.cwd)
    reference = await _only_candidate_of(engine, command.reference) or command.reference
    async with changing_work(engine, reference, cwd, runs_checks=True) as (work, runner):
        if work.snapshot.taken_from:
            raise UsageError("A selection has no worktree. Update the candidates that it came from, and choose again.")
        if runner and runner.comparison.sandbox:
            await require_confinable_check(engine.services, runner.comparison, [runner.comparison.sandbox])
        async with _session_of(engine, work, cwd) as session:
            report = await _CandidateUpdate(engine, work, runner, session, command).carry_out()
        if runner:
            report = replace(report, comparison=await _weighed_if_all_have_ended(engine, runner, cwd))

    if rechecking.has_a_check_from_elsewhere(engine, work):
        comparison = await rechecking.check_again(engine, CheckAgain(work.session, command.cwd))
        return replace(report, comparison=comparison)
    return report


async def _weighed_if_all_have_ended(engine: Engine, runner: ComparisonRunner, cwd: str) -> Comparison:
    """Weigh the candidates against each other, unless a rival is still at work, and return the comparison."""
    store = engine.services.store
    at_work = await in_thread(sessions_at_work, store, runner.comparison.copy(), engine.busy_sessions())
    if not at_work:
        await runner.weigh(cwd)
    return await in_thread(with_absences, store, runner.comparison.copy(), engine.busy_sessions())


async def _only_candidate_of(engine: Engine, reference: str) -> str | None:
    """Return the id of a comparison's only candidate. It is meant even if it has failed, and so is no winner."""
    referent = await resolve_id(engine, reference)
    if referent.session or referent.comparison is None:
        return None
    own = [key for key, each in referent.comparison.candidates.items() if not each.is_selection]
    if len(own) == 1:
        return own[0]
    return None


@contextlib.asynccontextmanager
async def _session_of(engine: Engine, work: ChosenWork, cwd: str) -> AsyncIterator[Session | None]:
    """Give the work's session, which is opened for the block if it has to be. An ephemeral one is gone for good."""
    services = engine.services
    if work.session in services.updates.view.sessions:
        yield engine.session(work.session)
        return
    await in_thread(rebuilding.ensure_folder, services.data, work.snapshot.path, services.config, cwd)
    records = await in_thread(services.store.find, work.session)
    if not records:
        yield None
        return
    setup = await in_thread(setup_from_record, services.catalog, records[0], None, None, Options(), "edit")
    task = Task(services, OpenTask(work.snapshot.root, Options(), access="edit"))
    await engine.add(task)
    try:
        # It stands alone in this task, since the command holds its comparison and scores it there.
        yield await task.add(setup, "solo", is_placed=True)
    finally:
        with anyio.CancelScope(shield=True):
            await task.close()


class _CandidateUpdate:
    """This takes one candidate through an update: the merge, its agent's turn and the check."""

    def __init__(
        self,
        engine: Engine,
        work: ChosenWork,
        runner: ComparisonRunner | None,
        session: Session | None,
        command: UpdateCandidate,
    ) -> None:
        self._services = engine.services
        self._work = work
        self._runner = runner
        self._session = session
        self._command = command
        self._report: UpdateReport | None = None

    async def carry_out(self) -> UpdateReport:
        is_complete = True
        if self._session:
            is_complete = await self._session.run_errand(self._update_and_check)
        else:
            await self._update_and_check()
        if self._report is None:
            raise UsageError(f"The update was stopped. {_AS_IT_WAS}")
        if not is_complete:
            raise UsageError(f"{self._report.in_words} Its check was stopped.")
        return self._report

    async def _update_and_check(self) -> None:
        report = await self._update_files()
        runner = self._runner
        session = self._session
        if runner is None:
            return
        if session:
            session.show_checking()
        if session and report.resolved:
            await runner.score(session.view, shares_files=False, even_if_failed=True)  # That counts the turn's cost.
        else:
            await runner.check_latest(self._work.session, self._command.cwd)

    async def _update_files(self) -> UpdateReport:
        """Merge, and have the conflicts resolved. A failure leaves the files and the conversation as they were."""
        session = self._session
        command = self._command
        worktree = await self._worktree()
        update = WorktreeUpdate(
            self._services.data, worktree, self._work.agent, command.onto, with_uncommitted=command.with_uncommitted
        )
        turns_before = self._turns_taken()
        try:
            footing = await in_thread(update.begin)
            has_set_up_output = worktree.footing.base != worktree.footing.before_setup
            if footing and has_set_up_output:
                await self._set_up_new_base(update, worktree, footing)
            conflicts = await in_thread(update.merge)
            await anyio.lowlevel.checkpoint()
            if conflicts:
                await self._have_resolved(update.branch, conflicts)
            report = await even_if_cancelled(update.finish)
            self._report = report
            return report
        except AgentShellError as error:
            raise UsageError(f"{error} {_AS_IT_WAS}") from None
        finally:
            with anyio.CancelScope(shield=True):
                has_failed_turn = self._report is None and self._turns_taken() > turns_before
                if session and has_failed_turn:
                    await session.end_process()
                await in_thread(update.close)
                if session and has_failed_turn:
                    await session.forget_last_turn()

    async def _set_up_new_base(self, update: WorktreeUpdate, worktree: Worktree, footing: Footing) -> None:
        """Run the set-up command on the new commit, in a throw-away worktree. Its earlier output is out of date."""
        services = self._services
        config = services.config
        policy = config.with_its_sandbox(Policy())
        if self._session:
            policy, _ = planning.with_repository(self._session.request.policy, worktree.root)
        name = f"{self._work.session}-update{os.urandom(3).hex()}"
        snapshot = replace(snapshots.of_base(worktree), start=footing.start)
        create = partial(preparing.create_for_check, services.data, name, snapshot, footing.before_setup, None)
        lock = services.store.lock(name)  # This keeps `clean` away.
        lock.acquire()
        try:
            copy = await in_thread(create, config, worktree.check or "")
            await until_stopped(partial(provisioning.copy_dependencies, copy, config.worktree.dependencies_mb))
            await preparing.set_up(executor_for_commands(services.executor, policy, copy, config), copy, config)
            await in_thread(update.use_base, copy.base)
        finally:
            await even_if_cancelled(worktrees.remove_temporary, services.data, name)
            lock.release()

    def _turns_taken(self) -> int:
        if self._session is None:
            return 0
        return self._session.transcript.turns

    async def _worktree(self) -> Worktree:
        """Return the work's worktree, with its folder in place."""
        services = self._services
        session = self._session
        path = self._work.snapshot.path
        if session and session.record.worktree != path:
            raise UsageError(f"Session {session.id} has left the worktree of this work.")
        if session and session.workplace:
            await session.workplace.make_ready(session.request.policy)
            return session.workplace.worktree
        worktree = await in_thread(rebuilding.ensure_folder, services.data, path, services.config, self._command.cwd)
        if worktree is None:
            raise UsageError(f"The worktree {path} has been removed.")
        return worktree

    async def _have_resolved(self, branch: str, conflicts: list[UpdateConflict]) -> None:
        session = self._session
        clash = f"It conflicts with {branch} in {some([each.path for each in conflicts])}"
        if session is None:
            raise UsageError(f"{clash}, and its session was not stored, so no agent can resolve that.")
        if session.request.plan or not session.request.policy.may_edit:
            raise UsageError(f"{clash}, and its agent may not edit files now.")
        prompt = await in_thread(_screened_prompt, session, branch, conflicts)
        result = await session.take_errands_turn(Message(prompt))
        if result is None or result.status == "cancelled":
            raise UsageError("The update was stopped.")
        if result.status != "succeeded":
            raise UsageError(f"{clash}, and its agent did not finish. {result.reason or ''}".strip())


def _screened_prompt(session: Session, branch: str, conflicts: list[UpdateConflict]) -> str:
    """Return the prompt, without whatever the session's rules do not let its agent read. It blocks."""
    request = session.request
    policy, _ = planning.with_repository(request.policy, session.record.home or request.cwd, request.cwd)
    sides = disclosure.screen([Excerpt(each.sides, (each.path,)) for each in conflicts], policy, request.cwd)
    allowed = [replace(conflict, sides=text) for conflict, text in zip(conflicts, sides.texts, strict=True)]
    return disclosure.screen_prompt(sides.with_note(conflicts_prompt(branch, allowed)), policy, request.cwd)
