"""Commands for reading a candidate's diff, correcting it, and taking parts of it."""

import contextlib
import os
from collections.abc import AsyncIterator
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
from ...model.comparison import Candidate, Comparison
from ...model.diffs import FileDiff, Part
from ...model.errors import AgentShellError, UsageError
from ...model.feedback import Comment
from ...model.text import some, well_formed
from ...policy.options import directory
from ...store.comparisons import find_comparison
from ...system.threads import in_thread
from ...workspace.apply import selecting
from ...workspace.git import file_diffs, git, object_store, trees
from ...workspace.git.changes import changes
from ...workspace.worktree.snapshots import Snapshot
from .. import keeping
from ..comparison.runner import ComparisonRunner
from ..engine import Engine
from ..session.session_setup import rebuild_worktree_at
from ..task import Task
from . import handler

_MAX_QUOTED_LINES = 60
_MAX_QUOTED_WIDTH = 400


@handler
def read_file_diffs(engine: Engine, command: ReadFileDiffs) -> list[FileDiff]:
    objects = object_store.of_object(engine.services.data, command.new)
    root = git.root_of(command.cwd)
    return file_diffs.file_diffs(
        objects, command.old, command.new, root=root, ignores_whitespace=command.ignores_whitespace
    )


@handler
def read_blob(engine: Engine, command: ReadBlob) -> str:
    return file_diffs.text_of(object_store.of_object(engine.services.data, command.blob), command.blob)


def _candidate(task: Task, candidate_id: str) -> Candidate:
    if candidate := task.view.comparison.candidates.get(candidate_id):
        return candidate
    raise UsageError(f"Session {candidate_id} is no candidate of this comparison.")


def _with_quote(data: Path, candidate: Candidate, comment: Comment) -> Comment:
    """A reviewer's names no blob, and its path may be absolute or start anywhere in the repository.

    Only a file of the diff is quoted, or a reviewer could have us send a file that the agent may not read.
    """
    with contextlib.suppress(AgentShellError):  # It is still a comment without its quote.
        objects = object_store.of_object(data, comment.blob or candidate.tree or "")
        if comment.path and comment.blob is None and candidate.tree:
            files, given = candidate.changes.files if candidate.changes else [], f"/{comment.path}"
            fitting = [path for path in files if given.endswith(f"/{path}") or f"/{path}".endswith(given)]
            path = comment.path if comment.path in files else max(fitting, key=len, default=comment.path)
            entry = file_diffs.entry_at(objects, candidate.tree, path) if path in files else None
            comment = replace(comment, path=path, blob=entry.blob if entry else None)
        if comment.blob and comment.first:
            lines = file_diffs.text_of(objects, comment.blob).split("\n")[
                comment.first - 1 : comment.last or comment.first
            ]
            quoted = [line.removesuffix("\r")[:_MAX_QUOTED_WIDTH] for line in lines[:_MAX_QUOTED_LINES]]
            comment = replace(comment, quote="\n".join(quoted + ["…"] * (len(lines) > _MAX_QUOTED_LINES)))
    return comment


@handler
async def add_comments(engine: Engine, command: AddComments) -> None:
    task = engine.task(command.task)
    pairs = [(_candidate(task, each.candidate), each) for each in command.comments]
    quoted = await in_thread(lambda: [_with_quote(engine.services.data, *pair) for pair in pairs])
    await task.comparison_runner.change_comments(add=quoted)


@handler
async def remove_comments(engine: Engine, command: RemoveComments) -> None:
    await engine.task(command.task).comparison_runner.change_comments(remove=command.ids)


def _require_idle(task: Task, candidate_id: str) -> None:
    if (session := task.view.session(candidate_id)) and session.is_busy:
        raise UsageError("This agent is still working.")


@handler
async def locate_file(engine: Engine, command: LocateFile) -> str:
    task = engine.task(command.task)
    candidate = _candidate(task, command.candidate)
    _require_idle(task, command.candidate)
    if candidate.is_selection:
        raise UsageError("A selection has no files of its own. Edit the candidate that this came from, or apply it.")
    workspace = candidate.result.workspace
    await in_thread(rebuild_worktree_at, engine.services.catalog, workspace.cwd, task.state.cwd)
    root = os.path.realpath(workspace.worktree or await in_thread(git.require_root, workspace.cwd))
    path = os.path.join(root, command.path)
    if not os.path.isfile(path):
        raise UsageError(f"There is no file {path}.")
    if not trees.is_under(os.path.realpath(path), [root]):
        raise UsageError(f"{command.path} is a link that leads out of the candidate's files.")
    return path


@handler
async def take_in_edits(engine: Engine, command: TakeInEdits) -> None:
    task = engine.task(command.task)
    _candidate(task, command.candidate)
    _require_idle(task, command.candidate)
    if not await task.comparison_runner.has_later_edits(command.candidate, task.state.cwd):
        return
    if session := task.sessions.get(command.candidate):
        session.check_again()
    else:
        await task.comparison_runner.check_latest(command.candidate, task.state.cwd)


@handler
async def select(engine: Engine, command: Select) -> str:
    task = engine.task(command.task)
    if not command.parts:
        raise UsageError("Nothing is chosen.")
    for part in command.parts:
        if _candidate(task, part.candidate).tree != part.tree:
            raise UsageError("A candidate has changed since you chose from it. Choose again.")
    return await task.select(command.parts)


def _files_under(data: Path, snapshot: Snapshot, cwd: str, paths: list[str]) -> list[str]:
    """Return the candidate's files that these paths name, also those in which it takes back what was applied.

    A path counts from `cwd`, or else from the repository's root, as `diff` prints it.
    """
    names_of_file = {}
    for change in changes(snapshot.objects, snapshot.base, snapshot.tree).details:
        names_of_file[change.path] = [change.path, change.old_path or change.path]
    for path in map(well_formed, selecting.paths_taken_back(data, snapshot)):
        names_of_file[path] = [path]

    def files_at(place: str) -> list[str]:
        if place == ".":
            return list(names_of_file)
        return [file for file, names in names_of_file.items() if any(trees.is_under(name, [place]) for name in names)]

    chosen = []
    for given in paths:
        folder = os.path.realpath(os.path.join(cwd, os.path.dirname(given)))
        from_cwd = os.path.relpath(os.path.join(folder, os.path.basename(given)), snapshot.root)
        found = files_at(well_formed(from_cwd)) or files_at(well_formed(os.path.normpath(given)))
        if not found:
            changed = some(list(names_of_file)) or "nothing"
            raise UsageError(f"This candidate did not change {given}. It changed: {changed}.")
        chosen += found
    return list(dict.fromkeys(chosen))


@contextlib.asynccontextmanager
async def _contest_of(engine: Engine, comparison: Comparison) -> AsyncIterator[ComparisonRunner]:
    """Give the contest of the open task that has this comparison, or else one that lasts as long as the block."""
    for task in engine.tasks.values():
        if task.view.comparison.id == comparison.id:
            yield task.comparison_runner
            return
    contest = ComparisonRunner(engine.services, comparison)
    try:
        yield contest
    finally:
        await contest.close()


@handler
async def select_files(engine: Engine, command: SelectFiles) -> str:
    services, cwd = engine.services, directory(command.cwd)
    choice = await in_thread(keeping.choose, services.catalog, command.reference, cwd)
    files = await in_thread(_files_under, services.data, choice.snapshot, cwd, command.paths)
    parts = [Part(choice.session, choice.snapshot.tree, path) for path in files]
    if choice.comparison is None:
        return (await in_thread(selecting.select, services.data, parts, {choice.session: choice.snapshot})).session
    async with _contest_of(engine, choice.comparison) as contest:
        selection = await contest.select(parts, cwd)
    means_the_winner = await in_thread(find_comparison, services.store, command.reference)
    if means_the_winner and not contest.comparison.shown(selection).good:
        anyway = f"To apply them anyway: agentshell apply {selection}"
        raise UsageError(f"These files alone do not pass the check, so nothing was changed. {anyway}")
    return selection


@handler
async def select_with_tests(engine: Engine, command: SelectWithTests) -> str:
    cwd = directory(command.cwd)
    choice = await in_thread(keeping.choose, engine.services.catalog, command.reference, cwd)
    if choice.comparison is None:
        raise UsageError(f"Session {choice.session} has no rivals, so there are no tests to take along.")
    async with _contest_of(engine, choice.comparison) as contest:
        selection = await contest.select_with_tests(choice.session, cwd)
    if contest.comparison.shown(choice.session).good and not contest.comparison.shown(selection).good:
        anyway = f"To apply it anyway: agentshell apply {selection}"
        raise UsageError(f"With its rivals' tests it does not pass the check, so nothing was changed. {anyway}")
    return selection


@handler
async def set_retries(engine: Engine, command: SetRetries) -> None:
    await engine.task(command.task).comparison_runner.set_retries(command.retries)
