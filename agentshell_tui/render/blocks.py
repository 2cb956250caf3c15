"""What each block of a transcript looks like, as a short list of sections."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from agentshell_core.model.events import Finished, Notice, Prompt, Rewound, Steered
from agentshell_core.model.figures import size
from agentshell_core.model.text import one_line, plural
from agentshell_core.model.transcript import Block, Exchange, Rope, Speech, ToolCall
from agentshell_core.model.undoing import rewound_in_words

from .pieces import Pieces
from .rows import BLANK, Row, Span, clipped, printable, wrap

TOOL_MARKS = {
    "running": ("●", "warning"),
    "completed": ("✓", "success"),
    "failed": ("✗", "error"),
    "denied": ("⊘", "error"),
}
TODO_MARKS = {"pending": ("☐ ", ""), "in_progress": ("◐ ", "bold"), "completed": ("☑ ", "muted")}
_CHANGED_LINE = re.compile(r"^(?!--- |\+\+\+ )[+-].*", re.MULTILINE)
_DIFF_PREVIEW = 12
_OUTPUT_PREVIEW = 3
_SUBAGENT_PREVIEW = 3
_PROMPT_LINES, _PROMPT_PREVIEW, _PROMPT_SHOWN = 14, 5, 2000  # A prompt with more lines or characters is folded.
_CALL_STATES = {"running": "running", "failed": "failed", "denied": "refused"}
_PROMPT_BAR: Span = ("▌ ", "prompt")
_INDENT: Span = ("  ", "")


class Section(NamedTuple):
    """Either ready rows, or a text of any length. A click on it folds or unfolds `folds`."""

    rows: list[Row] | None = None
    text: Pieces | None = None
    margin: tuple[Span, ...] = ()
    folds: object = None


class Presenter:
    """Remembers what is folded, and where long texts were cut."""

    def __init__(self) -> None:
        self.unfolded: dict[int, bool] = {}
        self.all_unfolded = False
        self._pieces: dict[tuple[int, str], tuple[object, Pieces]] = {}

    def is_open(self, block: object, default: bool = False) -> bool:
        return self.unfolded.get(id(block), self.all_unfolded or default)

    def _text(self, owner: object, source: Rope | str, mode: str, *margin: Span) -> Section:
        known = self._pieces.get((id(owner), mode))
        if known is None or not (known[0] is source or (isinstance(source, str) and known[0] == source)):
            pieces = Pieces(source if isinstance(source, Rope) else Rope(source), mode)
            known = self._pieces[id(owner), mode] = (source, pieces)
        return Section(text=known[1], margin=margin)

    def sections(self, block: Block, before: Block | None, live: bool, width: int) -> list[Section]:
        """`live` marks the last block of a turn that is still running."""
        body = list(self._body(block, live, width))
        packed = (ToolCall, Exchange, Notice)
        tight = before is None or not body or (isinstance(block, packed) and isinstance(before, packed))
        return body if tight else [Section([BLANK]), *body]

    def _body(self, block: Block, live: bool, width: int) -> Iterator[Section]:
        match block:
            case Prompt():
                yield from self._prompt(block, width)
            case Steered():
                yield Section([clipped([("↳ It took your prompt here", "muted")], width)])
                yield from self._prompt(block, width)
            case Rewound():
                yield Section(wrap([(f"↶ {one_line(rewound_in_words(block), 1000)}", "warning")], width, hang=2))
            case Speech(thinking=False):
                yield self._text(block, block.text, "muted" if block.retried else "markdown")
            case Speech():
                is_open = self.is_open(block, live)
                hint = "" if is_open else f"  {one_line(block.text.slice(0, 300))}"
                title = [("▾ Thinking" if is_open else "▸ Thinking", "muted bold"), (hint, "muted italic")]
                yield Section([clipped(title, width)], folds=block)
                if is_open:
                    yield self._text(block, block.text, "muted italic", _INDENT)
            case ToolCall():
                yield from self._tool_and_subagent(block, width)
            case Exchange():
                yield from self._exchange(block, width)
            case Notice():
                is_info, words = block.level == "info", one_line(block.text, 2000)
                rows = wrap([(f"i {words}", "muted") if is_info else (f"! {words}", "warning")], width, hang=2)
                if is_info and len(rows) > 2 and not self.is_open(block):
                    rows = [clipped([(f"i {words}", "muted")], width)]
                yield Section(rows, folds=block)
            case Finished(result=result) if result.status != "succeeded":
                mark, style = ("■", "warning") if result.status == "cancelled" else ("✗", "error")
                verdict = f"{mark} {result.status.replace('_', ' ').capitalize()}"
                yield Section([Row(((verdict, f"{style} bold"),))])
                unread = "".join(f"\nCould not read: {line}" for line in result.unread_lines)
                yield self._text(block, (result.reason or "") + unread, style, _INDENT)

    def _prompt(self, prompt: Prompt | Steered, width: int) -> Iterator[Section]:
        lines = prompt.text[:_PROMPT_SHOWN].split("\n")
        is_long = len(lines) > _PROMPT_LINES or len(prompt.text) > _PROMPT_SHOWN
        is_open = not is_long or self.is_open(prompt)
        yield self._text(prompt, prompt.text if is_open else "\n".join(lines[:_PROMPT_PREVIEW]), "bold", _PROMPT_BAR)
        if is_long:
            total = plural(prompt.text.count("\n") + 1, "line")
            hint = "▾ Fold it" if is_open else f"▸ … of {total}"
            yield Section([clipped([(hint, "muted")], width, (_PROMPT_BAR,))], folds=prompt)
        for image in prompt.images:
            yield Section(
                [clipped([(f"▣ {one_line(image.name)}, {size(image.size)}", "muted")], width, (_PROMPT_BAR,))]
            )

    def _tool_and_subagent(self, call: ToolCall, width: int) -> Iterator[Section]:
        """Folded, a subagent shows how many calls it has made, and those that run or went wrong."""
        yield from self._tool(call, width)
        if self.is_open(call):
            for child in call.children:
                yield from self._tool_and_subagent(child, width)
        elif calls := call.family()[1:]:
            notable = [each for each in calls if each.status != "completed"]
            counts = Counter(_CALL_STATES[each.status] for each in notable)
            summary = ", ".join([plural(len(calls), "call"), *(f"{count} {state}" for state, count in counts.items())])
            yield Section([clipped([(summary, "muted")], width, (("│ " * (call.depth + 1), "muted"),))], folds=call)
            for each in notable[-_SUBAGENT_PREVIEW:]:
                yield from self._tool(each, width)

    def _tool(self, call: ToolCall, width: int) -> Iterator[Section]:
        nest: tuple[Span, ...] = (("│ " * call.depth, "muted"),)
        margin = (*nest, _INDENT)
        if call.todos:
            marks = [(TODO_MARKS[todo.status], one_line(todo.text, 300)) for todo in call.todos]
            yield Section(
                [row for (mark, style), text in marks for row in wrap([(mark + text, style)], width, nest, 2)]
            )
            return
        is_open, (mark, colour) = self.is_open(call), TOOL_MARKS[call.status]
        label = "" if call.kind in ("other", "note", "agent") else f"{call.kind} "
        title = [
            ("▾ " if is_open else "▸ ", "muted"),
            (f"{mark} ", colour),
            (label, "bold"),
            (one_line(call.title, 400), ""),
        ]
        rows = [clipped(title, width, nest)]
        if call.status == "denied":
            rows += wrap([(f"refused by {one_line(call.rule or 'you', 400)}", "error")], width, margin)
        yield Section(rows, folds=call)
        if is_open:
            if call.kind == "bash" or (call.input and not call.diff):
                given = call.title if call.kind == "bash" else json.dumps(call.input, indent=1, ensure_ascii=False)
                yield self._text(call, given, "code", *margin)
            if call.diff:
                yield self._text(call, call.diff, "diff", *margin)
            if len(call.output):
                yield self._text(call, call.output, "output", *margin)
        elif call.diff and call.status == "completed":
            lines = _CHANGED_LINE.findall(call.diff[:4000]) or call.diff[:4000].split("\n")
            yield self._text(call, "\n".join(lines[:_DIFF_PREVIEW]), "diff", *margin)
            if len(lines) > _DIFF_PREVIEW or len(call.diff) > 4000:
                total = plural(call.diff.count("\n") + 1, "line")
                yield Section([Row(((f"… of {total}", "muted"),), margin)], folds=call)
        elif call.status in ("running", "failed") and len(call.output):
            tail = printable(call.output.slice(max(0, len(call.output) - 1000), len(call.output)))
            last = [line for line in tail.split("\n") if line.strip()][-_OUTPUT_PREVIEW:]
            yield Section([clipped([(line, "muted")], width, margin) for line in last], folds=call)

    def _exchange(self, exchange: Exchange, width: int) -> Iterator[Section]:
        asked, answered = exchange.asked, exchange.answered
        if answered and answered.withdrawn:
            yield Section(
                wrap([(f"i The agent withdrew its request: {one_line(asked.title)}", "muted")], width, hang=2)
            )
            return
        if answered and asked.kind == "permission":
            if answered.text:
                yield Section(wrap([(f"You said: {one_line(answered.text, 1000)}", "italic")], width, (_INDENT,)))
            return
        yield Section(wrap([(f"? {one_line(asked.title, 2000)}", "warning bold")], width, hang=2))
        if asked.detail:
            yield self._text(exchange, asked.detail, "markdown" if asked.kind == "plan" else "code", _INDENT)
        if asked.diff:
            yield self._text(exchange, asked.diff, "diff", _INDENT)
        if answered:
            said = answered.text or ("Approved." if answered.allowed else "Declined.")
            yield Section(wrap([(f"You said: {one_line(said, 1000)}", "italic")], width, (_INDENT,)))
