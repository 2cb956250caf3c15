"""This module handles the commands by which the user finishes an agent's work by hand."""

from msgspec.structs import replace

from ...model.checks import Check
from ...model.commands.finishing import (
    BringBack,
    ChooseOwnWork,
    CommitOwnWork,
    Discard,
    DraftOwnMessage,
    PrepareShell,
    TakeInWorktree,
)
from ...model.comparison import Candidate
from ...model.errors import UsageError
from ...model.finishing import OwnCommit, OwnFilesChange, OwnWorkToCommit, ShellPlace, TakenIn
from ...model.landing import Draft
from ...model.rules import Policy
from ...policy.options import directory
from ...system.threads import in_thread, task_group
from ...workspace.turns import discarding, own_commits
from ...workspace.worktree import snapshots, worktrees
from ...workspace.worktree.worktrees import Worktree
from ..comparison.changing import changing_work, resolve_id
from ..comparison.chosen_work import ChosenWork
from ..comparison.runner import ComparisonRunner
from ..comparison.work_in_own_files import WorkInOwnFiles, changing_own_work
from ..engine import Engine
from ..session.session_setup import rebuild_worktree_at
from ..session.workplace import Workplace
from . import handler

# In the user's own files.


@handler
async def discard(engine: Engine, command: Discard) -> OwnFilesChange:
    data = engine.services.data
    async with changing_own_work(engine, command.reference) as (work, runner):
        parts = await in_thread(work.chosen, data, directory(command.cwd), command.parts, command.paths)
        if not parts:
            raise UsageError("Nothing is chosen.")
        snapshot = work.snapshot
        done = await in_thread(discarding.discard, data, work.records, work.turns, snapshot.base, snapshot.tree, parts)
        await _show_own_work(engine, runner, work, done.tree)
    return OwnFilesChange(work.session, snapshot.root, done.files)


@handler
async def bring_back(engine: Engine, command: BringBack) -> OwnFilesChange:
    async with changing_own_work(engine, command.reference) as (work, runner):
        snapshot = work.snapshot
        done = await in_thread(discarding.bring_back, engine.services.data, work.session, snapshot.root, snapshot.tree)
        await _show_own_work(engine, runner, work, done.tree)
    return OwnFilesChange(work.session, snapshot.root, done.files)


async def _show_own_work(engine: Engine, runner: ComparisonRunner | None, work: WorkInOwnFiles, tree: str) -> None:
    """Give the session's candidate this tree. An open task checks it meanwhile, so the next discard need not wait."""
    if runner is None:
        return
    candidate = replace(runner.comparison.candidates[work.session], base=work.snapshot.base, tree=tree)
    await _show_unchecked(runner, candidate, work.snapshot.root)
    if runner.comparison.check and work.session in engine.services.updates.view.sessions:
        engine.task_with(work.session).check_candidate(runner.comparison.candidates[work.session])


async def _show_unchecked(runner: ComparisonRunner, candidate: Candidate, cwd: str) -> None:
    """Measure a candidate that the user has changed. Its verdict no longer stands."""
    unchecked = None
    if runner.comparison.check:
        unchecked = Check(None, None, "Its files have changed since it was checked.", pending=True)
    await runner.assess(replace(candidate, check=unchecked), cwd, runs_check=False)


@handler
async def choose_own_work(engine: Engine, command: ChooseOwnWork) -> OwnWorkToCommit:
    data = engine.services.data
    async with changing_own_work(engine, command.reference) as (work, _):
        parts = await in_thread(work.chosen, data, directory(command.cwd), command.parts, command.paths)
        return await in_thread(work.to_commit, data, parts)


@handler
async def draft_own_message(engine: Engine, command: DraftOwnMessage) -> Draft:
    from ..landing import drafting  # It loads all that runs an agent, which the other commands do not need.

    work = command.work
    snapshot = await in_thread(own_commits.snapshot_of, work)
    referent = await resolve_id(engine, work.session)
    return await drafting.draft_message(
        engine, ChosenWork(work.session, work.agent, work.title, snapshot, referent.comparison)
    )


@handler
def commit_own_work(engine: Engine, command: CommitOwnWork) -> OwnCommit:
    return own_commits.commit(command.work, command.message, on_terminal=False)


# In a worktree.


@handler
async def prepare_shell(engine: Engine, command: PrepareShell) -> ShellPlace:
    cwd = directory(command.cwd)
    async with changing_work(engine, command.reference, cwd) as (work, _):
        if work.snapshot.taken_from:
            raise UsageError("A selection has no files of its own. Open a shell in a candidate that it came from.")
        path = work.snapshot.path
        worktree = await in_thread(rebuild_worktree_at, engine.services.catalog, path, cwd)
        worktree = worktree or await in_thread(worktrees.load, path)
        records = await in_thread(engine.services.store.find, work.session)
        policy = Policy()
        folder = path
        if records and records[0].request:
            policy = records[0].request.policy
        if work.candidate:
            folder = work.candidate.result.workspace.cwd
        elif records:
            folder = records[0].cwd
        notes = await _make_ready(engine, work, worktree, policy)
    return ShellPlace(work.session, path, folder, notes)


async def _make_ready(engine: Engine, work: ChosenWork, worktree: Worktree, policy: Policy) -> list[str]:
    """Give the worktree its dependencies and its set-up, if it lacks them. Return the notes for the user."""
    notes: list[str] = []
    async with task_group() as group:
        workplace = Workplace(engine.services, worktree, group, notes.append)
        if work.session in engine.services.updates.view.sessions:
            session = engine.session(work.session)
            if session.workplace and session.workplace.worktree.path == worktree.path:
                # An open session keeps its own record of the worktree, which must learn what has been done.
                workplace = session.workplace
                policy = session.request.policy
        await workplace.make_ready(policy)
        await workplace.get_dependencies()
    return notes


@handler
async def take_in_worktree(engine: Engine, command: TakeInWorktree) -> TakenIn:
    cwd = directory(command.cwd)
    async with changing_work(engine, command.reference, cwd) as (work, runner):
        worktree = await in_thread(worktrees.load, work.snapshot.path)
        snapshot = await in_thread(snapshots.take, engine.services.data, worktree, work.snapshot.agent)
        has_changed = (snapshot.base, snapshot.tree) != (work.snapshot.base, work.snapshot.tree)
        if not (has_changed and runner and work.session in runner.comparison.candidates):
            return TakenIn(has_changed, needs_check=False)
        await _show_unchecked(runner, runner.comparison.candidates[work.session], cwd)
        return TakenIn(has_changed, needs_check=bool(runner.comparison.check))
