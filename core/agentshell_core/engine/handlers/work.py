"""This module handles the commands that read, check, apply and clear away the work that agents have done."""

import contextlib
import os
from functools import partial
from pathlib import Path

from msgspec.structs import replace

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
    ForgetCandidate,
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
    WithdrawPick,
)
from ...model.comparison import Comparison
from ...model.errors import AgentShellError, StoreError, UsageError
from ...model.landing import CommitChoice
from ...model.record import SessionRecord
from ...model.text import well_formed
from ...model.transcript import ToolCall, Transcript
from ...model.work import Cleaned, DeliveryReport, PortableWork, Wins
from ...policy.options import directory
from ...store import comparisons
from ...system.threads import in_thread
from ...workspace import sample
from ...workspace.apply import applying, committing, overwritten, portable, saving, transaction
from ...workspace.apply.applying import ApplyResult
from ...workspace.git import git, object_store
from ...workspace.git.changes import patch
from ...workspace.git.checkouts import diff_of_checkout
from ...workspace.worktree import rebuilding, snapshots
from .. import cleaning, references
from ..comparison import rechecking
from ..comparison.changing import changing_comparison, changing_work, find_work, read_work, resolve_id
from ..comparison.chosen_work import ChosenWork, cautions
from ..engine import Engine
from ..landing import authors, checked_apply
from ..session import turn_history
from ..session.session_setup import rebuild_worktree_at
from . import handle_step, handler

_SECONDS_PER_DAY = 24 * 3600

# Applying and saving.


@handler
async def apply(engine: Engine, command: Apply) -> DeliveryReport:
    """Merge a candidate's changes into the user's files if the result passes, and record it as their pick."""
    services = engine.services
    async with changing_work(engine, command.reference, directory(command.cwd)) as (work, runner):
        snapshot = work.snapshot
        if command.tree not in (None, snapshot.tree):
            raise UsageError("This candidate has changed meanwhile. Look at it again.")
        await in_thread(snapshots.require_objects, snapshot)
        await in_thread(_require_that_it_can_commit, snapshot.root, command.commit_message)
        warnings = await in_thread(cautions, work)
        checked = await checked_apply.apply(engine, runner, work, command)
        result = checked.result or ApplyResult([], [])
        if checked.result and command.commit_message is not None and not command.client_commits:
            choice = CommitChoice(command.commit_message, command.keeps_commits)
            commit = partial(applying.commit_applied, discard_mine=command.discard_mine, checked_on=checked.checked_on)
            committed = await in_thread(commit, services.data, snapshot, choice)
            result = committed._replace(files=result.files, notes=committed.notes + result.notes)
        if checked.result and runner and work.comparison:
            try:
                await runner.pick(work.session)
            except StoreError as error:
                warnings.append(f"The pick was not counted. {error}")
    if checked.result:
        await in_thread(cleaning.put_away_finished, services.store, work)
    report = _report_of(result, work.session, work.agent, snapshot.root, snapshot.tree, warnings)
    return replace(report, merged_check=checked.merged_check, snapshot_id=snapshot.id, checked_on=checked.checked_on)


def _require_that_it_can_commit(root: str, message: str | None) -> None:
    """Refuse before anything is checked or written, if a commit is wanted and is sure to fail."""
    if message is not None:
        committing.require_message(message)
        committing.require_nothing_in_progress(root)


def _report_of(
    result: ApplyResult, session: str, agent: str, root: str, tree: str, warnings: list[str]
) -> DeliveryReport:
    return DeliveryReport(
        session=session,
        agent=agent,
        root=root,
        snapshot=tree,
        files=result.files,
        warnings=result.notes + warnings,
        commit=result.commit,
        commits=result.commits,
        was_committed_before=result.was_committed_before,
    )


@handler
async def save(engine: Engine, command: Save) -> DeliveryReport:
    """Save a candidate's changes as a branch or a patch. That is no pick."""
    work = await find_work(engine, command.reference, directory(command.cwd))
    warnings = await in_thread(_write_branch_and_patch, engine.services.data, work, command)
    snapshot = work.snapshot
    return DeliveryReport(
        session=work.session, agent=work.agent, root=snapshot.root, snapshot=snapshot.tree, files=[], warnings=warnings
    )


def _write_branch_and_patch(data: Path, work: ChosenWork, command: Save) -> list[str]:
    """Write what the command asks for, and return the warnings."""
    warnings = []
    if command.branch is not None:
        message = command.message or authors.plain_message(work)
        warnings += saving.save_branch(
            data, work.snapshot, command.branch, message, keeps_commits=command.keeps_commits
        )
    if command.patch is not None:
        warnings += saving.save_patch(data, work.snapshot, Path(command.patch), overwrite=command.overwrite)
    warnings += applying.not_held_note(work.snapshot)
    warnings += cautions(work)
    return warnings


@handler
async def pack_work(engine: Engine, command: PackWork) -> PortableWork:
    work = await find_work(engine, command.reference, directory("."))
    warnings = await in_thread(cautions, work)
    has_check = bool(work.comparison and work.comparison.check)
    return await in_thread(partial(portable.pack, work.snapshot, warnings, has_check=has_check))


@handler
def apply_packed(engine: Engine, command: ApplyPacked) -> DeliveryReport:
    work = command.work
    root = git.require_root(directory(command.cwd))
    _require_that_it_can_commit(root, command.commit_message)
    message = command.commit_message
    if command.client_commits:
        message = None
    result = portable.apply(engine.services.data, root, work, message)
    return _report_of(result, work.session, work.agent, root, work.tree, [])


@handler
async def note_taken(engine: Engine, command: NoteTaken) -> None:
    """Record a pick that was applied on another machine. If the work has gone on since, its worktree stays."""
    services = engine.services
    async with changing_work(engine, command.session, directory(".")) as (work, runner):
        is_latest_work = work.snapshot.tree == command.tree
        if is_latest_work:
            await in_thread(portable.note_taken, services.data, work.snapshot)
        if runner and work.comparison:
            await runner.pick(work.session)
    if is_latest_work:
        await in_thread(cleaning.put_away_finished, services.store, work)


@handler
async def undo_apply(engine: Engine, command: UndoApply) -> DeliveryReport:
    """Take the repository's last apply back, and with it the pick."""
    services = engine.services
    root = await in_thread(git.require_root, directory(command.cwd))
    result = await in_thread(applying.undo, services.data, root)
    session = (result.snapshot or "").partition("-")[0]
    warnings = list(result.notes)
    if session:
        try:
            entered = await in_thread(comparisons.comparisons_with, services.store, session)
            if entered:
                await handle_step(engine, WithdrawPick(entered[0].id, session))
        except AgentShellError as error:
            warnings.append(f"The pick still counts. {error}")
    return DeliveryReport(session=session, root=root, files=result.files, warnings=warnings)


@handler
async def withdraw_pick(engine: Engine, command: WithdrawPick) -> None:
    async with changing_comparison(engine, command.comparison) as runner:
        await runner.withdraw_pick(command.candidate)


@handler
def copy_overwritten(engine: Engine, command: CopyOverwritten) -> list[str]:
    root = git.require_root(directory(command.cwd))
    return overwritten.write_copies(engine.services.data, root, Path(caller.absolute(command.folder)))


@handler
def recover_applies(engine: Engine, command: RecoverApplies) -> dict[str, str]:
    return transaction.recover_everywhere(engine.services.data)


@handler
def list_wins(engine: Engine, command: ListWins) -> list[Wins]:
    return comparisons.wins(engine.services.store)


# Reading.


@handler
async def read_diff(engine: Engine, command: ReadDiff) -> tuple[str, str]:
    """Return a session's id and its patch: that of its snapshot, or else that of its turns' records."""
    cwd = directory(command.cwd)
    referent = await resolve_id(engine, command.reference)
    record = referent.record
    if record and not command.against and (command.last_turn or not record.worktree):
        return record.id, await in_thread(partial(_diff_of_turns, engine, record, last_turn=command.last_turn))

    work = await read_work(engine, referent, cwd)
    if command.last_turn:
        record = await in_thread(engine.services.catalog.get, work.session)
        return record.id, await in_thread(partial(_diff_of_turns, engine, record, last_turn=True))

    snapshot = work.snapshot
    old_tree = snapshot.base
    if command.against:
        other = await find_work(engine, command.against, cwd)
        if other.snapshot.root != snapshot.root:
            raise UsageError("These two worked in different repositories.")
        old_tree = other.snapshot.tree
    return work.session, await in_thread(_patch_text, snapshot.objects, old_tree, snapshot.tree)


def _patch_text(objects: str, old_tree: str, new_tree: str) -> str:
    return patch(objects, old_tree, new_tree).decode(errors="replace")


def _diff_of_turns(engine: Engine, record: SessionRecord, *, last_turn: bool) -> str:
    """Return the patch of the agent's own changes, from the records of its turns."""
    data = engine.services.data
    transcript = Transcript.of(engine.services.catalog.events(record))
    work = turn_history.work_in(data, transcript, record.cwd, last_turn=last_turn)
    if work is None:
        raise UsageError("No changes are recorded: it made no call that can write, or did not work in a repository.")
    return _patch_text(object_store.of_object(data, work.after), work.before, work.after)


@handler
async def diff_to_review(engine: Engine, command: DiffToReview) -> tuple[str, str]:
    """Return the folder in which a reviewer is to work, and the diff that it is to read."""
    if command.session is None:
        folder = directory(command.cwd)
        return folder, await in_thread(diff_of_checkout, engine.services.data, folder, command.base, command.commit)

    referent = await resolve_id(engine, command.session)
    if referent.record:
        return await in_thread(_session_to_review, engine, referent.record, command.cwd)
    work = await read_work(engine, referent, directory(command.cwd))
    records = await in_thread(engine.services.store.find, work.session)
    if records:
        return await in_thread(_session_to_review, engine, records[0], command.cwd)
    snapshot = work.snapshot  # It is a selection's or an ephemeral session's.
    return directory(command.cwd), await in_thread(_patch_text, snapshot.objects, snapshot.base, snapshot.tree)


def _session_to_review(engine: Engine, record: SessionRecord, cwd: str) -> tuple[str, str]:
    """Return a session's folder and changes: by its snapshot, by its turns' trees, or by the edits that it reported."""
    catalog = engine.services.catalog
    data = engine.services.data
    if record.worktree and snapshots.find(data, record.worktree):
        rebuild_worktree_at(catalog, record.cwd, cwd)
    if record.worktree and os.path.isdir(record.worktree):
        snapshot = snapshots.require(data, record.worktree, record.agent, cwd)
        return record.cwd, _patch_text(snapshot.objects, snapshot.base, snapshot.tree)

    users_folder = record.home or record.cwd
    with contextlib.suppress(UsageError):
        return users_folder, _diff_of_turns(engine, record, last_turn=False)
    blocks = Transcript.of(catalog.events(record)).blocks
    calls = [call for block in blocks if isinstance(block, ToolCall) for call in block.family()]
    reported = [call.diff for call in calls if call.diff and call.status == "completed"]
    return users_folder, "\n".join(reported)


@handler
def list_missing_folders(engine: Engine, command: ListMissingFolders) -> list[str]:
    gone = [folder for folder in command.folders if not os.path.isdir(folder)]
    return [folder for folder in gone if not rebuilding.can_rebuild(engine.services.data, folder)]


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


# Checking.


@handler
async def check_again(engine: Engine, command: CheckAgain) -> Comparison:
    return await rechecking.check_again(engine, command)


@handler
def suggest(engine: Engine, command: SuggestCheck) -> str | None:
    return suggest_check(command.cwd)


# Clearing away.


@handler
async def clean(engine: Engine, command: Clean) -> list[Cleaned]:
    """Put worktrees away. What a task or another command is using stays, so only forgetting a comparison needs it."""
    services = engine.services
    only = None
    root = None
    if command.references or command.paths:
        only = list(command.paths)
        for reference in command.references:
            referent = await resolve_id(engine, reference)
            only += await in_thread(references.worktrees_of, services.store, referent)
    elif command.cwd is not None:
        root = await in_thread(git.root_of, directory(command.cwd))
        if root is None and command.force:
            raise UsageError("This is not a git repository. To clean every project by force, give --all.")

    idle_seconds = command.older_than_days * _SECONDS_PER_DAY
    cleaned = await in_thread(
        partial(cleaning.clean, services.store, root, only=only, force=command.force, idle_seconds=idle_seconds)
    )
    if command.force:
        await _forget_spent_comparisons(engine)
    return cleaned


async def _forget_spent_comparisons(engine: Engine) -> None:
    """Erase the ephemeral comparisons of which nothing can be applied any more. They were stored only for that."""
    with contextlib.suppress(AgentShellError):  # The disk is freed all the same, and the next `clean` tries again.
        for comparison in await in_thread(cleaning.spent_comparisons, engine.services.store):
            for candidate_id in comparison.candidates:
                await handle_step(engine, ForgetCandidate(comparison.id, candidate_id))


@handler
async def forget_candidate(engine: Engine, command: ForgetCandidate) -> None:
    async with changing_comparison(engine, command.comparison) as runner:
        await runner.forget(command.candidate)
