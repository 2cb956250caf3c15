"""Lets a long transcript travel with its end whole, and its start as an outline that is filled in on demand.

An outline has every block, but no answers, no thinking, and no input, output or diff of a call. So turns, prompts,
totals, requests and undos are all there, later events find their calls, and no block moves when the rest arrives.
"""

from collections.abc import Iterator

from .events import Event, Text, Thinking, Tool
from .transcript import Block, Speech, ToolCall, Transcript, events_of

# The end that is sent whole has at least this many blocks, to fill a screen even if each is folded to one row.
_WHOLE_BLOCKS = 100
_WHOLE_CHARACTERS = 100_000
_LEAST_WORTH_LEAVING_OUT = 200_000


def outline_length(transcript: Transcript) -> int:
    """Return how many of the first blocks to send as an outline. It is 0 unless the transcript is long."""
    blocks = transcript.blocks
    length = len(blocks)
    characters_at_the_end = 0
    while length and (characters_at_the_end < _WHOLE_CHARACTERS or len(blocks) - length < _WHOLE_BLOCKS):
        length -= 1
        characters_at_the_end += _characters_in(blocks[length])

    left_out = 0
    for block in blocks[:length]:
        left_out += _characters_in(block)
        if left_out >= _LEAST_WORTH_LEAVING_OUT:
            return length
    return 0


def _characters_in(block: Block) -> int:
    """Return roughly how much text an outline would leave out of a block."""
    if isinstance(block, Speech):
        return len(block.text)
    if isinstance(block, ToolCall):
        return sum(len(call.output) + len(call.diff or "") for call in block.family())
    return 0


def outlined_events(transcript: Transcript, length: int) -> Iterator[Event]:
    """Yield the events of a transcript, with its first `length` blocks as an outline.

    A turn that made a plan keeps its answers, since an undo can make that plan the present one again.
    """
    plans = [number for number in range(1, transcript.turns + 1) if _made_a_plan(transcript, number)]
    in_a_plan = {id(block) for number in plans for block in transcript.turn(number)}
    for block in transcript.blocks[:length]:
        if isinstance(block, ToolCall):
            yield from _outline_of_call(block, None)
        elif not isinstance(block, Speech) or id(block) in in_a_plan:
            yield from events_of([block])
        elif block.thinking:
            yield Thinking("")
        else:
            yield Text("")
    yield from events_of(transcript.blocks[length:])
    yield transcript.usage


def _made_a_plan(transcript: Transcript, turn: int) -> bool:
    result = transcript.result_of(turn)
    return result is not None and result.is_plan


def _outline_of_call(call: ToolCall, parent: str | None) -> Iterator[Tool]:
    yield Tool(call.id, call.kind, call.name, call.title, call.status, parent, todos=call.todos, rule=call.rule)
    for child in call.children:
        yield from _outline_of_call(child, call.id)


def fill_in(transcript: Transcript, events: list[Event]) -> None:
    """Give the outlined blocks their text, from the events that make those blocks whole."""
    for block, whole in zip(transcript.blocks, Transcript.of(events).blocks, strict=False):
        if isinstance(block, Speech) and isinstance(whole, Speech):
            block.text = whole.text
        elif isinstance(block, ToolCall) and isinstance(whole, ToolCall):
            for call, whole_call in zip(block.family(), whole.family(), strict=True):
                call.input = whole_call.input
                call.output = whole_call.output
                call.diff = whole_call.diff
    transcript.outlined = 0
