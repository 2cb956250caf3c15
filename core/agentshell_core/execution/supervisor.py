"""Owns one agent process: feeds its driver, watches the clock, gives the verdict and cleans up."""

import contextlib
import logging
import signal
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from anyio.abc import TaskGroup

from ..agents.adapter import LaunchPlan, flags
from ..agents.driver import Greeting, says_lost
from ..agents.planning import write_files
from ..agents.steers import Steer
from ..agents.turn import DriverState, Ending
from ..agents.versions import too_old
from ..model.calls import Call, CallNews, Decision
from ..model.errors import AgentShellError
from ..model.events import Answered, Event, Notice, Text, Thinking, Tool
from ..model.message import Message
from ..model.request import Limits, Request
from ..model.text import plural, uncoloured
from ..system.threads import Wakeup
from .clock import AgentClock
from .executor import Executor
from .framing import FrameTooLong, Lengths, Lines
from .process import HeadAndTail, Process
from .trace import Trace

INTERRUPT_GRACE = 2.0
EXIT_GRACE = 1.0
_COMMANDS_WAIT = 10.0  # An ACP agent lists them unasked, or never.
_HOLD_POLL = 0.02
_STDERR_KEPT = 1000
_CALL_SIZE = 500  # About what a call takes in memory before it has any output.
_BURST = 32  # More deltas than this in one read are passed on as one.
_log = logging.getLogger(__name__)


async def _refuse_all(_: Call) -> Decision:
    return Decision("deny", "probe")


class Hooks(NamedTuple):
    """While `may_proceed` says no, our replies are held back, and so are the calls that wait for them."""

    on_event: Callable[[Event], None] = lambda _: None
    judge: Callable[[Call], Awaitable[Decision]] = _refuse_all
    may_proceed: Callable[[], bool] = lambda: True
    on_call: Callable[[CallNews], None] = lambda _: None
    on_end: Callable[[], None] = lambda: None  # Its processes are gone. It may be called again.


class Supervisor:
    """The process's pipes are served in `group`, and so the process ends with that group at the latest."""

    def __init__(
        self,
        plan: LaunchPlan,
        executor: Executor,
        group: TaskGroup,
        limits: Limits,
        hooks: Hooks,
        *,
        probing: bool = False,
    ) -> None:
        self.plan = plan
        self._clock = AgentClock()
        self._adapter, self._executor, self._group = plan.agent.adapter, executor, group
        self._limits, self._hooks = limits, hooks
        self._driver = self._adapter.driver(plan.request, probing=probing)
        self._driver.auth_method = plan.agent.auth
        self._framer = (Lengths if self._adapter.framing == "length" else Lines)(int(limits.line_mb * 2**20))
        self._process: Process | None = None
        self._is_ended = False
        self._accepted_version = ""
        self._trace = Trace(plan.agent.name, lambda text: hooks.on_event(Notice(text)))
        self._changed = Wakeup()
        self._start_counting()

    def _start_counting(self) -> None:
        """What is kept for one turn."""
        self._stderr = HeadAndTail(_STDERR_KEPT)
        self._stopping: Ending | None = None
        self._our_bug: Exception | None = None
        self._bytes_received = self._characters_kept = 0
        self._commands: dict[str, float] = {}  # When each unfinished shell command was let through.
        self._running_tools: set[str] = set()

    @property
    def _is_alive(self) -> bool:
        return self._process is not None and self._process.exit_code is None

    @property
    def _is_listening(self) -> bool:
        return self._is_alive and not self._is_ended and self._driver.ready and self._adapter.prompt_via == "protocol"

    @property
    def usable(self) -> bool:
        """The process can take another turn."""
        return self._is_listening and self._driver.state is DriverState.IDLE

    @property
    def version(self) -> str:
        return self._driver.greeting.version

    @property
    def has_shaken_hands(self) -> bool:
        return self._driver.session_id is not None

    @property
    def unread(self) -> list[str]:
        return list(self._driver.turn.last_skipped)

    @property
    def mark(self) -> str | None:
        return self._driver.turn.mark

    @property
    def untaken_steers(self) -> list[Message]:
        return [steer.message for steer in self._driver.turn.steers.untaken]

    def steer(self, message: Message) -> bool:
        """False if the turn is over."""
        is_accepted = not (self._stopping or self._is_ended) and self._driver.steer(message)
        self._flush()
        return is_accepted

    async def turn(self, message: Message, clock: AgentClock, wanted: Request, steers: list[Message]) -> Ending:
        """`wanted` has the model and the effort for this turn. `steers` came while it was being prepared."""
        self._start_counting()
        self._clock = clock
        try:
            self._driver.begin(message.text, message.images, wanted)
            self._driver.turn.steers.untaken += map(Steer, steers)
            process = self._process or self._start(message.text)
            self._flush()
            await self._watch(lambda: self._driver.ending is not None)
            ending = await self._conclude(process)
        except BaseException:
            self.kill()
            raise
        if skipped := self._driver.turn.skipped_lines:
            self._hooks.on_event(Notice(f"Skipped {plural(skipped, 'line')} of output that agentshell cannot read."))
        return ending

    async def greet(self, timeout: float, *, with_commands: bool = False) -> Greeting:
        """Shake hands and leave."""
        self._clock = AgentClock(timeout)
        try:
            process = self._start("")
            self._flush()
            await self._watch(lambda: self._driver.ready or self._driver.ending is not None)
            if self._driver.ready and not self._stopping:
                if with_commands:
                    self._driver.list_commands(lambda: None)
                    self._flush()
                    await self._wait_briefly(lambda: self._driver.greeting.commands is not None, _COMMANDS_WAIT)
                self._driver.greeting.rate_limits = list(self._driver.rate_limits.values())
                return self._driver.greeting
            if self._stopping and self._stopping.status == "timed_out":
                raise AgentShellError(f"It did not answer the handshake within {timeout:g} s.")
            raise AgentShellError((await self._conclude(process)).reason)
        finally:
            await self.close(grace=0)

    def answer(self, answer: Answered) -> None:
        self._driver.answer(answer)
        self._flush()

    async def reconsider(self) -> None:
        """Judge the calls that wait for the user again."""
        for request_id, request in list(self._driver.turn.open_requests.items()):
            if request.call:
                self._driver.settle(request_id, await self._hooks.judge(request.call))
                self._flush()

    def stop(self, ending: Ending) -> None:
        self._stopping = self._stopping or ending
        self._changed.notify()

    async def close(self, grace: float | None = None) -> None:
        try:
            if self._is_listening:
                self._driver.send_goodbye()
                self._flush()
                if grace != 0:
                    await self._wait_briefly(lambda: self._driver.state is not DriverState.SAYING_GOODBYE)
            self._is_ended = True
            if self._process:
                await self._process.close(EXIT_GRACE if grace is None else grace)
        finally:
            self.kill()

    def kill(self) -> None:
        self._is_ended = True
        if self._process:
            self._process.kill()
        for path in self.plan.litter:
            with contextlib.suppress(OSError):
                path.unlink()
        for path in self.plan.mount_points:
            with contextlib.suppress(OSError):  # It has been put to use.
                path.rmdir()
        self._trace.close()
        self._hooks.on_end()

    def _start(self, prompt: str) -> Process:
        request, via = self.plan.request, self._adapter.prompt_via
        argv = self.plan.argv + (flags({"--print": prompt}) if via == "argument" else [])
        try:
            self._trace.open(request.trace)
            write_files(self.plan)
            process = self._process = Process(self._executor.start(argv, request.cwd, request.env), self._changed)
        except (OSError, ValueError) as error:
            raise AgentShellError(f"Could not start {self.plan.agent.name}: {error}") from None
        self._group.start_soon(process.serve, self._read, self._read_stderr)
        self._driver.open()
        if via == "stdin":
            self._trace.record("sent", prompt.encode())
            process.write(prompt.encode())
        if via != "protocol":
            process.close_stdin()
        return process

    # From the process.

    async def _read_stderr(self, data: bytes) -> None:
        self._stderr.feed(data)
        self._trace.record("stderr", data)

    async def _read(self, data: bytes) -> None:
        if self._is_ended:
            return
        self._clock.heard()
        self._bytes_received += len(data)
        try:
            await self._feed(self._framer.feed(data))
            if self._bytes_received > self._limits.output_mb * 2**20:
                self._overflow(f"printed more than {self._limits.output_mb:g} MB in one turn", "output_mb")
            elif self._characters_kept > self._limits.text_mb * 2**20:
                self._overflow(f"wrote more than {self._limits.text_mb:g} MB of text in one turn", "text_mb")
        except FrameTooLong:
            self._overflow(f"printed a line longer than {self._limits.line_mb:g} MB", "line_mb")
        except Exception as error:  # In a driver or in the judge. The turn raises it, and so fails.
            _log.exception("Handling the output of %s failed", self.plan.agent.name)
            self._our_bug = error
            self.kill()
            self._changed.notify()

    def _overflow(self, what: str, setting: str) -> None:
        self.stop(Ending("failed", f"Stopped: the agent {what}. The limit is limits.{setting} in the config."))
        self.kill()

    async def _feed(self, frames: list[bytes]) -> None:
        driver = self._driver
        for frame in frames:
            self._trace.record("received", frame)
            driver.feed(frame)
            if driver.greeting.version != self._accepted_version and self._refuses_version():
                return
            while driver.calls_to_judge:
                call, then = driver.calls_to_judge.popleft()
                self._flush()
                then(await self._hooks.judge(call))
                self._clock.heard()
        self._flush()

    def _refuses_version(self) -> bool:
        """Most CLIs give it in the handshake, so that one which is too old never gets the prompt."""
        if refusal := too_old(self.plan.agent, self.version):
            self.stop(Ending("failed", f"{refusal} Update it: {self._adapter.install}"))
            self.kill()
        else:
            self._accepted_version = self.version
        return refusal is not None

    def _flush(self) -> None:
        """Pass on what the driver has made: its events, then its lines unless those are held back."""
        driver = self._driver
        for news in driver.call_news:
            self._hooks.on_call(news)
        driver.call_news.clear()
        events, driver.events = driver.events, []
        for event in _joined(events) if len(events) > _BURST else events:
            if type(event) is Text or type(event) is Thinking:
                self._characters_kept += len(event.text)
            elif type(event) is Tool:
                self._note_tool(event)
            self._hooks.on_event(event)
        if driver.outbox and self._process and (driver.state is not DriverState.RUNNING or self._hooks.may_proceed()):
            lines, driver.outbox = driver.outbox, []
            for line in lines:
                self._trace.record("sent", line.encode())
                self._process.write(self._framer.wrap(line.encode()))
        is_waiting = driver.waiting or bool(driver.outbox)
        if self._clock.set_paused(is_waiting) or driver.outbox or not driver.active:
            self._changed.notify()

    def _note_tool(self, tool: Tool) -> None:
        running = tool.status == "running"  # Its output so far will be replaced, not added to.
        final_output = 0 if running else len(tool.output or "")
        self._characters_kept += len(tool.more_output or "") + len(tool.diff or "") + final_output
        self._characters_kept += 0 if tool.input is None else _CALL_SIZE
        if running and tool.kind != "agent":  # A subagent shows its own signs of life.
            self._running_tools.add(tool.id)
        else:
            self._running_tools.discard(tool.id)
        if self._clock.a_tool_runs != bool(self._running_tools):
            self._clock.a_tool_runs = bool(self._running_tools)
            self._changed.notify()
        if tool.kind == "bash" and (running or self._stopping):
            self._commands.setdefault(tool.id, time.time())
        else:
            self._commands.pop(tool.id, None)

    # Waiting, and the verdict.

    async def _watch(self, is_done: Callable[[], bool]) -> None:
        """Return when done, stopped or exited."""
        while self._is_alive and not (self._our_bug or self._stopping or is_done()):
            if reason := self._clock.overdue():
                self._stopping = Ending("timed_out", reason)
                break
            await self._changed.wait(_HOLD_POLL if self._driver.outbox else self._clock.seconds_left())
            if self._driver.outbox and not self._stopping:
                self._flush()
        if self._our_bug:
            raise self._our_bug

    async def _wait_briefly(self, is_done: Callable[[], bool], seconds: float | None = None) -> None:
        deadline = time.monotonic() + (seconds or INTERRUPT_GRACE)
        while self._is_alive and not is_done() and (left := deadline - time.monotonic()) > 0:
            await self._changed.wait(left)

    async def _conclude(self, process: Process) -> Ending:
        """The one verdict: our own stop, else the last terminal marker, else what the exit shows."""
        driver = self._driver
        if stopped := self._stopping:
            await self._interrupt(process)
            return stopped
        if self._adapter.prompt_via != "protocol" or not self._is_alive:
            await process.wait(0 if driver.ending and driver.ending.session_lost else EXIT_GRACE)
            await self._feed(self._framer.leftover())
            if self._our_bug:
                raise self._our_bug
        ending = driver.ending or self._judge_exit(process.exit_code or 0)
        if not self.usable or ending.runaway:
            await self.close(grace=0)
        return ending

    async def _interrupt(self, process: Process) -> None:
        held_back, self._driver.outbox = self._driver.outbox, []  # A call that was held back must not run after all.
        was_asked = self._is_listening and not held_back and self._driver.interrupt()
        self._flush()
        if was_asked:
            await self._wait_briefly(lambda: self._driver.ending is not None)
        if not (was_asked and self.usable):
            await self.close(grace=0)
        elif self._commands:
            process.kill_born_after(min(self._commands.values()) - 0.1)

    def _judge_exit(self, code: int) -> Ending:
        said = uncoloured(str(self._stderr)).strip()
        if code < 0:
            how = f"was killed ({signal.strsignal(-code)})"
        else:
            how = f"exited with code {code}" if code else "exited without a result that agentshell can read"
        reason = f"{self.plan.agent.name} {how}" + (f": {said}" if said else ".")
        lost = bool(self.plan.request.resume) and says_lost(said)
        return Ending("failed" if code or lost else "unparsed", reason, session_lost=lost)


def _joined(events: list[Event]) -> Iterator[Event]:
    for kind, run in groupby(events, type):
        if kind is Text:
            yield Text("".join(event.text for event in run if isinstance(event, Text)))
        else:
            yield from run
