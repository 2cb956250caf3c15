"""The half of a driver that turns what its CLI has said, done and spent into events."""

import re
from typing import Any

from msgspec.structs import replace

from ..model import figures
from ..model.calls import CallNews
from ..model.events import Event, Notice, RateLimit, Started, Text, Thinking, Tool, Usage
from ..model.json_values import first_string, obj, parse, plain
from ..model.request import Request
from ..model.result import ToolStatus
from ..model.text import well_formed
from .tools import ToolDescription
from .turn import Turn

_DIFF_HEADER = re.compile(r"^(?:--- |\+\+\+ |Index: |diff --git ).*", re.MULTILINE)


def error_text(message: str) -> str:
    """The words in a provider's error, which often arrives as JSON inside a string."""
    head, brace, after_brace = message.partition("{")
    body = parse(brace + after_brace)
    inner = first_string(obj(body, "error") or body, "message", "detail")
    return (head + inner if inner else message).strip()


class Reporting:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.turn = Turn()
        self.session_id: str | None = None
        self.usage = Usage()
        self.rate_limits: dict[str, RateLimit] = {}
        self.events: list[Event] = []  # The supervisor takes them away.
        self.call_news: list[CallNews] = []  # These too.

    def emit(self, event: Event) -> None:
        self.turn.speaking_in = None
        self.events.append(event)

    def identify(self, session_id: str) -> None:
        if session_id and session_id != self.session_id:
            self.session_id = session_id
            self.events.append(Started(session_id))

    def say(self, text: object, message: object = "") -> None:
        """Add to the answer. A new `message` right after another starts a paragraph."""
        if not isinstance(text, str) or not text:
            return
        if self.turn.half_character or not text.isascii():
            text, self.turn.half_character = self.turn.half_character + text, ""
            if "\ud800" <= text[-1] <= "\udbff":
                text, self.turn.half_character = text[:-1], text[-1]
            text = well_formed(text)
        if self.turn.speaking_in is not None and self.turn.speaking_in != message:
            text = "\n\n" + text
        self.turn.speaking_in = message
        self.events.append(Text(text))

    def think(self, text: str) -> None:
        if text:
            self.emit(Thinking(text))

    def inform(self, text: str) -> None:
        if text.strip():
            self.emit(Notice(text.strip(), "info"))

    def warn(self, text: str) -> None:
        if text.strip():
            self.emit(Notice(text.strip()))

    def retrying(self, why: str, wait_ms: float | None = None) -> None:
        when = f" in {figures.seconds(wait_ms / 1000)}" if wait_ms else ""
        self.emit(Notice(f"Retrying{when}: {error_text(why) or 'the connection dropped'}", "retry"))

    def compacted(self, error: str = "") -> None:
        if error:
            self.warn(f"The conversation could not be compacted: {error_text(error)}")
        else:
            self.inform("The conversation was compacted.")

    def note_limits(self, limits: list[RateLimit]) -> None:
        """An account has several limits, and a message may tell of only one."""
        self.rate_limits |= {limit.name: limit for limit in limits}
        self.report(rate_limits=list(self.rate_limits.values()))

    def report(self, **known: Any) -> None:
        usage = replace(self.usage, **{name: value for name, value in known.items() if value not in (None, "")})
        if usage != self.usage:
            self.usage = usage
            self.events.append(usage)

    def spend(
        self, input_tokens: int | None, output_tokens: int | None, cost: float | None = None, **more: Any
    ) -> None:
        """Add one model call to the turn's totals."""
        spent = {"input_tokens": input_tokens, "output_tokens": output_tokens, "cost": cost}
        for name, value in spent.items():
            if value is not None:
                more[name] = round((getattr(self.usage, name) or 0) + value, 10)
        self.report(**more)

    def saw_model(self, model: str, *, helper: bool = False) -> None:
        if not helper:
            self.report(model=model)
        elif model and model != self.usage.model and model not in self.usage.helper_models:
            self.report(helper_models=[*self.usage.helper_models, model])

    def _local(self, tool: ToolDescription) -> ToolDescription:
        """With paths shown from the working directory. A command stays exactly as it will run."""
        title = tool.title.replace(f"{self.request.cwd}/", "") if tool.call.kind in ("read", "edit") else tool.title
        return tool._replace(title=title, diff=self._local_diff(tool.diff))

    def _local_diff(self, diff: str | None) -> str | None:
        if not diff:
            return None
        folder = self.request.cwd.lstrip("/") + "/"
        return _DIFF_HEADER.sub(lambda line: line[0].replace(f" /{folder}", " ").replace(f"/{folder}", "/"), diff)

    def start_tool(self, tool_id: str, tool: ToolDescription, parent: str | None = None) -> None:
        known, tool = self.turn.tools.get(tool_id), self._local(tool)
        status, parent = (known.status, known.parent) if known else ("running", parent or None)
        head = self.turn.tools[tool_id] = Tool(tool_id, tool.call.kind, tool.call.name, tool.title, status, parent)
        self.emit(replace(head, input=plain(tool.input), diff=tool.diff, todos=tool.todos))
        self.turn.calls[tool_id] = tool.call
        if status == "running":
            self.call_news.append(CallNews(tool_id, tool.call, "announced"))

    def update_tool(self, tool_id: str, status: ToolStatus | None = None, **changes: Any) -> None:
        if head := self.turn.tools.get(tool_id):
            changes["diff"] = self._local_diff(changes.get("diff"))
            if status and head.status != "denied":
                head = self.turn.tools[tool_id] = replace(head, status=status)
            self.events.append(replace(head, **changes))
            if status and head.status != "running":
                self.call_news.append(CallNews(tool_id, self.turn.calls[tool_id], head.status))
