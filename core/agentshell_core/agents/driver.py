"""The protocol state of one agent process. No I/O: lines and answers go in, events and lines come out."""

import itertools
import json
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from ..model.calls import Call, CallNews, Decision
from ..model.errors import unknown
from ..model.events import Answered, Asked, RateLimit, Steered, Usage
from ..model.images import Image
from ..model.json_values import Json, plain, string
from ..model.message import COMPACT, AgentCommand, Message, as_command
from ..model.request import Request
from ..model.result import Status
from .reporting import Reporting, error_text
from .steers import Steer
from .tools import ToolDescription
from .turn import DriverState, Ending, Move, OpenRequest, Reply, Turn, after

_LOST = re.compile(r"no (conversation|rollout|session)\b.* found|(session|thread|conversation)\b.* not found", re.I)


@dataclass
class Greeting:
    """What a handshake shows, at no cost in tokens."""

    models: list[str] = field(default_factory=list)
    efforts: list[str] = field(default_factory=list)
    signed_in: bool | None = None
    version: str = ""
    rate_limits: list[RateLimit] = field(default_factory=list)
    commands: list[AgentCommand] | None = None  # None until the CLI has listed them.


def says_lost(reason: str) -> bool:
    return bool(_LOST.search(reason[:2000]))


class Driver(Reporting):
    """A `probing` driver stops after its greeting, and opens no session where it can avoid one."""

    known_efforts: tuple[str, ...] = ()  # Set by a driver whose handshake lists the efforts.

    def __init__(self, request: Request, *, probing: bool = False) -> None:
        super().__init__(request)
        self.probing = probing
        self.auth_method: str | None = None  # From the user's profile.
        self.state = DriverState.SHAKING_HANDS
        self.greeting = Greeting()
        # What the supervisor takes away.
        self.outbox: list[str] = []
        self.calls_to_judge: deque[tuple[Call, Callable[[Decision], None]]] = deque()
        self._request_numbers = itertools.count(1)

    def move(self, move: Move) -> None:
        self.state = after(self.state, move)

    @property
    def ready(self) -> bool:
        """The handshake has succeeded, and the process still takes prompts."""
        return self.state in (DriverState.IDLE, DriverState.RUNNING, DriverState.INTERRUPTED)

    @property
    def active(self) -> bool:
        """A prompt has been sent, and its turn has not ended."""
        return self.state in (DriverState.RUNNING, DriverState.INTERRUPTED)

    @property
    def interrupted(self) -> bool:
        return self.state is DriverState.INTERRUPTED

    @property
    def ending(self) -> Ending | None:
        return self.turn.ending

    # What a protocol defines.

    def open(self) -> None:
        """Begin the handshake, which ends in `become_ready`."""
        self.become_ready()

    def receive(self, message: Json) -> bool:
        """Take one message, and say whether it was understood."""
        raise NotImplementedError

    def send_prompt(self, prompt: str) -> None:
        """With `turn.images`. Nothing to do where the prompt is part of the launch."""

    def prompt_again(self, text: str) -> None:
        """As part of the same turn."""
        self.send_prompt(text)

    def send_steer(self, steer: Steer) -> None:
        """Once `open_for_steering` has been called. The CLI's word on it leads to `took` or `declined`."""

    def send_compaction(self, focus: str) -> None:
        self.send_prompt(f"{COMPACT} {focus}".strip())

    def list_commands(self, then: Callable[[], None]) -> None:
        """Fill in `greeting.commands`, for a CLI that must be asked."""
        then()

    def send_command(self, name: str, arguments: str) -> None:
        self.send_prompt(f"/{name} {arguments}".strip())

    def send_settings(self, changed: set[str], then: Callable[[], None]) -> None:
        """`changed` holds `model`, `effort` or both, whose new values are in `request`."""
        then()

    def send_interrupt(self) -> bool:
        """Ask the CLI to end its turn, and say whether it has a way."""
        return False

    def send_goodbye(self) -> None:
        """Last words before stdin closes."""

    def pass_on_words(self, text: str) -> None:
        """What the user said when refusing a call, for a protocol whose reply cannot carry it."""

    # What the supervisor calls.

    @property
    def waiting(self) -> bool:
        return bool(self.turn.open_requests)

    def begin(self, prompt: str, images: tuple[Image, ...] = (), wanted: Request | None = None) -> None:
        """`wanted` has the model and the effort for this turn."""
        self.move(Move.BEGIN)
        self.turn, known, wanted = Turn(prompt, images), self.usage, wanted or self.request
        changed = {name for name in ("model", "effort") if getattr(wanted, name) != getattr(self.request, name)}
        self.request = replace(self.request, model=wanted.model, effort=wanted.effort)
        self.usage = Usage(context_used=known.context_used, context_size=known.context_size, model=known.model)
        self.usage = replace(self.usage, rate_limits=known.rate_limits)
        if changed:
            self._switch(changed)
        elif self.active:
            self._send_waiting_prompt()

    def _switch(self, changed: set[str]) -> None:
        self.turn.is_switching = True
        if "model" in changed:
            self.usage = replace(self.usage, model=None, context_size=None)
        if problem := self._effort_problem():
            self.end("failed", problem)
        else:
            self.send_settings(changed, self._send_waiting_prompt)

    def steer(self, message: Message) -> bool:
        """False if the turn is over."""
        if self.state not in (DriverState.PROMPT_WAITING, DriverState.RUNNING) or self.turn.is_compaction:
            return False
        self.turn.steers.untaken.append(Steer(message))
        if self.turn.steers.is_open:
            self.open_for_steering()
        return True

    def feed(self, frame: bytes) -> None:
        """Input that is not the protocol is skipped and counted. Any other error is a bug of ours, and is raised."""
        line = frame.decode(errors="replace")
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        try:
            understood = isinstance(message, dict) and self.receive(message)
        except RecursionError:  # Only JSON that is nested absurdly deep leads here.
            understood = False
        if not understood and line.strip():
            self.turn.skipped_lines += 1
            self.turn.last_skipped.append(line[:300].strip())

    def answer(self, answer: Answered) -> None:
        if request := self.turn.open_requests.pop(answer.id, None):
            self.emit(answer)
            request.reply(answer.allowed, answer.text)

    def settle(self, request_id: str, decision: Decision) -> None:
        """The rules have changed, and may now decide a request that waits."""
        if (request := self.turn.open_requests.get(request_id)) and decision.verdict != "ask":
            if decision.verdict == "deny":
                self.refuse(request.tool_id, decision)
            self.answer(Answered(request_id, allowed=decision.verdict == "allow", by_rule=decision.rule))

    def interrupt(self) -> bool:
        """Whether the CLI has been asked to end its turn."""
        self.move(Move.INTERRUPT)
        was_asked = self.interrupted and not self.turn.steers.in_state("sent") and self.send_interrupt()
        while self.turn.open_requests:
            self.answer(Answered(next(iter(self.turn.open_requests)), allowed=False))
        return was_asked

    # What a protocol calls.

    def send(self, message: Json) -> None:
        self.outbox.append(json.dumps(message, separators=(",", ":")))

    def become_ready(self) -> None:
        had_prompt = self.state is DriverState.PROMPT_WAITING
        if problem := self._effort_problem():
            self.end("failed", problem)
            return
        self.move(Move.READY)
        if had_prompt:
            self._send_waiting_prompt()

    def _effort_problem(self) -> str | None:
        """Planning leaves an effort that it does not know to the CLI, which may be newer than we are."""
        effort, listed = self.request.effort, self.greeting.efforts
        if effort and self.known_efforts and effort not in (*self.known_efforts, *listed):
            return str(unknown("effort", effort, listed or self.known_efforts))
        return None

    def _send_waiting_prompt(self) -> None:
        prompt, self.turn.prompt, self.turn.is_switching = self.turn.prompt, "", False
        command = as_command(prompt)
        if self.interrupted:
            self.end("cancelled")
        elif command is None:
            self.send_prompt(prompt)
        elif f"/{command[0]}" == COMPACT:
            self.turn.is_compaction = True
            self.send_compaction(command[1])
        else:
            self.list_commands(lambda: self._send_command_or_text(prompt, *command))

    def _send_command_or_text(self, prompt: str, name: str, arguments: str) -> None:
        listed = self.greeting.commands
        if self.interrupted:
            self.end("cancelled")
        elif any(command.name == name for command in listed or ()):
            self.send_command(name, arguments)
        else:
            if listed is not None:
                self.warn_of_unknown_command(name)
            self.send_prompt(prompt)

    def warn_of_unknown_command(self, name: str) -> None:
        self.warn(f"This agent lists no command /{name}, so it gets the prompt as it was typed.")

    def note_commands(self, entries: list[Json]) -> None:
        listed = (AgentCommand(string(each, "name"), string(each, "description")) for each in entries)
        self.greeting.commands = [command for command in listed if command.name]

    def open_for_steering(self) -> None:
        steers = self.turn.steers
        steers.is_open = self.state is DriverState.RUNNING and not steers.in_state(
            "declined"
        )  # Or they would change order.
        for steer in steers.in_state("held") if steers.is_open else ():
            steer.state = "sent"
            self.send_steer(steer)

    def took(self, steer: Steer | None) -> None:
        """An answer follows, and so does another terminal marker."""
        if steer and steer in self.turn.steers.untaken:
            self.turn.steers.untaken.remove(steer)
            self.turn.ending_before_steer = self.turn.held_ending = None
            self.emit(Steered(steer.message.text, [image.note for image in steer.message.images]))

    def declined(self, steer: Steer | None) -> None:
        if steer and steer in self.turn.steers.untaken:
            steer.state = "declined"
            if self.turn.ending_before_steer and self.active:
                self.conclude(self.turn.ending_before_steer)

    def _goes_on_for_a_steer(self, ending: Ending) -> bool:
        steers = self.turn.steers
        if not (steers.untaken and ending.status == "succeeded" and self.state is DriverState.RUNNING):
            return False
        if steers.in_state("sent"):
            self.turn.ending_before_steer = ending
        else:
            first, steers.is_open, self.turn.is_compaction = steers.untaken[0], False, False
            self.took(first)
            for later in steers.untaken:
                later.state = "held"
            self.turn.images = first.message.images
            self.prompt_again(first.message.text)
        return True

    def take_images(self) -> tuple[Image, ...]:
        """Those of the prompt that is being sent. A later prompt of the same turn does not repeat them."""
        images, self.turn.images = self.turn.images, ()
        return images

    def judge(self, call: Call, then: Callable[[Decision], None]) -> None:
        """The rules may have to read the disk, so the supervisor judges the call, before it feeds the next line."""
        self.calls_to_judge.append((call, then))

    def end(self, status: Status, reason: str | None = None, structured_output: Any = None) -> None:
        if self.turn.half_character:
            self.turn.half_character = ""
            self.say("\ufffd", self.turn.speaking_in or "")
        if status == "failed":
            reason = error_text(reason or "") or "The agent reported a failure and gave no reason."
        lost = status == "failed" and bool(self.request.resume) and says_lost(reason or "")
        self.conclude(Ending(status, reason, plain(structured_output), lost))

    def lose_session(self, reason: str) -> None:
        self.conclude(Ending("failed", reason, session_lost=True))

    def conclude(self, ending: Ending) -> None:
        if self._goes_on_for_a_steer(ending):
            return
        if self.turn.is_switching or self.turn.steers.in_state("sent"):
            ending = ending._replace(runaway=True)
        self.move(Move.END)
        if not (self.turn.ending and self.turn.ending.runaway):  # The agent's own verdict cannot undo ours.
            self.turn.ending = ending
        self.turn.open_requests.clear()

    def ask(
        self,
        reply: Reply,
        kind: Literal["permission", "question", "plan"],
        title: str,
        cli_id: object = None,
        *,
        call: Call | None = None,
        tool_id: str = "",
        **more: Any,
    ) -> None:
        if self.interrupted or not self.active:
            reply(False, "Nobody is here to answer.")
            return
        ask_id = f"ask-{next(self._request_numbers)}"
        self.turn.open_requests[ask_id] = OpenRequest(reply, cli_id, call, tool_id)
        self.emit(Asked(ask_id, kind, title, **more))

    def withdraw(self, cli_id: object) -> None:
        """The CLI no longer waits for an answer to this request."""
        for ask_id, request in list(self.turn.open_requests.items()):
            if cli_id is not None and request.cli_id == cli_id:
                del self.turn.open_requests[ask_id]
                self.emit(Answered(ask_id, allowed=False, withdrawn=True))

    def ask_each(
        self, questions: list[tuple[str, list[str]]], done: Callable[[list[str] | None], None], cli_id: object = None
    ) -> None:
        """Put questions with their options one by one. `done` gets None if the user declines one."""
        answers: list[str] = []

        def answered(allowed: bool, text: str) -> None:
            answers.append(text)
            if allowed:
                advance()
            else:
                done(None)

        def advance() -> None:
            if len(answers) == len(questions):
                done(answers)
            else:
                title, options = questions[len(answers)]
                self.ask(answered, "question", title, cli_id, options=options)

        advance()

    def refuse(self, tool_id: str, decision: Decision) -> str:
        """Mark a call as refused by a rule, and word that for the model."""
        self.update_tool(tool_id, "denied", rule=decision.rule)
        return f"Refused by the user's rule: {decision.rule}. Do not try to get around it."

    def gate(
        self, tool_id: str, tool: ToolDescription, reply: Reply, parent: str | None = None, cli_id: object = None
    ) -> None:
        """Let the rules, or else the user, decide whether a call runs."""
        self.start_tool(tool_id, tool, parent)
        self.turn.gated.add(tool_id)
        self.call_news.append(CallNews(tool_id, tool.call, "asked"))

        def note_and_reply(allowed: bool, text: str) -> None:
            if allowed:
                self.call_news.append(CallNews(tool_id, tool.call, "allowed"))
            reply(allowed, text)

        self.judge(tool.call, lambda decision: self._decided(decision, tool_id, tool, note_and_reply, cli_id))

    def _decided(self, decision: Decision, tool_id: str, tool: ToolDescription, reply: Reply, cli_id: object) -> None:
        if decision.verdict == "allow" and not self.interrupted:
            return reply(True, "")
        if decision.verdict == "deny":
            return reply(False, self.refuse(tool_id, decision))

        def answered(allowed: bool, text: str) -> None:
            if not allowed:
                self.update_tool(tool_id, "denied")
            reply(allowed, "" if allowed else f"The user refused this. {text}".strip())
            if text and not allowed and self.active:
                self.pass_on_words(text)

        tool, detail = self._local(tool), _detail(tool.call, tool.input)
        title = f"{tool.call.kind}: {tool.title}" if tool.call.kind != "bash" else "Run a command"
        shown = {"detail": detail, "diff": tool.diff, "rules": [*decision.suggested], "wider_rules": [*decision.wider]}
        return self.ask(answered, "permission", title, cli_id, call=tool.call, tool_id=tool_id, **shown)


def _detail(call: Call, arguments: Json) -> str:
    if call.kind == "bash" and call.target:
        return call.target
    if call.kind in ("edit", "read") and call.paths:
        return ""
    return json.dumps(plain(arguments), indent=2, ensure_ascii=False) if arguments else ""
