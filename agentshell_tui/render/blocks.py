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

from .numbered_diff import numbered
from .pieces import Pieces
from .rows import BLANK, Row, Span, clipped, printable, wrap

TOOL_MARKS = {
    "running": ("●", "primary"),
    "completed": ("✓", "success"),
    "failed": ("✗", "error"),
    "denied": ("⊘", "error"),
}
TODO_MARKS = {"pending": ("☐ ", ""), "in_progress": ("◐ ", "bold"), "completed": ("☑ ", "muted")}
_CHANGED_LINE = re.compile(r"^(?!--- |\+\+\+ )[+-].*", re.MULTILINE)
_DIFF_PREVIEW = 12
_OUTPUT_PREVIEW = 3
_SUBAGENT_PREVIEW = 3
_PROMPT_PREVIEW = 5
# A prompt with more lines or characters than these is folded.
_PROMPT_LINES = 14
_PROMPT_SHOWN = 2000
_CALL_STATES = {"running": "running", "failed": "failed", "denied": "refused"}
_PROMPT_BAR: Span = ("▌ ", "prompt")
_INDENT: Span = ("  ", "")


class Section(NamedTuple):
    """A section is either ready rows, or a text of any length. A click on it folds or unfolds `folds`."""

    rows: list[Row] | None = None
    text: Pieces | None = None
    margin: tuple[Span, ...] = ()
    folds: object = None


def _fold_mark(is_open: bool) -> str:
    return "▾ " if is_open else "▸ "


def _you_said(text: str, width: int) -> Section:
    return Section(wrap([(f"You said: {one_line(text, 1000)}", "italic")], width, (_INDENT,)))


class Presenter:
    """A presenter turns blocks into sections. It remembers what is folded, and where long texts were cut."""

    def __init__(self) -> None:
        self.unfolded: dict[int, bool] = {}
        self.all_unfolded = False
        self._pieces: dict[tuple[int, str], tuple[object, Pieces]] = {}

    def forget_texts(self) -> None:
        """Let go of the texts that have been cut. Those that still show are cut again."""
        self._pieces = {}

    def is_open(self, block: object, default: bool = False) -> bool:
        return self.unfolded.get(id(block), self.all_unfolded or default)

    def _text(self, owner: object, source: Rope | str, mode: str, *margin: Span) -> Section:
        """Return a section for a text, which keeps its pieces for as long as the owner's text is the same."""
        known = self._pieces.get((id(owner), mode))
        if known is None or not (known[0] is source or (isinstance(source, str) and known[0] == source)):
            rope = source if isinstance(source, Rope) else Rope(source)
            known = (source, Pieces(rope, mode))
            self._pieces[id(owner), mode] = known
        return Section(text=known[1], margin=margin)

    def sections(self, block: Block, before: Block | None, live: bool, width: int) -> list[Section]:
        """Return the sections of a block. `live` marks the last block of a turn that is still running."""
        body = list(self._body(block, live, width))
        packed = (ToolCall, Exchange, Notice)
        tight = before is None or not body or (isinstance(block, packed) and isinstance(before, packed))
        if tight:
            return body
        return [Section([BLANK]), *body]

    def _body(self, block: Block, live: bool, width: int) -> Iterator[Section]:
        match block:
            case Prompt():
                yield from self._prompt(block, width)
            case Steered():
                yield Section([clipped([("↳ It took your prompt here", "muted")], width)])
                yield from self._prompt(block, width)
            case Rewound():
                words = one_line(rewound_in_words(block), 1000)
                yield Section(wrap([(f"↶ {words}", "primary")], width, hang=2))
            case Speech(thinking=False) if block.retried:
                yield self._text(block, block.text, "muted")
            case Speech(thinking=False):
                yield self._text(block, block.text, "markdown")
            case Speech():
                yield from self._thinking(block, live, width)
            case ToolCall():
                yield from self._tool_and_subagent(block, width)
            case Exchange():
                yield from self._exchange(block, width)
            case Notice():
                yield Section(self._notice_rows(block, width), folds=block)
            case Finished() if block.result.status != "succeeded":
                yield from self._bad_ending(block)

    def _thinking(self, speech: Speech, live: bool, width: int) -> Iterator[Section]:
        is_open = self.is_open(speech, live)
        hint = ""
        if not is_open:
            hint = f"  {one_line(speech.text.slice(0, 300))}"
        title = [(f"{_fold_mark(is_open)}Thinking", "muted bold"), (hint, "muted italic")]
        yield Section([clipped(title, width)], folds=speech)
        if is_open:
            yield self._text(speech, speech.text, "muted italic", _INDENT)

    def _notice_rows(self, notice: Notice, width: int) -> list[Row]:
        """Lay out a notice. A long one that only informs is folded to one row."""
        words = one_line(notice.text, 2000)
        if notice.level != "info":
            return wrap([(f"! {words}", "warning")], width, hang=2)
        spans = [(f"i {words}", "muted")]
        rows = wrap(spans, width, hang=2)
        if len(rows) > 2 and not self.is_open(notice):
            return [clipped(spans, width)]
        return rows

    def _bad_ending(self, finished: Finished) -> Iterator[Section]:
        result = finished.result
        if result.status == "cancelled":
            mark = "■"
            style = "muted"
        else:
            mark = "✗"
            style = "error"
        verdict = f"{mark} {result.status.replace('_', ' ').capitalize()}"
        yield Section([Row(((verdict, f"{style} bold"),))])
        unread = "".join(f"\nCould not read: {line}" for line in result.unread_lines)
        yield self._text(finished, (result.reason or "") + unread, style, _INDENT)

    def _prompt(self, prompt: Prompt | Steered, width: int) -> Iterator[Section]:
        lines = prompt.text[:_PROMPT_SHOWN].split("\n")
        is_long = len(lines) > _PROMPT_LINES or len(prompt.text) > _PROMPT_SHOWN
        if not is_long or self.is_open(prompt):
            shown = prompt.text
            hint = "▾ Fold it"
        else:
            shown = "\n".join(lines[:_PROMPT_PREVIEW])
            total = plural(prompt.text.count("\n") + 1, "line")
            hint = f"▸ … of {total}"
        yield self._text(prompt, shown, "bold", _PROMPT_BAR)
        if is_long:
            yield Section([clipped([(hint, "muted")], width, (_PROMPT_BAR,))], folds=prompt)
        for image in prompt.images:
            caption = f"▣ {one_line(image.name)}, {size(image.size)}"
            yield Section([clipped([(caption, "muted")], width, (_PROMPT_BAR,))])

    def _tool_and_subagent(self, call: ToolCall, width: int) -> Iterator[Section]:
        """Show a call and those below it. A folded subagent counts its calls, and shows those that run or failed."""
        yield from self._tool(call, width)
        if self.is_open(call):
            for child in call.children:
                yield from self._tool_and_subagent(child, width)
            return
        calls = call.family()[1:]
        if not calls:
            return
        notable = [each for each in calls if each.status != "completed"]
        summary = plural(len(calls), "call")
        for state, count in Counter(_CALL_STATES[each.status] for each in notable).items():
            summary += f", {count} {state}"
        nest = (("│ " * (call.depth + 1), "muted"),)
        yield Section([clipped([(summary, "muted")], width, nest)], folds=call)
        for each in notable[-_SUBAGENT_PREVIEW:]:
            yield from self._tool(each, width)

    def _tool(self, call: ToolCall, width: int) -> Iterator[Section]:
        nest: tuple[Span, ...] = (("│ " * call.depth, "muted"),)
        margin = (*nest, _INDENT)
        if call.todos:
            todo_rows: list[Row] = []
            for todo in call.todos:
                box, style = TODO_MARKS[todo.status]
                todo_rows += wrap([(box + one_line(todo.text, 300), style)], width, nest, hang=2)
            yield Section(todo_rows)
            return
        is_open = self.is_open(call)
        mark, colour = TOOL_MARKS[call.status]
        label = ""
        if call.kind not in ("other", "note", "agent"):
            label = f"{call.kind} "
        title = [(_fold_mark(is_open), "muted"), (f"{mark} ", colour), (label, "bold"), (one_line(call.title, 400), "")]
        rows = [clipped(title, width, nest)]
        if call.status == "denied":
            rows += wrap([(f"refused by {one_line(call.rule or 'you', 400)}", "error")], width, margin)
        yield Section(rows, folds=call)
        if is_open:
            yield from self._tool_details(call, margin)
        else:
            yield from self._tool_preview(call, width, margin)

    def _tool_details(self, call: ToolCall, margin: tuple[Span, ...]) -> Iterator[Section]:
        """Show the whole input, diff and output of an unfolded call."""
        if call.kind == "bash":
            yield self._text(call, call.title, "code", *margin)
        elif call.input and not call.diff:
            yield self._text(call, json.dumps(call.input, indent=1, ensure_ascii=False), "code", *margin)
        if call.diff:
            yield self._text(call, call.diff, "diff", *margin)
        if len(call.output):
            yield self._text(call, call.output, "output", *margin)

    def _tool_preview(self, call: ToolCall, width: int, margin: tuple[Span, ...]) -> Iterator[Section]:
        """Show the first changed lines of a folded call, or its last output if it runs or has failed."""
        if call.diff and call.status == "completed":
            head = call.diff[:4000]
            lines = _CHANGED_LINE.findall(head) or head.split("\n")
            yield self._text(call, "\n".join(lines[:_DIFF_PREVIEW]), "diff", *margin)
            if len(lines) > _DIFF_PREVIEW or len(call.diff) > len(head):
                total = plural(call.diff.count("\n") + 1, "line")
                yield Section([Row(((f"… of {total}", "muted"),), margin)], folds=call)
        elif call.status in ("running", "failed") and len(call.output):
            length = len(call.output)
            tail = printable(call.output.slice(max(0, length - 1000), length))
            lines = [line for line in tail.split("\n") if line.strip()]
            rows = [clipped([(line, "muted")], width, margin) for line in lines[-_OUTPUT_PREVIEW:]]
            yield Section(rows, folds=call)

    def _exchange(self, exchange: Exchange, width: int) -> Iterator[Section]:
        """Show a request of the agent, with the user's answer if there is one."""
        asked = exchange.asked
        answered = exchange.answered
        if answered and answered.withdrawn:
            words = f"i The agent withdrew its request: {one_line(asked.title)}"
            yield Section(wrap([(words, "muted")], width, hang=2))
            return
        if answered and asked.kind == "permission":
            if answered.text:
                yield _you_said(answered.text, width)
            return
        style = "bold" if answered else "warning bold"
        yield Section(wrap([(f"? {one_line(asked.title, 2000)}", style)], width, hang=2))
        if asked.detail:
            mode = "markdown" if asked.kind == "plan" else "code"
            yield self._text(exchange, asked.detail, mode, _INDENT)
        if asked.diff:
            yield self._text(exchange, numbered(asked.diff, asked.title), "numbered", _INDENT)
        if not answered:
            for option, description in zip(asked.options, asked.descriptions, strict=False):
                spans = [(one_line(option, 200), "bold"), (f"  {one_line(description, 2000)}", "muted")]
                yield Section(wrap(spans, width, (_INDENT,), hang=2))
        if answered:
            decision = "Approved." if answered.allowed else "Declined."
            yield _you_said(answered.text or decision, width)
