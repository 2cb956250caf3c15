"""The base class of all drivers. A driver holds the protocol state of one agent process.

It does no I/O. The supervisor feeds it the CLI's lines and the user's answers, and collects from it the events to show
and the lines to send.
"""

import itertools
import json
import re
from collections import deque
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct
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
from .tools import Question, ToolDescription
from .turn import DriverState, DriverTurn, Ending, Move, OpenRequest, Reply, after

_SESSION_NOT_FOUND = re.compile(
    r"no (conversation|rollout|session)\b.* found|(session|thread|conversation)\b.* not found", re.I
)


class Greeting(Struct):
    """The facts that a CLI gives about itself in its handshake, which costs no tokens."""

    models: list[str] = []
    efforts: list[str] = []
    signed_in: bool | None = None
    version: str = ""
    rate_limits: list[RateLimit] = []
    commands: list[AgentCommand] | None = None  # None until the CLI has listed them.


def says_lost(reason: str) -> bool:
    """Return whether an error says that the CLI cannot find the session."""
    return bool(_SESSION_NOT_FOUND.search(reason[:2000]))


class Driver(Reporting):
    """Speaks one CLI's protocol. A subclass defines at least `receive`, and usually `send_prompt`.

    A driver that is `probing` only fills in its `greeting`, and opens no session if it can avoid one.
    """

    known_efforts: tuple[str, ...] = ()  # Set by a driver whose handshake lists the efforts.
    # The CLI stores nothing of a new session before its first prompt, so the whole handshake can come early.
    stores_session_at_first_prompt = False
    early_variables: tuple[tuple[str, str], ...] = ()  # A process that is started before its prompt gets these too.

    def __init__(self, request: Request, *, probing: bool = False) -> None:
        super().__init__(request)
        self.probing = probing
        self.auth_method: str | None = None  # From the user's profile.
        self.state = DriverState.SHAKING_HANDS
        self.greeting = Greeting()
        # The supervisor empties these two: it sends the lines to the CLI, and judges the calls by the rules.
        self.outbox: list[str] = []
        self.calls_to_judge: deque[tuple[Call, Callable[[Decision], None]]] = deque()
        self._request_numbers = itertools.count(1)
        self.is_early = False  # The process was started while the user types, and has had no prompt yet.
        self._held_step: Callable[[], None] | None = None

    def move(self, move: Move) -> None:
        """Go to the next state. Raises IllegalMove if the present state does not allow the move."""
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

    # The methods that a subclass overrides for its protocol.

    def open(self) -> None:
        """Begin the handshake, which ends in `become_ready`."""
        self.become_ready()

    def open_early(self) -> None:
        """Begin as much of the handshake as leaves nothing behind if no prompt ever comes."""
        if self.stores_session_at_first_prompt and not self.request.resume:
            self.open()
        else:
            self.once_prompted(self.open)

    def receive(self, message: Json) -> bool:
        """Handle one message from the CLI, and return whether it was understood."""
        raise NotImplementedError

    def send_prompt(self, prompt: str) -> None:
        """Send the prompt with `turn.images`. A CLI that gets its prompt at launch needs nothing here."""

    def prompt_again(self, text: str) -> None:
        """Send a further prompt as part of the same turn."""
        self.send_prompt(text)

    def send_steer(self, steer: Steer) -> None:
        """Send a prompt into the running turn. This is called only after `open_for_steering`.

        When the CLI says what became of the steer, the subclass calls `took` or `declined`.
        """

    def send_compaction(self, focus: str) -> None:
        """Ask the CLI to compact the conversation. `focus` says what the summary should keep."""
        self.send_prompt(f"{COMPACT} {focus}".strip())

    def list_commands(self, then: Callable[[], None]) -> None:
        """Fill in `greeting.commands`, if the CLI must be asked for them, and call `then`."""
        then()

    def send_command(self, name: str, arguments: str) -> None:
        """Run one of the slash commands that the CLI has listed."""
        self.send_prompt(f"/{name} {arguments}".strip())

    def send_settings(self, changed: set[str], then: Callable[[], None]) -> None:
        """Change the CLI's settings between two turns, and call `then`.

        `changed` holds "model", "effort" or both. The new values are in `request`.
        """
        then()

    def send_interrupt(self) -> bool:
        """Ask the CLI to end its turn. Return False if there is no way to ask it."""
        return False

    def send_goodbye(self) -> None:
        """Send any last message that the CLI needs before its stdin closes."""

    def pass_on_words(self, text: str) -> None:
        """Give the agent the user's reason for refusing a call, if the protocol's reply cannot carry it."""

    # The methods that the supervisor calls.

    @property
    def waiting(self) -> bool:
        """The CLI waits for the user to answer a request."""
        return bool(self.turn.open_requests)

    def begin(self, prompt: str, images: tuple[Image, ...] = (), wanted: Request | None = None) -> None:
        """Start a turn, with the model and the effort of `wanted`. The prompt is sent once the CLI is ready."""
        self.move(Move.BEGIN)
        if self.is_early:
            # What the handshake has asked or skipped so far belongs to this turn.
            self.is_early = False
            self.turn.prompt = prompt
            self.turn.images = images
        else:
            self.turn = DriverTurn(prompt, images)

        wanted = wanted or self.request
        changed = {name for name in ("model", "effort") if getattr(wanted, name) != getattr(self.request, name)}
        self.request = replace(self.request, model=wanted.model, effort=wanted.effort)

        # Tokens and cost start again with each turn. The other figures describe the session or the account.
        self.usage = Usage(
            context_used=self.usage.context_used,
            context_size=self.usage.context_size,
            model=self.usage.model,
            rate_limits=self.usage.rate_limits,
        )

        if changed:
            self._change_settings(changed)
        elif self.active:
            self._send_waiting_prompt()
        elif self._held_step:
            step = self._held_step
            self._held_step = None
            step()

    def _change_settings(self, changed: set[str]) -> None:
        """Give the CLI the new model or effort, and then send the prompt."""
        self.turn.is_switching = True
        if "model" in changed:
            self.usage = replace(self.usage, model=None, context_size=None)
        problem = self._effort_problem()
        if problem:
            self.end("failed", problem)
        else:
            self.send_settings(changed, self._send_waiting_prompt)

    def steer(self, message: Message) -> bool:
        """Queue a prompt for the running turn. Return False if the turn is over, or is a compaction."""
        if self.state not in (DriverState.PROMPT_WAITING, DriverState.RUNNING) or self.turn.is_compaction:
            return False
        self.turn.steers.untaken.append(Steer(message))
        if self.turn.steers.is_open:
            self.open_for_steering()
        return True

    def feed(self, frame: bytes) -> None:
        """Handle one line or frame of the CLI's output.

        Output that is not part of the protocol is skipped and counted. Any other error is a bug of ours, and is raised.
        """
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
        """Give the CLI the answer to a request, if it still waits for one."""
        request = self.turn.open_requests.pop(answer.id, None)
        if request:
            self.emit(answer)
            request.reply(answer.allowed, answer.text)

    def settle(self, request_id: str, decision: Decision) -> None:
        """Answer a waiting request for the user, if the rules have changed and now decide it."""
        request = self.turn.open_requests.get(request_id)
        if request is None or decision.verdict == "ask":
            return
        if decision.verdict == "deny":
            self.refuse(request.tool_id, decision)
        self.answer(Answered(request_id, allowed=decision.verdict == "allow", by_rule=decision.rule))

    def interrupt(self) -> bool:
        """Stop the turn and decline its open requests. Return whether the CLI has been asked to end the turn."""
        self.move(Move.INTERRUPT)
        was_asked = False
        # A CLI that holds a steer would go on with it, so it is not asked: its process must end.
        if self.interrupted and not self.turn.steers.in_state("sent"):
            was_asked = self.send_interrupt()
        while self.turn.open_requests:
            oldest_id = next(iter(self.turn.open_requests))
            self.answer(Answered(oldest_id, allowed=False))
        return was_asked

    # The methods that a subclass calls as it reads its CLI's messages.

    def send(self, message: Json) -> None:
        """Queue a message for the CLI's stdin."""
        self.outbox.append(json.dumps(message, separators=(",", ":")))

    def once_prompted(self, step: Callable[[], None]) -> None:
        """Take the next step of the handshake. In a process that was started early, it waits for the prompt."""
        if self.is_early:
            self._held_step = step
        else:
            step()

    def become_ready(self) -> None:
        """End the handshake, and send the prompt if one is waiting."""
        had_prompt = self.state is DriverState.PROMPT_WAITING
        problem = self._effort_problem()
        if problem:
            self.end("failed", problem)
            return
        self.move(Move.READY)
        if had_prompt:
            self._send_waiting_prompt()

    def _effort_problem(self) -> str | None:
        """Return an error if neither we nor the CLI know the requested effort.

        Planning lets an unknown effort through to this point, because the CLI may be newer than agentshell.
        """
        effort = self.request.effort
        listed = self.greeting.efforts
        if effort and self.known_efforts and effort not in (*self.known_efforts, *listed):
            return str(unknown("effort", effort, listed or self.known_efforts))
        return None

    def _send_waiting_prompt(self) -> None:
        """Send the turn's prompt: as plain text, as a compaction, or as one of the CLI's commands."""
        prompt = self.turn.prompt
        self.turn.prompt = ""
        self.turn.is_switching = False
        if self.interrupted:
            self.end("cancelled")
            return

        command = as_command(prompt)
        if command is None:
            self.send_prompt(prompt)
            return

        name, arguments = command
        if f"/{name}" == COMPACT:
            self.turn.is_compaction = True
            self.send_compaction(arguments)
        else:
            self.list_commands(lambda: self._send_command_or_text(prompt, name, arguments))

    def _send_command_or_text(self, prompt: str, name: str, arguments: str) -> None:
        """Run the command if the CLI lists it. Otherwise send the prompt as it was typed."""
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
        """Record the slash commands that the CLI has listed."""
        listed = (AgentCommand(string(each, "name"), string(each, "description")) for each in entries)
        self.greeting.commands = [command for command in listed if command.name]

    def open_for_steering(self) -> None:
        """Note that the CLI has begun on the prompt, and send the steers that were held until now."""
        steers = self.turn.steers
        # After a declined steer, a later one that was sent would reach the model first.
        steers.is_open = self.state is DriverState.RUNNING and not steers.in_state("declined")
        if not steers.is_open:
            return
        for steer in steers.in_state("held"):
            steer.state = "sent"
            self.send_steer(steer)

    def took(self, steer: Steer | None) -> None:
        """Note that the CLI has given a steer to the model. Another answer follows, with an ending of its own."""
        if steer and steer in self.turn.steers.untaken:
            self.turn.steers.untaken.remove(steer)
            self.turn.ending_before_steer = None
            self.turn.held_ending = None
            self.emit(Steered(steer.message.text, [image.note for image in steer.message.images]))

    def declined(self, steer: Steer | None) -> None:
        """Note that the CLI will not take a steer. It is sent as a prompt when the answer has ended."""
        if steer and steer in self.turn.steers.untaken:
            steer.state = "declined"
            if self.turn.ending_before_steer and self.active:
                self.conclude(self.turn.ending_before_steer)

    def _continue_for_steer(self, ending: Ending) -> bool:
        """Keep the turn going if a steer has not reached the model yet. Return whether it goes on."""
        steers = self.turn.steers
        if not steers.untaken or ending.status != "succeeded" or self.state is not DriverState.RUNNING:
            return False
        if steers.in_state("sent"):
            # The CLI will still either take or decline it.
            self.turn.ending_before_steer = ending
            return True

        first = steers.untaken[0]
        steers.is_open = False
        self.turn.is_compaction = False
        self.took(first)
        for later in steers.untaken:
            later.state = "held"
        self.turn.images = first.message.images
        self.prompt_again(first.message.text)
        return True

    def take_images(self) -> tuple[Image, ...]:
        """Return the images of the prompt that is being sent, once: a later prompt of the turn gets none."""
        images = self.turn.images
        self.turn.images = ()
        return images

    def judge(self, call: Call, then: Callable[[Decision], None]) -> None:
        """Have the rules judge a call, and pass their decision to `then`.

        The rules may have to read the disk, so the supervisor does the judging, before it feeds the next line.
        """
        self.calls_to_judge.append((call, then))

    def end(self, status: Status, reason: str | None = None, structured_output: Any = None) -> None:
        """End the turn with the status that the CLI has reported."""
        if self.turn.half_character:
            self.turn.half_character = ""
            self.say("\ufffd", self.turn.speaking_in or "")
        if status == "failed":
            reason = error_text(reason or "") or "The agent reported a failure and gave no reason."
        lost = status == "failed" and bool(self.request.resume) and says_lost(reason or "")
        self.conclude(Ending(status, reason, plain(structured_output), lost))

    def lose_session(self, reason: str) -> None:
        """Fail the turn because the CLI no longer has the session that it should resume."""
        self.conclude(Ending("failed", reason, session_lost=True))

    def conclude(self, ending: Ending) -> None:
        """End the turn with this ending, unless a steer keeps it going."""
        if self._continue_for_steer(ending):
            return
        if self.turn.is_switching or self.turn.steers.in_state("sent"):
            ending = ending._replace(runaway=True)
        self.move(Move.END)
        # Once we have decided to end the process, a later verdict of the agent's cannot undo that.
        if not (self.turn.ending and self.turn.ending.runaway):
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
        """Put a request to the user, and pass the answer to `reply`. Outside a running turn it is declined.

        `cli_id` is the id by which the CLI may withdraw it. `more` holds further fields of the `Asked` event.
        """
        if self.interrupted or not self.active:
            reply(False, "Nobody is here to answer.")
            return
        ask_id = f"ask-{next(self._request_numbers)}"
        self.turn.open_requests[ask_id] = OpenRequest(reply, cli_id, call, tool_id)
        self.emit(Asked(ask_id, kind, title, **more))

    def withdraw(self, cli_id: object) -> None:
        """Close a request whose answer the CLI no longer waits for."""
        for ask_id, request in list(self.turn.open_requests.items()):
            if cli_id is not None and request.cli_id == cli_id:
                del self.turn.open_requests[ask_id]
                self.emit(Answered(ask_id, allowed=False, withdrawn=True))

    def ask_each(
        self, questions: list[Question], done: Callable[[list[str] | None], None], cli_id: object = None
    ) -> None:
        """Ask questions one by one. `done` gets None if the user declines one."""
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
                title, options, descriptions = questions[len(answers)]
                self.ask(answered, "question", title, cli_id, options=options, descriptions=list(descriptions))

        advance()

    def refuse(self, tool_id: str, decision: Decision) -> str:
        """Mark a call as refused by a rule, and return the words that tell the model so."""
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

        call = tool.call._replace(replacements=tool.replacements)
        self.judge(call, lambda decision: self._act_on_decision(decision, tool_id, tool, note_and_reply, cli_id))

    def _act_on_decision(
        self, decision: Decision, tool_id: str, tool: ToolDescription, reply: Reply, cli_id: object
    ) -> None:
        if decision.verdict == "allow" and not self.interrupted:
            reply(True, "")
        elif decision.verdict == "deny":
            reply(False, self.refuse(tool_id, decision))
        else:
            self._ask_permission(decision, tool_id, tool, reply, cli_id)

    def _ask_permission(
        self, decision: Decision, tool_id: str, tool: ToolDescription, reply: Reply, cli_id: object
    ) -> None:
        def answered(allowed: bool, text: str) -> None:
            if allowed:
                reply(True, "")
                return
            self.update_tool(tool_id, "denied")
            reply(False, f"The user refused this. {text}".strip())
            if text and self.active:
                self.pass_on_words(text)

        shown = self._with_relative_paths(tool)
        title = "Run a command" if shown.call.kind == "bash" else f"{shown.call.kind}: {shown.title}"
        self.ask(
            answered,
            "permission",
            title,
            cli_id,
            call=shown.call,
            tool_id=tool_id,
            detail=_permission_detail(shown.call, shown.input),
            diff=self._relative_diff(decision.diff) or shown.diff,
            rules=list(decision.suggested),
            wider_rules=list(decision.wider),
        )


def _permission_detail(call: Call, arguments: Json) -> str:
    """Return the text under a permission request's title. A call on files needs none: its title names them."""
    if call.kind == "bash" and call.target:
        return call.target
    if call.kind in ("edit", "read") and call.paths:
        return ""
    if not arguments:
        return ""
    return json.dumps(plain(arguments), indent=2, ensure_ascii=False)
