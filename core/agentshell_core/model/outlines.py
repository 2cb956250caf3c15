"""Lets a long transcript travel with its end whole, and its start as an outline that is filled in on demand.

An outline has every block, but no answers, no thinking, and no input, output or diff of a call. So turns, prompts,
totals, requests and undos are all there, later events find their calls, and no block moves when the rest arrives.
"""

from collections.abc import Iterator

from .events import Event, Text, Thinking, Tool
from .transcript import Block, Rope, Speech, ToolCall, Transcript, events_of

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
    """Yield the events of a transcript, with its first `length` blocks as an outline."""
    in_a_plan = _ids_of_blocks_in_plans(transcript)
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


def _ids_of_blocks_in_plans(transcript: Transcript) -> set[int]:
    """Return which blocks belong to a turn that made a plan. Its answers stay, since an undo can bring it back."""
    ids: set[int] = set()
    for turn in range(1, transcript.turns + 1):
        result = transcript.result_of(turn)
        if result and result.is_plan:
            ids.update(map(id, transcript.turn(turn)))
    return ids


def _outline_of_call(call: ToolCall, parent: str | None) -> Iterator[Tool]:
    yield Tool(call.id, call.kind, call.name, call.title, call.status, parent, todos=call.todos, rule=call.rule)
    for child in call.children:
        yield from _outline_of_call(child, call.id)


def reduce_to_outline(transcript: Transcript) -> bool:
    """Drop the text of a long transcript's start, which the host still has. Return whether any was dropped."""
    length = outline_length(transcript)
    if length <= transcript.outlined:
        return False
    in_a_plan = _ids_of_blocks_in_plans(transcript)
    for block in transcript.blocks[transcript.outlined : length]:
        if isinstance(block, Speech) and id(block) not in in_a_plan:
            block.text = Rope()
        elif isinstance(block, ToolCall):
            for call in block.family():
                call.input = {}
                call.output = Rope()
                call.diff = None
    transcript.outlined = length
    return True


def fill_in(transcript: Transcript, events: list[Event]) -> None:
    """Give the outlined blocks their text, from the events that make those blocks whole."""
    whole_blocks = Transcript.of(events).blocks
    if len(whole_blocks) < transcript.outlined:  # The outline has grown since these were asked for.
        return
    for block, whole in zip(transcript.blocks, whole_blocks, strict=False):
        if isinstance(block, Speech) and isinstance(whole, Speech):
            block.text = whole.text
        elif isinstance(block, ToolCall) and isinstance(whole, ToolCall):
            for call, whole_call in zip(block.family(), whole.family(), strict=True):
                call.input = whole_call.input
                call.output = whole_call.output
                call.diff = whole_call.diff
    transcript.outlined = 0
