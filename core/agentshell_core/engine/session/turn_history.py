"""This module finds the records of a session's turns, and the agent's own work in them. Its functions block."""

import os
from pathlib import Path

from ...agents.tools import describe
from ...model.errors import AgentShellError
from ...model.result import Result, TurnTrees
from ...model.transcript import ToolCall, Transcript
from ...system.files import project_root
from ...workspace.git import git, ignore_rules, object_store, trees
from ...workspace.turns import attribution, discarding, own_work, turn_records
from ...workspace.turns.turn_records import RecordedChange, TurnRecord

_NOT_NOTED = "an earlier version of agentshell did not note who changed it"


def record_of(data: Path, transcript: Transcript, number: int) -> TurnRecord | None:
    """Return the finished record of a turn, if it has one."""
    record_id = transcript.prompt_of(number).record
    if record_id:
        return attribution.finished_record(data, record_id)
    result = transcript.result_of(number)
    if result is None:
        return None
    record = from_two_trees(data, result)
    if record:
        record.changes = _attributed(record, _paths_edited(transcript, number, result.workspace.cwd))
    return record


def work_in(data: Path, transcript: Transcript, cwd: str, *, last_turn: bool = False) -> TurnTrees | None:
    """Return the agent's changes in the turns that are not undone, or None if none was recorded in this checkout."""
    numbers = transcript.standing
    if last_turn:
        numbers = numbers[-1:]
    records = _records_in(data, transcript, cwd, numbers)
    if not records:
        return None
    work = own_work.of_turns(list(records.values()))
    if last_turn:
        return work
    last = max(records)
    return TurnTrees(work.before, discarding.without_discarded(data, records[last].session, last, work.after))


def standing_records(data: Path, transcript: Transcript, cwd: str) -> dict[int, TurnRecord]:
    """Return the records of the turns that are not undone and worked in this checkout, by number and oldest first."""
    return _records_in(data, transcript, cwd, transcript.standing)


def _records_in(data: Path, transcript: Transcript, cwd: str, numbers: list[int]) -> dict[int, TurnRecord]:
    root = project_root(cwd)
    records = {number: record_of(data, transcript, number) for number in numbers}
    return {number: record for number, record in records.items() if record and record.root == root}


def work_if_readable(data: Path, transcript: Transcript, cwd: str) -> TurnTrees | None:
    """Return what `work_in` does, or None if a record is damaged. `diff` and `undo` report the cause."""
    try:
        return work_in(data, transcript, cwd)
    except (AgentShellError, OSError):
        return None


def from_two_trees(data: Path, result: Result) -> TurnRecord | None:
    """Make a record of a turn that an earlier version stored, with every difference as the agent's.

    That version noted only the files before and after the turn, as trees in the user's repository.
    """
    if result.trees is None:
        return None
    before = result.trees.before
    after = result.trees.after
    root = project_root(result.workspace.cwd)
    objects = object_store.of_object(data, after)
    for tree in (before, after):
        if object_store.holds(objects, tree):
            continue
        if os.path.isdir(root) and git.resolve(root, tree, "tree"):
            object_store.copy_in(root, objects, tree)
    if not object_store.holds(objects, before, after):
        return None
    record = TurnRecord(id=f"{result.id}-turns", root=root, objects=objects, before=before, after=after)
    turn_records.keep_content(record, [])
    record.is_in_worktree = result.workspace.worktree is not None
    record.reports_no_calls = True
    for path, (old, new) in trees.differences(objects, before, after).items():
        record.changes.append(RecordedChange(path, old, new))
    return record


def calls_of(transcript: Transcript, number: int) -> list[ToolCall]:
    """Return a turn's calls, with those of its subagents."""
    calls: list[ToolCall] = []
    for block in transcript.turn(number):
        if isinstance(block, ToolCall):
            calls += block.family()
    return calls


def _paths_edited(transcript: Transcript, number: int, cwd: str) -> set[str]:
    """Return the full paths that a turn's edits name, in their arguments or else in their titles."""
    paths: set[str] = set()
    for call in calls_of(transcript, number):
        if call.kind == "edit" and call.status == "completed":
            described = describe({call.name: "edit"}, call.name, call.input)
            named = described.call.paths or call.title.split(", ")
            paths.update(os.path.realpath(os.path.join(cwd, path)) for path in named)
    return paths


def _attributed(record: TurnRecord, named: set[str]) -> list[RecordedChange]:
    """Return an old record's changes without the ignored files, and with those that no edit has named as doubtful."""
    assert record.before is not None
    if not os.path.isdir(record.root):
        return record.changes  # Nothing can be undone in a worktree that is gone.
    rules = ignore_rules.read_from_tree(record.objects, record.root, record.before)
    new_paths = [change.path for change in record.changes if change.old is None]
    was_ignored = ignore_rules.ignored_among(rules, new_paths)
    changes = []
    for change in record.changes:
        if change.path in was_ignored:
            continue
        if os.path.join(record.root, change.path) in named or record.is_in_worktree:
            changes.append(change)
        else:
            changes.append(RecordedChange(change.path, change.old, change.new, "doubtful", _NOT_NOTED))
    return changes
