"""Commands about the work that agents have done: reading, checking, keeping and clearing it away."""

import contextlib
import os
import time
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ...agents.trust.project_config import with_project_settings
from ...checks.suggestion import suggest_check
from ...model import caller
from ...model.commands.work import (
    Apply,
    ApplyPacked,
    CheckAgain,
    Clean,
    CopyOverwritten,
    CreateSample,
    DiffToReview,
    ListMissingFolders,
    ListProjectFiles,
    ListWins,
    NoteTaken,
    PackWork,
    ReadDiff,
    RecoverApplies,
    Save,
    SuggestCheck,
    UndoApply,
)
from ...model.comparison import Candidate, Comparison
from ...model.errors import UsageError
from ...model.naming import option
from ...model.record import SessionRecord, new_id
from ...model.text import one_line, well_formed
from ...model.transcript import ToolCall, Transcript
from ...model.work import Cleaned, DeliveryReport, PortableWork, Wins
from ...policy.options import directory
from ...sandbox.commands import policies_for_recheck
from ...store.comparisons import find_comparison, record_pick, wins
from ...system.threads import in_thread, task_group
from ...workspace import sample
from ...workspace.apply import applying, overwritten, portable, saving, transaction
from ...workspace.git import git, object_store
from ...workspace.git.changes import patch
from ...workspace.git.checkouts import diff_of_checkout
from ...workspace.worktree import rebuilding, snapshots
from .. import cleaning, keeping
from ..comparison.checking import require_confinable_check
from ..comparison.runner import ComparisonRunner, summed
from ..engine import Engine
from ..keeping import Choice
from ..session import turn_history
from ..session.session_setup import rebuild_worktree_at
from . import handler

_SECONDS_PER_DAY = 24 * 3600


def _live_contest(engine: Engine, session_id: str) -> ComparisonRunner | None:
    """The contest of an open task in which this session is a candidate."""
    for task in engine.tasks.values():
        if session_id in task.view.comparison.candidates:
            if session_id in task.sessions and task.sessions[session_id].view.is_busy:
                raise UsageError(f"Session {session_id} is still working.")
            return task.comparison_runner
    return None


async def _choose(engine: Engine, reference: str, cwd: str) -> Choice:
    services, folder = engine.services, directory(cwd)
    if contest := _live_contest(engine, reference):
        return await in_thread(keeping.choose_candidate, services.store, contest.comparison.copy(), reference, folder)
    return await in_thread(keeping.choose, services.catalog, reference, folder)


def _kept(choice: Choice, files: list[str], warnings: list[str]) -> DeliveryReport:
    root, tree = choice.snapshot.root, choice.snapshot.tree
    return DeliveryReport(
        session=choice.session, agent=choice.agent, root=root, snapshot=tree, files=files, warnings=warnings
    )


def _with_commit(kept: DeliveryReport, outcome: applying.ApplyResult) -> DeliveryReport:
    return replace(kept, commit=outcome.commit, was_committed_before=outcome.was_committed_before)


@handler
async def apply(engine: Engine, command: Apply) -> DeliveryReport:
    choice = await _choose(engine, command.reference, command.cwd)
    contest = _live_contest(engine, choice.session)
    outcome = await in_thread(keeping.apply, engine.services.store, choice, command.commit_message)
    if contest:
        contest.show_picked(choice.session)
    await in_thread(cleaning.finish, engine.services.store, choice)
    return _with_commit(_kept(choice, outcome.files, outcome.notes), outcome)


@handler
async def save(engine: Engine, command: Save) -> DeliveryReport:
    choice, data = await _choose(engine, command.reference, command.cwd), engine.services.data

    def write() -> list[str]:
        notes = []
        if command.branch is not None:
            message = one_line(choice.title, 72) or f"Changes by {choice.agent}"
            notes += saving.save_branch(data, choice.snapshot, command.branch, message)
        if command.patch is not None:
            notes += saving.save_patch(data, choice.snapshot, Path(command.patch), overwrite=command.overwrite)
        return notes + applying.not_held_note(choice.snapshot) + keeping.cautions(choice)

    return _kept(choice, [], await in_thread(write))


@handler
async def pack_work(engine: Engine, command: PackWork) -> PortableWork:
    choice = await _choose(engine, command.reference, ".")
    return await in_thread(lambda: portable.pack(choice.snapshot, keeping.cautions(choice)))


@handler
def apply_packed(engine: Engine, command: ApplyPacked) -> DeliveryReport:
    work = command.work
    root = git.require_root(directory(command.cwd))
    outcome = portable.apply(engine.services.data, root, work, command.commit_message)
    kept = DeliveryReport(
        session=work.session,
        agent=work.agent,
        root=root,
        snapshot=work.tree,
        files=outcome.files,
        warnings=outcome.notes,
    )
    return _with_commit(kept, outcome)


@handler
async def note_taken(engine: Engine, command: NoteTaken) -> None:
    choice, services = await _choose(engine, command.session, "."), engine.services
    if choice.snapshot.tree == command.tree:
        await in_thread(portable.note_taken, services.data, choice.snapshot)
        await in_thread(cleaning.finish, services.store, choice)
    if choice.comparison:
        await in_thread(record_pick, services.store, choice.comparison, choice.session)
    if contest := _live_contest(engine, choice.session):
        contest.show_picked(choice.session)


def _diff_of_turns(engine: Engine, record: SessionRecord, *, last_turn: bool) -> str:
    """Return the patch of the agent's own changes, from the records of its turns."""
    data = engine.services.data
    transcript = Transcript.of(engine.services.catalog.events(record))
    work = turn_history.work_in(data, transcript, record.cwd, last_turn=last_turn)
    if work is None:
        raise UsageError("No changes are recorded: it made no call that can write, or did not work in a repository.")
    return patch(object_store.of_object(data, work.after), work.before, work.after).decode(errors="replace")


@handler
async def read_diff(engine: Engine, command: ReadDiff) -> tuple[str, str]:
    record = await in_thread(engine.services.catalog.lookup, command.reference)
    if record and not command.against and (command.last_turn or not record.worktree):
        return record.id, await in_thread(partial(_diff_of_turns, engine, record, last_turn=command.last_turn))
    choice = await _choose(engine, command.reference, command.cwd)
    if command.last_turn:
        record = await in_thread(engine.services.catalog.get, choice.session)
        return record.id, await in_thread(partial(_diff_of_turns, engine, record, last_turn=True))
    other = await _choose(engine, command.against, command.cwd) if command.against else None
    snapshot = choice.snapshot
    if other and other.snapshot.root != snapshot.root:
        raise UsageError("These two worked in different repositories.")
    diff = await in_thread(patch, snapshot.objects, other.snapshot.tree if other else snapshot.base, snapshot.tree)
    return choice.session, diff.decode(errors="replace")


@handler
def list_missing_folders(engine: Engine, command: ListMissingFolders) -> list[str]:
    gone = [folder for folder in command.folders if not os.path.isdir(folder)]
    return [folder for folder in gone if not rebuilding.can_rebuild(engine.services.data, folder)]


@handler
def undo_apply(engine: Engine, command: UndoApply) -> DeliveryReport:
    root = git.require_root(directory(command.cwd))
    outcome = keeping.undo(engine.services.store, root)
    session = (outcome.snapshot or "").partition("-")[0]
    return DeliveryReport(session=session, root=root, files=outcome.files, warnings=outcome.notes)


@handler
def copy_overwritten(engine: Engine, command: CopyOverwritten) -> list[str]:
    root = git.require_root(directory(command.cwd))
    return overwritten.write_copies(engine.services.data, root, Path(caller.absolute(command.folder)))


@handler
def recover_applies(engine: Engine, command: RecoverApplies) -> dict[str, str]:
    return transaction.recover_everywhere(engine.services.data)


def _to_check(engine: Engine, command: CheckAgain) -> tuple[Comparison, list[str]]:
    """A session that was in no comparison becomes one of its own."""
    catalog = engine.services.catalog
    comparison = None if catalog.lookup(command.reference) else find_comparison(catalog.store, command.reference)
    if comparison:
        sessions = list(comparison.candidates)
    else:
        choice = keeping.choose(catalog, command.reference, directory(command.cwd))
        comparison, sessions = choice.comparison, [choice.session]
    if comparison is None:
        record = catalog.get(sessions[0])
        transcript = Transcript.of(catalog.events(record))
        comparison = Comparison(id=new_id(), created=time.time(), cwd=record.home or record.cwd, prompt=record.title)
        comparison.candidates[record.id] = Candidate(summed(transcript.results, transcript.response()))
    if held := catalog.store.held() & comparison.candidates.keys():
        raise UsageError(f"Session {held.pop()} is still running, or open in a pane. Check it there, or close it.")
    return comparison, sessions


@handler
async def check_again(engine: Engine, command: CheckAgain) -> Comparison:
    comparison, sessions = await in_thread(_to_check, engine, command)
    config = with_project_settings(engine.services.config, comparison.cwd)
    check = (command.check or "").strip() or comparison.check or config.check
    if not check:
        raise UsageError(f"No check is set. Give one: {option('check', repr(suggest_check(comparison.cwd) or 'CMD'))}")
    if check != comparison.check or comparison.is_check_blind:
        sessions = list(comparison.candidates)
    contest, store = ComparisonRunner(engine.services, comparison), engine.services.store
    contest.set_check(check)
    records = await in_thread(lambda: [each for one in comparison.candidates for each in store.find(one)])
    policies = [each.request.policy for each in records if each.request]
    services = engine.services
    policies = policies_for_recheck(policies, comparison.sandbox, command.sandbox, services.config)
    contest.set_sandbox(policies)
    await require_confinable_check(services, comparison, policies)
    try:
        async with task_group() as group:
            for session in sessions:
                group.start_soon(contest.check_latest, session, command.cwd)
        await contest.weigh(command.cwd)
    finally:
        await contest.close()
    return comparison


@handler
def suggest(engine: Engine, command: SuggestCheck) -> str | None:
    return suggest_check(command.cwd)


@handler
def clean(engine: Engine, command: Clean) -> list[Cleaned]:
    catalog = engine.services.catalog
    paths = [path for each in command.references for path in keeping.worktrees_of(catalog, each)] + command.paths
    is_narrowed = bool(command.references or command.paths)
    root = None if command.cwd is None or is_narrowed else git.root_of(directory(command.cwd))
    if command.cwd is not None and root is None and command.force and not is_narrowed:
        raise UsageError("This is not a git repository. To clean every project by force, give --all.")
    only = paths if is_narrowed else None
    idle_seconds = command.older_than_days * _SECONDS_PER_DAY
    return cleaning.clean(catalog.store, root, only=only, force=command.force, idle_seconds=idle_seconds)


@handler
def list_wins(engine: Engine, command: ListWins) -> list[Wins]:
    return wins(engine.services.store)


@handler
def diff_to_review(engine: Engine, command: DiffToReview) -> tuple[str, str]:
    """A session's changes are known by its snapshot or its turns' trees, or else by the edits that it reported."""
    if command.session is None:
        folder = directory(command.cwd)
        return folder, diff_of_checkout(engine.services.data, folder, command.base, command.commit)
    catalog, data = engine.services.catalog, engine.services.data
    if selection := None if catalog.lookup(command.session) else snapshots.find_unstored(data, command.session):
        return directory(command.cwd), patch(selection.objects, selection.base, selection.tree).decode(errors="replace")
    record = catalog.get(command.session)
    if record.worktree and snapshots.find(data, record.worktree):
        rebuild_worktree_at(catalog, record.cwd, command.cwd)
    if record.worktree and os.path.isdir(record.worktree):
        snapshot = snapshots.require(engine.services.data, record.worktree, record.agent, command.cwd)
        return record.cwd, patch(snapshot.objects, snapshot.base, snapshot.tree).decode(errors="replace")
    with contextlib.suppress(UsageError):
        return record.home or record.cwd, _diff_of_turns(engine, record, last_turn=False)
    blocks = Transcript.of(catalog.events(record)).blocks
    calls = [call for block in blocks if isinstance(block, ToolCall) for call in block.family()]
    return record.home or record.cwd, "\n".join(call.diff for call in calls if call.diff and call.status == "completed")


@handler
def list_project_files(engine: Engine, command: ListProjectFiles) -> list[str] | None:
    try:
        paths = git.fields(command.cwd, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except git.GitError:
        return None
    return [well_formed(path) for path in paths[: command.limit]]


@handler
def create_sample(engine: Engine, command: CreateSample) -> str:
    return sample.create_sample(Path(command.folder))
