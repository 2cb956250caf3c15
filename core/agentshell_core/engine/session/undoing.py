"""Carrying out an undo or a redo: which turns, which changes to files, and where the CLI's conversation goes on."""

import os
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...agents.adapter import Agent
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
    """A session of the CLI. With a `mark`, a copy of it that ends there."""

    session_id: str
    mark: str | None = None


class UndoOutcome(NamedTuple):
    undoing: Undoing
    event: Rewound
    resumption: Resumption | None  # With none, the conversation goes on by the transcript.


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
    standing = transcript.standing
    if not standing:
        raise UsageError("This session has no turn to undo.")
    if turn is not None and turn not in standing:
        raise UsageError(f"Turn {turn} cannot be undone. What stands is {turn_numbers(standing)}.")
    return standing[standing.index(turn or standing[-1]) :]


def _undo_files(data: Path, session: SessionView, command: Undo, undoing: Undoing, record_id: str) -> Undoing:
    """Take the turns' changes out of the files, and return the undoing with what has happened to them."""
    records = []
    unrecorded = []
    for number in undoing.undone:
        record = turn_history.record_of(data, session.transcript, number)
        if record and not (record.is_in_worktree or os.path.isdir(record.root)):
            _follow(record, project_root(session.record.home or session.record.cwd))
        if record and record.root in _places_of(session.record):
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


def _places_of(record: SessionRecord) -> set[str]:
    """Return the checkouts in which an undo may act: the session's own, and the user's if it has moved from there."""
    return {project_root(record.cwd), project_root(record.home or record.cwd)}


def _follow(record: TurnRecord, root: str) -> None:
    """Point a record at another checkout, if that is one of the same project: it has the record's commit."""
    if record.head and git.resolve(root, record.head):
        record.root = root


def _acts_of(transcript: Transcript, number: int) -> list[ToolCall]:
    """Return the calls of a turn that ran and are of a kind that can write."""
    calls = turn_history.calls_of(transcript, number)
    return [call for call in calls if call.kind not in NEVER_WRITING and call.status != "denied"]


def _may_have_written(session: SessionView, number: int) -> bool:
    """Say whether a turn that has no record needed one."""
    result = session.transcript.result_of(number)
    acts = _acts_of(session.transcript, number)
    if (result and result.trees) or any(call.kind == "edit" for call in acts):
        return True
    if not session.request.policy.may_edit:
        return False
    if result is None:
        return True  # It was killed, and its last calls may not have been stored.
    return not result.is_plan and not all(only_reads(Call(call.kind, target=call.title)) for call in acts)


def _notes(session: SessionView, undone: list[int], records: list[TurnRecord]) -> list[str]:
    notes = [note for record in records for note in record.notes]
    if records and records[0].root != project_root(session.record.cwd):
        notes.append(f"These files are in {tilde(records[0].root)}. The session's worktree stays as it is.")
    acts = [call for number in undone for call in _acts_of(session.transcript, number)]
    reaching_further = [one_line(call.title, 40) for call in acts if call.kind != "edit" or os.path.isabs(call.title)]
    if reaching_further:
        return [*notes, f"{NEVER_UNDONE} It ran: {some(reaching_further, 3)}."]
    return [*notes, NEVER_UNDONE]


# Taking an undo back.


def _redo(data: Path, session: SessionView, agent: Agent, command: Undo) -> UndoOutcome:
    transcript = session.transcript
    undo = transcript.undo_to_take_back()
    if undo is None:
        raise UsageError("There is no undo to take back.")
    files: dict[str, str] = {}
    for record in _records_to_redo(data, session, undo):
        if record.root not in _places_of(session.record):
            _follow(record, project_root(session.record.cwd))
        if record.root not in _places_of(session.record):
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
    if undo.record:
        records = [turn_records.find(data, undo.record)]
    elif not undo.files:
        return []
    else:  # An earlier version made that undo. It took back every difference of its turns.
        results = [session.transcript.result_of(number) for number in undo.undone]
        records = [turn_history.from_two_trees(data, result) for result in results if result]
        for record in filter(None, records):
            record.changes = [change.reversed() for change in record.changes]
    found = [record for record in records if record]
    if undo.files and not found:
        raise UsageError("There is no record of the files of that undo any more, so it cannot be taken back.")
    return found


# The conversation.


def _resumption(transcript: Transcript, record: SessionRecord, agent: Agent, standing: list[int]) -> Resumption | None:
    """Find the CLI's session that ends with the last standing turn.

    A rewind never changes a session of the CLI, so each still holds every turn that was taken in it.
    """
    if not standing:
        return None
    last = transcript.result_of(standing[-1])
    if not (last and last.session_id and last.agent == agent.name and last.workspace.cwd == record.cwd):
        return None
    if record.request and record.request.ephemeral:
        return None
    later = [transcript.result_of(number) for number in range(standing[-1] + 1, transcript.turns + 1)]
    following = [each for each in later if each is None or each.session_id == last.session_id]
    if not following and last.id == record.id:
        return Resumption(last.session_id)
    mark = _mark_between(agent, last, next(iter(following), None))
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
