"""This module carries out an undo or a redo.

It chooses the turns, takes their changes out of the files or puts them back, and finds where the CLI's own
conversation can go on. A turn "stands" while it is not undone.
"""

import os
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...agents.adapter import Agent
from ...model import caller
from ...model.calls import NEVER_WRITING, Call
from ...model.commands.live import Undo
from ...model.errors import UsageError
from ...model.events import Rewound
from ...model.naming import switched_on
from ...model.record import SessionRecord
from ...model.result import Result
from ...model.text import one_line, some, tilde
from ...model.transcript import ToolCall, Transcript
from ...model.undoing import NEVER_UNDONE, Undoing, no_record_in_words, turn_numbers
from ...model.views import SessionView
from ...system.files import project_root
from ...workspace.git import git
from ...workspace.turns import rewinding, turn_records
from ...workspace.turns.turn_records import TurnRecord
from . import turn_history
from .change_tracker import only_reads


class Resumption(NamedTuple):
    """A resumption names the CLI's session in which to go on. With a `mark`, that is forked at the mark."""

    session_id: str
    mark: str | None = None


class UndoOutcome(NamedTuple):
    """An outcome holds the reply to the user, the event for the transcript, and where the conversation goes on."""

    undoing: Undoing
    event: Rewound
    resumption: Resumption | None  # With None, the conversation goes on by our transcript.


def undo_or_redo(data: Path, session: SessionView, agent: Agent, command: Undo) -> UndoOutcome:
    """Change the files, unless it is a dry run, and return how the conversation must follow. It blocks."""
    if command.redo:
        return _redo(data, session, agent, command)
    return _undo(data, session, agent, command)


# Undoing.


def _undo(data: Path, session: SessionView, agent: Agent, command: Undo) -> UndoOutcome:
    transcript = session.transcript
    undone = _turns_to_undo(transcript, command.turn)
    standing = [number for number in transcript.standing if number not in undone]
    resumption = _resumption(transcript, session.record, agent, standing)
    undoing = Undoing(
        session=session.id,
        undone=undone,
        prompt=transcript.prompt_of(undone[0]).text,
        is_native=resumption is not None or not standing,
    )
    # An undo that is killed before its event is stored gets the same id when it is repeated, and so finds its record.
    earlier_events = sum(isinstance(block, Rewound) for block in transcript.blocks)
    record_id = f"{session.id}-undo-{earlier_events + 1}"
    if not command.keep_files:
        undoing = _undo_files(data, session, command, undoing, record_id)
    return UndoOutcome(undoing, Rewound(undone, [], list(undoing.files), record_id), resumption)


def _turns_to_undo(transcript: Transcript, turn: int | None) -> list[int]:
    """Return this turn and the standing ones after it, or only the last if no turn is given."""
    standing = transcript.standing
    if not standing:
        raise UsageError("This session has no turn to undo.")
    if turn is not None and turn not in standing:
        raise UsageError(f"Turn {turn} cannot be undone. What stands is {turn_numbers(standing)}.")
    first = turn or standing[-1]
    return standing[standing.index(first) :]


def _undo_files(data: Path, session: SessionView, command: Undo, undoing: Undoing, record_id: str) -> Undoing:
    """Take the turns' changes out of the files, and return the undoing with what has happened to them."""
    records = []
    unrecorded = []
    for number in undoing.undone:
        record = turn_history.record_of(data, session.transcript, number)
        if record and _find_checkout(record, session.record):
            records.append(record)
        elif record or _may_have_written(session, number):
            unrecorded.append(number)
    if unrecorded and command.dry_run:
        return replace(undoing, unrecorded=unrecorded)
    if unrecorded:
        remedy = f"To take back only the conversation, give {switched_on('keep_files')}."
        raise UsageError(f"{no_record_in_words(unrecorded)} Nothing was changed. {remedy}")
    if len({record.root for record in records}) > 1:
        raise UsageError("These turns worked in different folders. Undo them one at a time.")
    files = rewinding.undo(data, records, command.include, record_id, dry_run=command.dry_run)
    notes = _notes(session, undoing.undone, records)
    return replace(undoing, files=files.changed, doubtful=files.doubtful, notes=notes)


def _find_checkout(record: TurnRecord, session: SessionRecord) -> bool:
    """Point a turn's record at where its checkout is now, and say whether an undo may act there."""
    if record.project and not turn_records.is_where_it_was(record):
        turn_records.follow_project(record, caller.absolute("."))
        return True
    if not (record.is_in_worktree or os.path.isdir(record.root)):
        _point_at_checkout(record, project_root(session.home or session.cwd))
    return _may_act_in(record, session)


def _may_act_in(record: TurnRecord, session: SessionRecord) -> bool:
    """Say whether a record is of the session's checkout. After a move, only the project's id shows that."""
    if record.root in _checkouts_of(session):
        return True
    is_where_the_user_is = record.root == project_root(caller.absolute("."))
    return bool(record.project) and is_where_the_user_is


def _checkouts_of(record: SessionRecord) -> set[str]:
    """Return the checkouts in which an undo may act: the session's own, and the user's if it has moved from there."""
    return {project_root(record.cwd), project_root(record.home or record.cwd)}


def _point_at_checkout(record: TurnRecord, root: str) -> None:
    """Point a record at another checkout, if that is one of the same project: it has the record's commit."""
    if record.head and git.resolve(root, record.head):
        record.root = root


def _calls_that_may_write(transcript: Transcript, number: int) -> list[ToolCall]:
    """Return the calls of a turn that ran and are of a kind that can write."""
    calls = turn_history.calls_of(transcript, number)
    return [call for call in calls if call.kind not in NEVER_WRITING and call.status != "denied"]


def _may_have_written(session: SessionView, number: int) -> bool:
    """Say whether a turn that has no record needed one."""
    result = session.transcript.result_of(number)
    calls = _calls_that_may_write(session.transcript, number)
    if result and result.trees:
        return True
    if any(call.kind == "edit" for call in calls):
        return True
    if not session.request.policy.may_edit:
        return False
    if result is None:
        return True  # It was killed, and its last calls may not have been stored.
    if result.is_plan:
        return False
    return not all(only_reads(Call(call.kind, target=call.title)) for call in calls)


def _notes(session: SessionView, undone: list[int], records: list[TurnRecord]) -> list[str]:
    """Return what the user should know of an undo, above all what it cannot take back."""
    notes = []
    for record in records:
        notes += record.notes
    if records and records[0].root != project_root(session.record.cwd):
        note = f"These files are in {tilde(records[0].root)}."
        if session.record.worktree:
            note += " The session's worktree stays as it is."
        notes.append(note)

    # Anything but an edit within the workspace may have had effects that stay.
    titles = []
    for number in undone:
        for call in _calls_that_may_write(session.transcript, number):
            if call.kind != "edit" or os.path.isabs(call.title):
                titles.append(one_line(call.title, 40))
    if titles:
        notes.append(f"{NEVER_UNDONE} It ran: {some(titles, 3)}.")
    else:
        notes.append(NEVER_UNDONE)
    return notes


# Taking an undo back.


def _redo(data: Path, session: SessionView, agent: Agent, command: Undo) -> UndoOutcome:
    transcript = session.transcript
    undo = transcript.undo_to_take_back()
    if undo is None:
        raise UsageError("There is no undo to take back.")
    files: dict[str, str] = {}
    for record in _records_to_redo(data, session, undo):
        if record.project:
            turn_records.follow_project(record, caller.absolute("."))
        elif record.root not in _checkouts_of(session.record):
            _point_at_checkout(record, project_root(session.record.cwd))
        if not _may_act_in(record, session.record):
            raise UsageError(f"That undo was made in {record.root}. If the project has moved, run this inside it.")
        files |= rewinding.restore(data, record, dry_run=command.dry_run)
    standing = sorted({*transcript.standing, *undo.undone})
    # A turn that was taken since did not know the restored ones, so no session of the CLI holds them all.
    has_later_turns = standing[-1] != undo.undone[-1]
    resumption = None
    if not has_later_turns:
        resumption = _resumption(transcript, session.record, agent, standing)
    undoing = Undoing(session=session.id, restored=undo.undone, files=files, is_native=resumption is not None)
    return UndoOutcome(undoing, Rewound([], undo.undone, list(files)), resumption)


def _records_to_redo(data: Path, session: SessionView, undo: Rewound) -> list[TurnRecord]:
    """Return records whose changes, taken back, restore what that undo has removed and overwritten."""
    records = []
    if undo.record:
        record = turn_records.find(data, undo.record)
        if record:
            records.append(record)
    elif undo.files:
        records = _records_of_old_undo(data, session.transcript, undo)
    if undo.files and not records:
        raise UsageError("There is no record of the files of that undo any more, so it cannot be taken back.")
    return records


def _records_of_old_undo(data: Path, transcript: Transcript, undo: Rewound) -> list[TurnRecord]:
    """Make records of an undo by an earlier version, which kept none. It took back every difference of its turns."""
    records = []
    for number in undo.undone:
        result = transcript.result_of(number)
        if result is None:
            continue
        record = turn_history.from_two_trees(data, result)
        if record:
            record.changes = [change.reversed() for change in record.changes]
            records.append(record)
    return records


# The conversation.


def _resumption(transcript: Transcript, record: SessionRecord, agent: Agent, standing: list[int]) -> Resumption | None:
    """Find the CLI's session that ends with the last standing turn.

    A rewind never changes a session of the CLI, so each still holds every turn that was taken in it.
    """
    if not standing:
        return None
    last = transcript.result_of(standing[-1])
    if last is None or not last.session_id:
        return None
    if last.agent != agent.name or last.workspace.cwd != record.cwd:
        return None  # The session has been handed over or has moved since.
    if record.request and record.request.ephemeral:
        return None
    later = [transcript.result_of(number) for number in range(standing[-1] + 1, transcript.turns + 1)]
    # A turn with no result was killed, and may have been taken in the same session of the CLI.
    following = [result for result in later if result is None or result.session_id == last.session_id]
    if not following and last.id == record.id:
        return Resumption(last.session_id)
    next_result = following[0] if following else None
    mark = _mark_between(agent, last, next_result)
    if not mark:
        return None
    return Resumption(last.session_id, mark)


def _mark_between(agent: Agent, last: Result, following: Result | None) -> str | None:
    """Return the CLI's name for the place between two turns, if it can go back there."""
    if "rewind" not in agent.adapter.abilities:
        return None
    if agent.adapter.mark_is_at == "start":
        return following.mark if following else None
    if last.status != "succeeded":
        return None
    return last.mark
