"""The one fold of events that panes, stored sessions and exports all use."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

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
    """The engine and a client in its process fold the same text, and this lets them keep one copy of it."""
    return page


class Rope:
    """Text that grows at its end. Appending and slicing cost the same at any length."""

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
            self._pages.append(_shared(self._tail) if len(self._tail) < 2 * _PAGE else self._tail)
            self._tail = ""

    def slice(self, start: int, end: int) -> str:
        parts = []
        index = max(0, bisect_right(self._starts, start) - 1)
        while index < len(self._pages) and (at := self._starts[index]) < end:
            parts.append(self._pages[index][max(0, start - at) : end - at])
            index += 1
        at = self._size - len(self._tail)
        if end > at:
            parts.append(self._tail[max(0, start - at) : end - at])
        return "".join(parts)

    def __len__(self) -> int:
        return self._size

    def __str__(self) -> str:
        return "".join([*self._pages, self._tail])

    def __repr__(self) -> str:
        return f"Rope({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rope) and str(self) == str(other)


@dataclass
class Speech:
    """An answer, or thinking. `retried` marks one that a dropped connection cut short."""

    thinking: bool
    text: Rope = field(default_factory=Rope)
    retried: bool = False


@dataclass
class ToolCall:
    id: str
    kind: ToolKind = "other"
    name: str = ""
    title: str = ""
    status: ToolStatus = "running"
    depth: int = 0
    input: dict[str, Any] = field(default_factory=dict)
    output: Rope = field(default_factory=Rope)
    diff: str | None = None
    todos: list[Todo] | None = None
    rule: str | None = None
    children: list["ToolCall"] = field(default_factory=list)

    def as_events(self, parent: str | None = None) -> Iterator[Tool]:
        head = Tool(self.id, self.kind, self.name, self.title, self.status, parent, self.input, str(self.output))
        yield replace(head, diff=self.diff, todos=self.todos, rule=self.rule)
        for child in self.children:
            yield from child.as_events(self.id)

    def family(self) -> list["ToolCall"]:
        """This call, then its subagent's calls."""
        return [self, *(member for child in self.children for member in child.family())]


@dataclass
class Exchange:
    asked: Asked
    answered: Answered | None = None


Block = Prompt | Steered | Rewound | Speech | ToolCall | Exchange | Notice | Finished
_MAX_DEPTH = 8
_AFTERWORDS = ("todo", "output")


def _said_in(blocks: list[Block]) -> str:
    """An attempt that was retried counts only if nothing came after it."""
    said = [block for block in blocks if isinstance(block, Speech) and not block.thinking]
    return "\n\n".join(str(speech.text) for speech in said if not speech.retried or speech is said[-1])


@dataclass
class Transcript:
    blocks: list[Block] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    results: list[Result] = field(default_factory=list)
    waiting: dict[str, Exchange] = field(default_factory=dict)
    turns: int = 0
    open: bool = False
    standing: list[int] = field(default_factory=list)  # The turns that are not undone, counted from 1.
    todos: list[Todo] = field(default_factory=list)  # The agent's latest to-do list.
    _turn_starts: list[int] = field(default_factory=list)
    _tools: dict[str, ToolCall] = field(default_factory=dict)

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Transcript":
        transcript = cls()
        for event in events:
            transcript.apply(event)
        return transcript

    def apply(self, event: Event) -> None:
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
                self.turns, self.usage, self._tools, self.open = self.turns + 1, Usage(), {}, True
                self._turn_starts.append(len(self.blocks))
                self.standing.append(self.turns)
                self.blocks.append(event)
            case Steered():
                self.blocks.append(event)
            case Rewound():
                self._settle()
                self.standing, self.todos = sorted({*self.standing, *event.restored} - {*event.undone}), []
                self.blocks.append(event)
            case Asked():
                self.waiting[event.id] = Exchange(event)
                self.blocks.append(self.waiting[event.id])
            case Answered():
                if exchange := self.waiting.pop(event.id, None):
                    exchange.answered = event
            case Notice():
                if event.level == "retry" and self.blocks and isinstance(last := self.blocks[-1], Speech):
                    last.retried = True
                self.blocks.append(event)
            case Finished():
                self._settle()
                self.results.append(replace(event.result, response="", final_text=""))  # The blocks hold the text.
                self.blocks.append(Finished(self.results[-1]))

    def as_events(self) -> Iterator[Event]:
        """The fewest events that fold into this transcript."""
        for block in self.blocks:
            match block:
                case Speech():
                    yield Thinking(str(block.text)) if block.thinking else Text(str(block.text))
                case ToolCall():
                    yield from block.as_events()
                case Exchange():
                    yield from (block.asked, block.answered) if block.answered else (block.asked,)
                case _:
                    yield block
        yield self.usage

    def turn(self, number: int) -> list[Block]:
        """Its blocks, from its prompt on."""
        end = self._turn_starts[number] if number < self.turns else None
        return self.blocks[self._turn_starts[number - 1] : end]

    def prompt_of(self, number: int) -> Prompt:
        prompt = self.blocks[self._turn_starts[number - 1]]
        assert isinstance(prompt, Prompt)
        return prompt

    def result_of(self, number: int) -> Result | None:
        """None for a turn that was killed, or was taken in the CLI's own interface."""
        return next((block.result for block in self.turn(number) if isinstance(block, Finished)), None)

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
        return self.turn(self.standing[-1]) if self.standing else [] if self.turns else self.blocks

    def response(self) -> str:
        """The text of the last turn that stands."""
        return _said_in(self._last_standing_turn())

    def final_text(self) -> str:
        """The part of it after the last call. Ticking off a to-do list after the answer is no call."""
        blocks = self._last_standing_turn()
        calls = [at for at, each in enumerate(blocks) if isinstance(each, ToolCall) and each.kind not in _AFTERWORDS]
        return _said_in(blocks[calls[-1] :] if calls else blocks)

    def plan(self) -> str | None:
        """The last plan, if no work has been done since."""
        result = self.result_of(self.standing[-1]) if self.standing else None
        is_plan = result and result.is_plan and result.status == "succeeded"
        return self.final_text() or self.response() if is_plan else None

    def tools(self) -> list[ToolCall]:
        """The last turn's calls, those of subagents included."""
        return list(self._tools.values())

    def total(self, figure: str) -> Any:
        """A figure of `Result` summed over the turns that report it, or None if none does."""
        known = [value for result in self.results if (value := getattr(result, figure)) is not None]
        return sum(known) if known else None

    def _speech(self, thinking: bool) -> Speech:
        last = self.blocks[-1] if self.blocks else None
        if not (isinstance(last, Speech) and last.thinking is thinking):
            last = Speech(thinking)
            self.blocks.append(last)
        return last

    def _upsert(self, event: Tool) -> None:
        call = self._tools.get(event.id)
        if call is None:
            parent = self._tools.get(event.parent or "")
            call = self._tools[event.id] = ToolCall(event.id)
            if parent and parent.depth < _MAX_DEPTH:
                call.depth = parent.depth + 1
                parent.children.append(call)
            else:
                self.blocks.append(call)
        call.kind, call.name, call.title, call.status = event.kind, event.name, event.title, event.status
        for name in ("input", "diff", "todos", "rule"):
            if (value := getattr(event, name)) is not None:
                setattr(call, name, value)
        if event.todos is not None and not call.depth:
            self.todos = event.todos
        if event.output is not None:
            call.output = Rope(event.output)
        if event.more_output:
            call.output.append(event.more_output)

    def _settle(self) -> None:
        self.open = False
        self.waiting.clear()
        for call in self._tools.values():
            if call.status == "running":
                call.status = "failed"
