"""This module handles the commands for reading a candidate's diff, correcting it, and taking parts of it."""

import contextlib
import os
from pathlib import Path

from msgspec.structs import replace

from ...model.commands.reviewing import (
    AddComments,
    LocateFile,
    ReadBlob,
    ReadFileDiffs,
    RemoveComments,
    Select,
    SelectFiles,
    SelectWithTests,
    SetRetries,
    TakeInEdits,
)
from ...model.comparison import Candidate
from ...model.diffs import FileDiff, Part
from ...model.errors import AgentShellError, UsageError
from ...model.feedback import Comment
from ...policy.options import directory
from ...system.threads import in_thread
from ...workspace.apply import selecting
from ...workspace.git import file_diffs, git, object_store, trees
from ..comparison import selections
from ..comparison.changing import changing_work
from ..engine import Engine
from ..session.session_setup import rebuild_worktree_at
from ..task import Task
from . import handler

_MAX_QUOTED_LINES = 60
_MAX_QUOTED_WIDTH = 400


def _candidate(task: Task, candidate_id: str) -> Candidate:
    """Return one of the task's candidates, and raise UsageError if it has none with this id."""
    candidate = task.view.comparison.candidates.get(candidate_id)
    if candidate is None:
        raise UsageError(f"Session {candidate_id} is no candidate of this comparison.")
    return candidate


def _idle_candidate(task: Task, candidate_id: str) -> Candidate:
    """Return one of the task's candidates, and raise UsageError if its agent is at work."""
    candidate = _candidate(task, candidate_id)
    session = task.view.session(candidate_id)
    if session and session.is_busy:
        raise UsageError("This agent is still working.")
    return candidate


# Reading.


@handler
def read_file_diffs(engine: Engine, command: ReadFileDiffs) -> list[FileDiff]:
    objects = object_store.of_object(engine.services.data, command.new)
    root = git.root_of(command.cwd)
    return file_diffs.file_diffs(
        objects, command.old, command.new, root=root, ignores_whitespace=command.ignores_whitespace
    )


@handler
def read_blob(engine: Engine, command: ReadBlob) -> str:
    objects = object_store.of_object(engine.services.data, command.blob)
    return file_diffs.text_of(objects, command.blob)


# Correcting.


@handler
async def add_comments(engine: Engine, command: AddComments) -> None:
    task = engine.task(command.task)
    quoted = []
    for comment in command.comments:
        candidate = _candidate(task, comment.candidate)
        quoted.append(await in_thread(_with_quote, engine.services.data, candidate, comment))
    await task.comparison_runner.change_comments(add=quoted)


def _with_quote(data: Path, candidate: Candidate, comment: Comment) -> Comment:
    """Return the comment with the lines that it is about. If those cannot be read, it is still a comment."""
    with contextlib.suppress(AgentShellError):
        objects = object_store.of_object(data, comment.blob or candidate.tree or "")
        if comment.blob is None:
            comment = _placed_in_the_diff(objects, candidate, comment)
        if comment.blob and comment.first:
            text = file_diffs.text_of(objects, comment.blob)
            comment = replace(comment, quote=_quote(text, comment.first, comment.last or comment.first))
    return comment


def _placed_in_the_diff(objects: str, candidate: Candidate, comment: Comment) -> Comment:
    """Give a reviewer's comment its file's blob. The path that it names may be absolute, or start in any folder.

    Only a file of the diff counts, or a reviewer could have us quote a file that the agent may not read.
    """
    if not (comment.path and candidate.tree and candidate.changes):
        return comment
    files = candidate.changes.files
    path = comment.path
    if path not in files:
        given = f"/{path}"
        fitting = [file for file in files if given.endswith(f"/{file}") or f"/{file}".endswith(given)]
        if not fitting:
            return comment
        path = max(fitting, key=len)
    entry = file_diffs.entry_at(objects, candidate.tree, path)
    return replace(comment, path=path, blob=entry.blob if entry else None)


def _quote(text: str, first: int, last: int) -> str:
    """Return these lines of a text, counted from 1, and cut short if they are many or long."""
    lines = text.split("\n")[first - 1 : last]
    quoted = [line.removesuffix("\r")[:_MAX_QUOTED_WIDTH] for line in lines[:_MAX_QUOTED_LINES]]
    if len(lines) > _MAX_QUOTED_LINES:
        quoted.append("…")
    return "\n".join(quoted)


@handler
async def remove_comments(engine: Engine, command: RemoveComments) -> None:
    await engine.task(command.task).comparison_runner.change_comments(remove=command.ids)


@handler
async def set_retries(engine: Engine, command: SetRetries) -> None:
    await engine.task(command.task).comparison_runner.set_retries(command.retries)


@handler
async def locate_file(engine: Engine, command: LocateFile) -> str:
    task = engine.task(command.task)
    candidate = _idle_candidate(task, command.candidate)
    if candidate.is_selection:
        raise UsageError("A selection has no files of its own. Edit the candidate that this came from, or apply it.")
    workspace = candidate.result.workspace
    await in_thread(rebuild_worktree_at, engine.services.catalog, workspace.cwd, task.state.cwd)
    checkout = workspace.worktree or await in_thread(git.require_root, workspace.cwd)
    root = os.path.realpath(checkout)
    path = os.path.join(root, command.path)
    if not os.path.isfile(path):
        raise UsageError(f"There is no file {path}.")
    if not trees.is_under(os.path.realpath(path), [root]):
        raise UsageError(f"{command.path} is a link that leads out of the candidate's files.")
    return path


@handler
async def take_in_edits(engine: Engine, command: TakeInEdits) -> None:
    task = engine.task(command.task)
    _idle_candidate(task, command.candidate)
    runner = task.comparison_runner
    if not await runner.has_later_edits(command.candidate, task.state.cwd):
        return
    session = task.sessions.get(command.candidate)
    if session:
        session.check_again()
        return
    with task.checking():  # Its pane has been closed.
        await runner.check_latest(command.candidate, task.state.cwd)


# Taking parts.


@handler
async def select(engine: Engine, command: Select) -> str:
    task = engine.task(command.task)
    if not command.parts:
        raise UsageError("Nothing is chosen.")
    for part in command.parts:
        if _candidate(task, part.candidate).tree != part.tree:
            raise UsageError("A candidate has changed since you chose from it. Choose again.")
    with task.checking():
        return await selections.select(task.comparison_runner, command.parts, task.state.cwd)


@handler
async def select_files(engine: Engine, command: SelectFiles) -> str:
    """Make a selection of some of a candidate's files. Those of a winner must pass the check by themselves."""
    data = engine.services.data
    cwd = directory(command.cwd)
    async with changing_work(engine, command.reference, cwd, runs_checks=True) as (work, runner):
        files = await in_thread(selections.files_named, data, work.snapshot, cwd, command.paths)
        parts = [Part(work.session, work.snapshot.tree, path) for path in files]
        if runner is None or work.comparison is None:
            snapshot = await in_thread(selecting.select, data, parts, {work.session: work.snapshot})
            return snapshot.session
        selection = await selections.select(runner, parts, cwd)
    if work.is_chosen_by_comparison and not runner.comparison.shown(selection).good:
        anyway = f"To apply them anyway: agentshell apply {selection}"
        raise UsageError(f"These files alone do not pass the check, so nothing was changed. {anyway}")
    return selection


@handler
async def select_with_tests(engine: Engine, command: SelectWithTests) -> str:
    """Make a selection of a candidate's work and its rivals' tests. It must not fail where the candidate passed."""
    cwd = directory(command.cwd)
    async with changing_work(engine, command.reference, cwd, runs_checks=True) as (work, runner):
        if runner is None or work.comparison is None:
            raise UsageError(f"Session {work.session} has no rivals, so there are no tests to take along.")
        selection = await selections.select_with_tests(runner, work.session, cwd)
    comparison = runner.comparison
    if comparison.shown(work.session).good and not comparison.shown(selection).good:
        anyway = f"To apply it anyway: agentshell apply {selection}"
        raise UsageError(f"With its rivals' tests it does not pass the check, so nothing was changed. {anyway}")
    return selection
