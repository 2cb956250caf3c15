"""Folds a session's events into blocks. Panes, stored sessions and exports all use this one fold.

`Transcript.apply` runs for every event that an agent sends, so it avoids needless calls and allocations.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from . import costs
from .events import (
    Answered,
    Asked,
    Event,
    Finished,
    Notice,
    Prompt,
    Rewound,
    Steered,
    Text,
    Thinking,
    Todo,
    Tool,
    Usage,
)
from .result import Result, ToolKind, ToolStatus

_PAGE = 4096


@lru_cache(maxsize=512)
def _shared(page: str) -> str:
    """Return one copy of equal pages, since the engine and a client in its process fold the same text."""
    return page


class Rope:
    """A rope is text that grows at its end. Appending and slicing cost the same at any length."""

    __slots__ = ("_pages", "_size", "_starts", "_tail")

    def __init__(self, text: str = "") -> None:
        self._pages: list[str] = []
        self._starts: list[int] = []
        self._tail = ""
        self._size = 0
        self.append(text)

    def append(self, text: str) -> None:
        self._tail += text
        self._size += len(text)
        if len(self._tail) >= _PAGE:
            self._starts.append(self._size - len(self._tail))
            if len(self._tail) < 2 * _PAGE:
                self._pages.append(_shared(self._tail))
            else:
                self._pages.append(self._tail)
            self._tail = ""

    def slice(self, start: int, end: int) -> str:
        """Return the characters from `start` up to `end`, reading only the pages that hold them."""
        parts = []
        index = max(0, bisect_right(self._starts, start) - 1)
        while index < len(self._pages):
            page_start = self._starts[index]
            if page_start >= end:
                break
            parts.append(self._pages[index][max(0, start - page_start) : end - page_start])
            index += 1
        tail_start = self._size - len(self._tail)
        if end > tail_start:
            parts.append(self._tail[max(0, start - tail_start) : end - tail_start])
        return "".join(parts)

    def parts(self) -> list[str]:
        """Return the strings that make up the text, without copying them."""
        return [*self._pages, self._tail]

    def __len__(self) -> int:
        return self._size

    def __str__(self) -> str:
        return "".join(self.parts())

    def __repr__(self) -> str:
        return f"Rope({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rope) and str(self) == str(other)


class Speech(Struct):
    """Holds an answer, or thinking. `retried` marks one that a dropped connection cut short."""

    thinking: bool
    text: Rope = field(default_factory=Rope)
    retried: bool = False


class ToolCall(Struct):
    """Holds the latest state of one tool call. If it started a subagent, `children` are that one's calls."""

    id: str
    kind: ToolKind = "other"
    name: str = ""
    title: str = ""
    status: ToolStatus = "running"
    depth: int = 0
    input: dict[str, Any] = {}
    output: Rope = field(default_factory=Rope)
    diff: str | None = None
    todos: list[Todo] | None = None
    rule: str | None = None
    children: list["ToolCall"] = []

    def as_events(self, parent: str | None = None) -> Iterator[Tool]:
        head = Tool(self.id, self.kind, self.name, self.title, self.status, parent, self.input, str(self.output))
        yield replace(head, diff=self.diff, todos=self.todos, rule=self.rule)
        for child in self.children:
            yield from child.as_events(self.id)

    def family(self) -> list["ToolCall"]:
        """Return this call, followed by its subagent's calls."""
        return [self, *(member for child in self.children for member in child.family())]


class Exchange(Struct):
    """Pairs an agent's request to the user with the answer, once there is one."""

    asked: Asked
    answered: Answered | None = None


Block = Prompt | Steered | Rewound | Speech | ToolCall | Exchange | Notice | Finished
_MAX_DEPTH = 8
_AFTERWORDS = ("todo", "output")


def _said_in(blocks: list[Block]) -> str:
    """Return the answers in these blocks. An attempt that was retried counts only if nothing came after it."""
    answers = [block for block in blocks if isinstance(block, Speech) and not block.thinking]
    counted = [answer for answer in answers if not answer.retried or answer is answers[-1]]
    parts: list[str] = []
    for answer in counted:
        parts += ["\n\n", *answer.text.parts()]
    return "".join(parts[1:])


def events_of(blocks: Iterable[Block]) -> Iterator[Event]:
    """Yield the fewest events that fold into these blocks."""
    for block in blocks:
        match block:
            case Speech() if block.thinking:
                yield Thinking(str(block.text))
            case Speech():
                yield Text(str(block.text))
            case ToolCall():
                yield from block.as_events()
            case Exchange():
                yield block.asked
                if block.answered:
                    yield block.answered
            case _:
                yield block


class Transcript(Struct):
    """Holds all that has happened in a session, as blocks in their order. Turns are counted from 1.

    In a window, the first `outlined` blocks of a long one lack their text (see `outlines.py`). So whatever reads
    answers or a call's output there, as `response` does, gets the transcript from `HostClient.whole_transcript`.
    """

    blocks: list[Block] = []
    usage: Usage = field(default_factory=Usage)
    results: list[Result] = []
    waiting: dict[str, Exchange] = {}
    turns: int = 0
    open: bool = False
    standing: list[int] = []  # The turns that are not undone, counted from 1.
    todos: list[Todo] = []  # The agent's latest to-do list.
    outlined: int = 0
    _turn_starts: list[int] = []
    _tools: dict[str, ToolCall] = {}

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Transcript":
        transcript = cls()
        for event in events:
            transcript.apply(event)
        return transcript

    def apply(self, event: Event) -> None:
        """Fold one more event into the transcript."""
        match event:
            case Text():
                self._speech(thinking=False).text.append(event.text)
            case Thinking():
                self._speech(thinking=True).text.append(event.text)
            case Tool():
                self._upsert(event)
            case Usage():
                self.usage = event
            case Prompt():
                self._settle()
                self.turns += 1
                self.usage = Usage()
                self._tools = {}
                self.open = True
                self._turn_starts.append(len(self.blocks))
                self.standing.append(self.turns)
                self.blocks.append(event)
            case Steered():
                self.blocks.append(event)
            case Rewound():
                self._settle()
                self.standing = sorted({*self.standing, *event.restored} - {*event.undone})
                self.todos = []
                self.blocks.append(event)
            case Asked():
                self.waiting[event.id] = Exchange(event)
                self.blocks.append(self.waiting[event.id])
            case Answered():
                exchange = self.waiting.pop(event.id, None)
                if exchange:
                    exchange.answered = event
            case Notice():
                if event.level == "retry" and self.blocks:
                    last = self.blocks[-1]
                    if isinstance(last, Speech):
                        last.retried = True
                self.blocks.append(event)
            case Finished():
                self._settle()
                self.results.append(replace(event.result, response="", final_text=""))  # The blocks hold the text.
                self.blocks.append(Finished(self.results[-1]))

    def as_events(self) -> Iterator[Event]:
        """Yield the fewest events that fold into this transcript."""
        yield from events_of(self.blocks)
        yield self.usage

    def turn(self, number: int) -> list[Block]:
        """Return the blocks of a turn, from its prompt on."""
        start = self._turn_starts[number - 1]
        if number < self.turns:
            return self.blocks[start : self._turn_starts[number]]
        return self.blocks[start:]

    def prompt_of(self, number: int) -> Prompt:
        prompt = self.blocks[self._turn_starts[number - 1]]
        assert isinstance(prompt, Prompt)
        return prompt

    def result_of(self, number: int) -> Result | None:
        """Return a turn's result, or None if the turn was killed or was taken in the CLI's own interface."""
        for block in self.turn(number):
            if isinstance(block, Finished):
                return block.result
        return None

    def undo_to_take_back(self) -> Rewound | None:
        """Return the latest undo that has not been taken back, also if turns were taken since."""
        undos = []
        for block in self.blocks:
            if isinstance(block, Rewound) and block.undone:
                undos.append(block)
            elif isinstance(block, Rewound):
                undos = [undo for undo in undos if undo.undone != block.restored]
        return undos[-1] if undos else None

    def _last_standing_turn(self) -> list[Block]:
        """Return the blocks of the last turn that is not undone, or all blocks if there has been no prompt."""
        if self.standing:
            return self.turn(self.standing[-1])
        if self.turns:
            return []
        return self.blocks

    def response(self) -> str:
        """Return the text of the last turn that is not undone."""
        return _said_in(self._last_standing_turn())

    def final_text(self, turn: int | None = None) -> str:
        """Return the part of the response after the last call. Ticking off a to-do list after the answer is no call.

        It is that of the last turn that is not undone, unless another `turn` is named.
        """
        blocks = self.turn(turn) if turn else self._last_standing_turn()
        last_call = 0
        for index, block in enumerate(blocks):
            if isinstance(block, ToolCall) and block.kind not in _AFTERWORDS:
                last_call = index
        return _said_in(blocks[last_call:])

    def plan(self) -> str | None:
        """Return the last plan, if no work has been done since."""
        if not self.standing:
            return None
        result = self.result_of(self.standing[-1])
        if result and result.is_plan and result.status == "succeeded":
            return self.final_text() or self.response()
        return None

    def tools(self) -> list[ToolCall]:
        """Return the last turn's calls, those of subagents included."""
        return list(self._tools.values())

    def total(self, figure: str) -> Any:
        """Return a figure of `Result` summed over the turns that report it, or None if none does."""
        known = []
        for result in self.results:
            value = getattr(result, figure)
            if value is not None:
                known.append(value)
        return sum(known) if known else None

    def spending(self) -> costs.Spending:
        """Return what the finished turns have cost."""
        return costs.total_of_turns(self.results)

    def _speech(self, thinking: bool) -> Speech:
        """Return the block to which more text belongs: the last one if it is of this kind, or else a new one."""
        if self.blocks:
            last = self.blocks[-1]
            if isinstance(last, Speech) and last.thinking is thinking:
                return last
        speech = Speech(thinking)
        self.blocks.append(speech)
        return speech

    def _upsert(self, event: Tool) -> None:
        """Update the call that an event is about, adding the call first if it is new."""
        call = self._tools.get(event.id)
        if call is None:
            parent = self._tools.get(event.parent or "")
            call = ToolCall(event.id)
            self._tools[event.id] = call
            if parent and parent.depth < _MAX_DEPTH:
                call.depth = parent.depth + 1
                parent.children.append(call)
            else:
                self.blocks.append(call)
        call.kind = event.kind
        call.name = event.name
        call.title = event.title
        call.status = event.status
        if event.input is not None:
            call.input = event.input
        if event.diff is not None:
            call.diff = event.diff
        if event.rule is not None:
            call.rule = event.rule
        if event.todos is not None:
            call.todos = event.todos
            if not call.depth:
                self.todos = event.todos
        if event.output is not None:
            call.output = Rope(event.output)
        if event.more_output:
            call.output.append(event.more_output)

    def _settle(self) -> None:
        """End the open turn: drop its unanswered requests, and mark its running calls as failed."""
        self.open = False
        self.waiting.clear()
        for call in self._tools.values():
            if call.status == "running":
                call.status = "failed"
