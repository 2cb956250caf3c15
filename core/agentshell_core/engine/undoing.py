"""Working out an undo from a transcript: which turns, which trees, and where the CLI's conversation goes on."""

import os
from typing import NamedTuple

from ..agents.adapter import Agent
from ..model.calls import NEVER_WRITING
from ..model.errors import UsageError
from ..model.events import Prompt, Rewound
from ..model.record import SessionRecord
from ..model.result import Result
from ..model.text import one_line, some
from ..model.transcript import Transcript
from ..model.undoing import NEVER_UNDONE, turn_numbers


class Resumption(NamedTuple):
    """A session of the CLI. With a `mark`, a copy of it that ends there."""

    session_id: str
    mark: str | None = None


class Rewind(NamedTuple):
    undone: list[int]
    restored: list[int]
    moves: list[tuple[str, str]]  # From one tree to another, in order.
    resumption: Resumption | None  # None: by the transcript.
    notes: list[str]


def work_out(transcript: Transcript, record: SessionRecord, agent: Agent, turn: int | None, *, redo: bool) -> Rewind:
    undone, restored = _turns_to_redo(transcript) if redo else (_turns_to_undo(transcript, turn), [])
    moves, unrecorded, outside = [], [], []
    for number in [*reversed(undone), *restored]:
        result = transcript.result_of(number)
        acts = (
            [] if result is None else [t for t in result.tools if t.kind not in NEVER_WRITING and t.status != "denied"]
        )
        outside += [one_line(tool.title, 40) for tool in acts if tool.kind != "edit" or os.path.isabs(tool.title)]
        if result and result.trees and result.workspace.cwd == record.cwd:
            before, after = result.trees.before, result.trees.after
            moves.append((after, before) if undone else (before, after))
        elif acts or result is None:
            unrecorded.append(number)
    notes = [NEVER_UNDONE + (f" It ran: {some(outside, 3)}." if outside else "")] if undone else []
    if unrecorded:
        notes.insert(
            0, f"The files of {turn_numbers(sorted(unrecorded))} were not recorded here, and stay as they are."
        )
    standing = sorted({*transcript.standing, *restored} - {*undone})
    return Rewind(undone, restored, moves, _resumption(transcript, record, agent, standing), notes)


def _turns_to_undo(transcript: Transcript, turn: int | None) -> list[int]:
    standing = transcript.standing
    if not standing:
        raise UsageError("This session has no turn to undo.")
    if turn is not None and turn not in standing:
        raise UsageError(f"Turn {turn} cannot be undone. What stands is {turn_numbers(standing)}.")
    return standing[standing.index(turn or standing[-1]) :]


def _turns_to_redo(transcript: Transcript) -> tuple[list[int], list[int]]:
    """Those of the latest undo that has not been taken back, unless a turn has been taken since."""
    for block in reversed(transcript.blocks):
        if isinstance(block, Prompt):
            break
        if isinstance(block, Rewound) and block.undone and block.undone[0] not in transcript.standing:
            return [], block.undone
    raise UsageError("There is no undo to take back: none was made since this session's last turn.")


def _resumption(transcript: Transcript, record: SessionRecord, agent: Agent, standing: list[int]) -> Resumption | None:
    """A rewind never changes a session of the CLI, so each still holds every turn that was taken in it."""
    last = transcript.result_of(standing[-1]) if standing else None
    if not (last and last.session_id and last.agent == agent.name and last.workspace.cwd == record.cwd):
        return None
    if record.request and record.request.ephemeral:
        return None
    later = [transcript.result_of(number) for number in range(standing[-1] + 1, transcript.turns + 1)]
    following = [each for each in later if each is None or each.session_id == last.session_id]
    if not following and last.id == record.id:
        return Resumption(last.session_id)
    mark = _mark_between(agent, last, following[0] if following else None)
    return Resumption(last.session_id, mark) if mark else None


def _mark_between(agent: Agent, last: Result, following: Result | None) -> str | None:
    if "rewind" not in agent.adapter.abilities:
        return None
    if agent.adapter.mark_is_at == "start":
        return following.mark if following else None
    return last.mark if last.status == "succeeded" else None
