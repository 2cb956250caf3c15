"""The protocol state of one agent process. No I/O: lines and answers go in, events and lines come out."""

import json
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..events import Answered, Asked, Event, Notice, Started, Text, Thinking, Tool, Usage
from ..loose import Json, first_string, obj, parse, plain
from ..policy.calls import Call, Decision, Judge
from ..request import Request
from ..result import Status, ToolStatus
from ..text import well_formed
from .tools import Described

Reply = Callable[[bool, str], None]
"""Tells the CLI an outcome: whether it may go on, and the answer or the reason."""

_DIFF_HEADER = re.compile(r"^(?:--- |\+\+\+ |Index: |diff --git ).*", re.MULTILINE)
_LOST = re.compile(r"no (conversation|rollout|session)\b.* found|(session|thread|conversation)\b.* not found", re.I)


class Ending(NamedTuple):
    """A terminal marker."""

    status: Status
    reason: str | None = None
    structured_output: Any = None
    session_lost: bool = False
    runaway: bool = False  # The CLI would go on by itself, so its process must end.


@dataclass
class Greeting:
    """What a handshake shows, at no cost in tokens."""

    models: list[str] = field(default_factory=list)
    signed_in: bool | None = None
    version: str = ""


def says_lost(reason: str) -> bool:
    return bool(_LOST.search(reason[:2000]))


def error_text(message: str) -> str:
    """The words in a provider's error, which often arrives as JSON inside a string."""
    head, brace, rest = message.partition("{")
    body = parse(brace + rest)
    inner = first_string(obj(body, "error") or body, "message", "detail")
    return (head + inner if inner else message).strip()


class Driver:
    """A `probing` driver stops after its greeting, and opens no session where it can avoid one."""

    def __init__(self, request: Request, judge: Judge, *, probing: bool = False) -> None:
        self.request, self.judge, self.probing = request, judge, probing
        self.events: list[Event] = []
        self.outbox: list[str] = []
        self.ending: Ending | None = None
        self.greeting = Greeting()
        self.ready = False
        self.session_id: str | None = None
        self.usage = Usage()
        self.skipped = 0
        self.unread: deque[str] = deque(maxlen=5)
        self.active = False  # A prompt has been sent, and its turn has not ended.
        self.interrupted = False
        self.parting = False  # Its last words still await their reply.
        self._prompt: str | None = None
        self._asks: dict[str, Reply] = {}
        self._asked = 0
        self._tools: dict[str, Tool] = {}
        self._message: object = None  # Of the text that was said last, until something else comes.
        self._half = ""

    # What a protocol defines.

    def open(self) -> None:
        """Begin the handshake, which ends in `become_ready`."""
        self.become_ready()

    def receive(self, message: Json) -> bool:
        """Take one message, and say whether it was understood."""
        raise NotImplementedError

    def send_prompt(self, prompt: str) -> None:
        """Nothing to do where the prompt is part of the launch."""

    def send_interrupt(self) -> bool:
        """Ask the CLI to end its turn, and say whether it has a way."""
        return False

    def send_goodbye(self) -> None:
        """Last words before stdin closes."""

    # What the supervisor calls.

    @property
    def waiting(self) -> bool:
        return bool(self._asks)

    def begin(self, prompt: str) -> None:
        self.ending, self.interrupted, self.skipped, self._tools, self._message = None, False, 0, {}, None
        self.unread.clear()
        known = self.usage
        self.usage = Usage(context_used=known.context_used, context_size=known.context_size, model=known.model)
        self._prompt = prompt
        if self.ready:
            self.become_ready()

    def feed(self, frame: bytes) -> None:
        line = frame.decode(errors="replace")
        try:
            message = json.loads(line)
            understood = isinstance(message, dict) and self.receive(message)
        except (ValueError, TypeError, RecursionError):  # Not JSON, or JSON that is nothing like the protocol.
            understood = False
        if not understood and line.strip():
            self.skipped += 1
            self.unread.append(line[:300].strip())

    def answer(self, answer: Answered) -> None:
        if reply := self._asks.pop(answer.id, None):
            self.emit(answer)
            reply(answer.allowed, answer.text)

    def interrupt(self) -> bool:
        self.interrupted = True
        can = self.active and self.send_interrupt()
        while self._asks:
            self.answer(Answered(next(iter(self._asks)), allowed=False))
        return can

    # What a protocol calls.

    def send(self, message: Json) -> None:
        self.outbox.append(json.dumps(message, separators=(",", ":")))

    def emit(self, event: Event) -> None:
        self._message = None
        self.events.append(event)

    def become_ready(self) -> None:
        self.ready = True
        if self._prompt is not None and self.ending is None and not self.interrupted:
            prompt, self._prompt, self.active = self._prompt, None, True
            self.send_prompt(prompt)

    def identify(self, session_id: str) -> None:
        if session_id and session_id != self.session_id:
            self.session_id = session_id
            self.events.append(Started(session_id))

    def say(self, text: object, message: object = "") -> None:
        """Add to the answer. A new `message` right after another starts a paragraph."""
        if not isinstance(text, str) or not text:
            return
        if self._half or not text.isascii():  # A character's two UTF-16 halves can come in different deltas.
            text, self._half = self._half + text, ""
            if "\ud800" <= text[-1] <= "\udbff":
                text, self._half = text[:-1], text[-1]
            text = well_formed(text)
        if self._message is not None and self._message != message:
            text = "\n\n" + text
        self._message = message
        self.events.append(Text(text))

    def think(self, text: str) -> None:
        if text:
            self.emit(Thinking(text))

    def retrying(self, why: str) -> None:
        self.emit(Notice(f"Retrying: {error_text(why) or 'the connection dropped'}", "retry"))

    def report(self, **figures: Any) -> None:
        usage = replace(self.usage, **{name: value for name, value in figures.items() if value not in (None, "")})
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

    def end(self, status: Status, reason: str | None = None, structured_output: Any = None) -> None:
        if self._half:
            self._half = ""
            self.say("\ufffd", self._message or "")
        if status == "failed":
            reason = error_text(reason or "") or "The agent reported a failure and gave no reason."
        lost = status == "failed" and bool(self.request.resume) and says_lost(reason or "")
        self.ending = Ending(status, reason, plain(structured_output), lost)
        self.active = False
        self._asks.clear()

    def lose_session(self, reason: str) -> None:
        self.ending = Ending("failed", reason, session_lost=True)

    def _local(self, tool: Described) -> Described:
        """With paths shown from the working directory. A command stays exactly as it will run."""
        title = tool.title.replace(f"{self.request.cwd}/", "") if tool.call.kind in ("read", "edit") else tool.title
        return tool._replace(title=title, diff=self._local_diff(tool.diff))

    def _local_diff(self, diff: str | None) -> str | None:
        if not diff:
            return None
        folder = self.request.cwd.lstrip("/") + "/"
        return _DIFF_HEADER.sub(lambda line: line[0].replace(f" /{folder}", " ").replace(f"/{folder}", "/"), diff)

    def start_tool(self, tool_id: str, tool: Described, parent: str | None = None) -> None:
        known, tool = self._tools.get(tool_id), self._local(tool)
        status, parent = (known.status, known.parent) if known else ("running", parent or None)
        head = self._tools[tool_id] = Tool(tool_id, tool.call.kind, tool.call.name, tool.title, status, parent)
        self.emit(replace(head, input=plain(tool.input), diff=tool.diff, todos=tool.todos))

    def update_tool(self, tool_id: str, status: ToolStatus | None = None, **changes: Any) -> None:
        if head := self._tools.get(tool_id):
            changes["diff"] = self._local_diff(changes.get("diff"))
            if status and head.status != "denied":
                head = self._tools[tool_id] = replace(head, status=status)
            self.events.append(replace(head, **changes))

    def ask(self, reply: Reply, kind: Any, title: str, **more: Any) -> None:
        if self.interrupted or not self.active:
            reply(False, "Nobody is here to answer.")
            return
        self._asked += 1
        self._asks[ask_id := f"ask-{self._asked}"] = reply
        self.emit(Asked(ask_id, kind, title, **more))

    def ask_each(self, questions: list[tuple[str, list[str]]], done: Callable[[list[str] | None], None]) -> None:
        """Put questions with their options one by one. `done` gets None if the user declines one."""
        answers: list[str] = []

        def answered(allowed: bool, text: str) -> None:
            answers.append(text)
            advance() if allowed else done(None)

        def advance() -> None:
            if len(answers) == len(questions):
                done(answers)
            else:
                self.ask(answered, "question", questions[len(answers)][0], options=questions[len(answers)][1])

        advance()

    def refuse(self, tool_id: str, decision: Decision) -> str:
        """Mark a call as refused by a rule, and word that for the model."""
        self.update_tool(tool_id, "denied", rule=decision.rule)
        return f"Refused by the user's rule: {decision.rule}. Do not try to get around it."

    def gate(self, tool_id: str, tool: Described, reply: Reply, parent: str | None = None) -> None:
        """Let the rules, or else the user, decide whether a call runs."""
        self.start_tool(tool_id, tool, parent)
        decision = self.judge(tool.call)
        if decision.verdict == "allow" and not self.interrupted:
            return reply(True, "")
        if decision.verdict == "deny":
            return reply(False, self.refuse(tool_id, decision))

        def answered(allowed: bool, text: str) -> None:
            if not allowed:
                self.update_tool(tool_id, "denied")
            reply(allowed, "" if allowed else f"The user refused this. {text}".strip())

        tool, detail = self._local(tool), _detail(tool.call, tool.input)
        title = f"{tool.call.kind}: {tool.title}" if tool.call.kind != "bash" else "Run a command"
        return self.ask(answered, "permission", title, detail=detail, diff=tool.diff, rules=list(decision.suggested))


def _detail(call: Call, arguments: Json) -> str:
    if call.kind == "bash" and call.target:
        return call.target
    if call.kind in ("edit", "read") and call.paths:
        return ""
    return json.dumps(plain(arguments), indent=2, ensure_ascii=False) if arguments else ""
