"""Owns one agent process: feeds its driver, watches the clock, gives the verdict and cleans up."""

import asyncio
import contextlib
import json
import os
import signal
import time
from collections.abc import Callable
from typing import TextIO

from ..agents.adapter import Plan, flags
from ..agents.driver import Ending, Greeting, says_lost
from ..errors import AgentShellError
from ..events import Answered, Event, Notice, Text, Thinking, Tool
from ..policy.calls import Judge
from ..request import Limits
from ..text import plural, uncoloured
from .child import Child, Ends
from .framing import FrameTooLong, Lengths, Lines

INTERRUPT_GRACE = 2.0
EXIT_GRACE = 1.0
_HOLD_POLL = 0.02
_STDERR_KEPT = 1000
_CALL_SIZE = 500  # About what a call takes in memory before it has any output.


class Supervisor:
    def __init__(
        self,
        plan: Plan,
        judge: Judge,
        limits: Limits,
        on_event: Callable[[Event], None],
        *,
        may_proceed: Callable[[], bool] = lambda: True,
        probing: bool = False,
    ) -> None:
        """While `may_proceed` says no, our replies are held back, and so are the calls that wait for them."""
        self.plan = plan
        self._may_proceed = may_proceed
        self._adapter, self._limits, self._on_event = plan.agent.adapter, limits, on_event
        self._driver = self._adapter.driver(plan.request, judge, probing=probing)
        self._framer = (Lengths if self._adapter.framing == "length" else Lines)(int(limits.line_mb * 2**20))
        self._stderr = Ends(_STDERR_KEPT)
        self._child = Child(self._read, self._read_stderr)
        self._wake = asyncio.Event()
        self._child.on_exit = self._wake.set
        self._trace: TextIO | None = None
        self._started = self._broken = False
        self._stopping: Ending | None = None
        self._crash: BaseException | None = None
        self._received = self._kept = 0
        self._commands: dict[str, float] = {}  # When each unfinished shell command was let through.
        self._heard = self._asked_at = time.monotonic()
        self._waited = 0.0
        self._waiting = False

    @property
    def usable(self) -> bool:
        """The process can take another turn."""
        alive = self._child.exit_code is None and not self._broken
        return alive and self._driver.ready and self._adapter.prompt_via == "protocol"

    @property
    def silence(self) -> float:
        return 0.0 if self._waiting else time.monotonic() - self._heard

    @property
    def waited(self) -> float:
        """Seconds of this turn in which the agent waited for the user, or for us."""
        return self._waited + (time.monotonic() - self._asked_at if self._waiting else 0)

    @property
    def version(self) -> str:
        return self._driver.greeting.version

    @property
    def unread(self) -> list[str]:
        return list(self._driver.unread)

    async def turn(self, prompt: str, timeout: float | None, idle_timeout: float | None) -> Ending:
        self._stopping, self._received, self._waited, self._commands = None, 0, 0.0, {}
        self._heard, self._kept = time.monotonic(), 0
        if self._started:
            self._stderr = Ends(_STDERR_KEPT)
        self._driver.begin(prompt)
        try:
            if not self._started:
                await self._start(prompt)
            self._flush()
            await self._watch(lambda: self._driver.ending is not None, timeout, idle_timeout)
            ending = await self._conclude()
        except BaseException:
            self.kill()
            raise
        if skipped := self._driver.skipped:
            self._on_event(Notice(f"Skipped {plural(skipped, 'line')} of output that agentshell cannot read."))
        return ending

    async def greet(self, timeout: float) -> Greeting:
        """Shake hands and leave."""
        try:
            await self._start("")
            self._flush()
            await self._watch(lambda: self._driver.ready or self._driver.ending is not None, timeout, None)
            if self._driver.ready:
                return self._driver.greeting
            if self._stopping and self._stopping.status == "timed_out":
                raise AgentShellError(f"It did not answer the handshake within {timeout:g} s.")
            raise AgentShellError((await self._conclude()).reason)
        finally:
            await self.close(grace=0)

    def answer(self, answer: Answered) -> None:
        self._driver.answer(answer)
        self._flush()

    def stop(self, ending: Ending) -> None:
        self._stopping = self._stopping or ending
        self._wake.set()

    async def close(self, grace: float = EXIT_GRACE) -> None:
        try:
            if self.usable:
                self._driver.send_goodbye()
                self._flush()
                self._stopping = self._crash = None
                if grace:
                    await self._watch(lambda: not self._driver.parting, INTERRUPT_GRACE, None)
            self._broken = True
            await self._child.close(grace)
        finally:
            self.kill()

    def kill(self) -> None:
        self._broken = True
        self._child.kill()
        for path in self.plan.litter:
            with contextlib.suppress(OSError):
                path.unlink()
        trace, self._trace = self._trace, None
        if trace:
            with contextlib.suppress(OSError):
                trace.close()

    async def _start(self, prompt: str) -> None:
        request, via, self._started = self.plan.request, self._adapter.prompt_via, True
        argv = self.plan.argv + (flags({"--print": prompt}) if via == "argument" else [])
        try:
            if request.trace:
                self._trace = open(os.open(request.trace, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "a", 1)  # noqa: SIM115
            await self._child.start(argv, request.cwd, request.env)
        except (OSError, ValueError) as error:
            raise AgentShellError(f"Could not start {self.plan.agent.name}: {error}") from None
        self._driver.open()
        if via == "stdin":
            self._record("sent", prompt.encode())
            self._child.write(prompt.encode())
        if via != "protocol":
            self._child.close_stdin()

    def _record(self, direction: str, line: bytes) -> None:
        if self._trace:
            entry = {"at": time.time(), "agent": self.plan.agent.name, direction: line.decode(errors="replace")}
            try:
                self._trace.write(json.dumps(entry) + "\n")
            except OSError as error:
                self._trace = None
                self._on_event(Notice(f"The trace stops here: {error.strerror}."))

    def _read_stderr(self, data: bytes) -> None:
        self._stderr.feed(data)
        self._record("stderr", data)

    def _read(self, data: bytes) -> None:
        if self._broken:
            return
        self._heard = time.monotonic()
        self._received += len(data)
        try:
            self._feed(self._framer.feed(data))
            if self._received > self._limits.output_mb * 2**20:
                self._overflow(f"printed more than {self._limits.output_mb:g} MB in one turn", "output_mb")
            elif self._kept > self._limits.text_mb * 2**20:
                self._overflow(f"wrote more than {self._limits.text_mb:g} MB of text in one turn", "text_mb")
        except FrameTooLong:
            self._overflow(f"printed a line longer than {self._limits.line_mb:g} MB", "line_mb")
        except Exception as error:  # Raised by whoever listens. asyncio would only log it, so the turn re-raises it.
            self._crash = error
            self._wake.set()

    def _overflow(self, what: str, setting: str) -> None:
        self.stop(Ending("failed", f"Stopped: the agent {what}. The limit is limits.{setting} in the config."))
        self.kill()

    def _feed(self, frames: list[bytes]) -> None:
        for frame in frames:
            if self._trace:
                self._record("received", frame)
            self._driver.feed(frame)
        self._flush()

    def _flush(self) -> None:
        driver = self._driver
        events, driver.events = driver.events, []
        for event in events:
            if type(event) is Text or type(event) is Thinking:
                self._kept += len(event.text)
            elif type(event) is Tool:
                self._note_tool(event)
            self._on_event(event)
        if driver.outbox and (driver.interrupted or not driver.active or self._may_proceed()):
            lines, driver.outbox = driver.outbox, []
            for line in lines:
                self._record("sent", line.encode())
                self._child.write(self._framer.wrap(line.encode()))
        if driver.outbox:
            self._wake.set()
        if (waiting := driver.waiting or bool(driver.outbox)) != self._waiting:
            now, self._waiting = time.monotonic(), waiting
            self._waited += 0 if self._waiting else now - self._asked_at
            self._heard = self._asked_at = now
            self._wake.set()
        if driver.ending or driver.probing or not driver.active:
            self._wake.set()

    def _note_tool(self, tool: Tool) -> None:
        running = tool.status == "running"  # Its output so far will be replaced, not added to.
        self._kept += len(tool.more_output or "") + len(tool.diff or "") + (0 if running else len(tool.output or ""))
        self._kept += 0 if tool.input is None else _CALL_SIZE
        if tool.kind == "bash" and (running or self._driver.interrupted):
            self._commands.setdefault(tool.id, time.time())
        else:
            self._commands.pop(tool.id, None)

    async def _watch(self, done: Callable[[], bool], timeout: float | None, idle_timeout: float | None) -> None:
        """Return when done, stopped or exited. Neither clock runs while the agent waits for the user."""
        began = time.monotonic()
        while not (self._crash or done() or self._stopping or self._child.exit_code is not None):
            left = {}
            if timeout and not self._waiting:
                left[f"Timed out after {timeout:g} s."] = began + self._waited + timeout - time.monotonic()
            if idle_timeout and not self._waiting:
                left[f"The agent was silent for {idle_timeout:g} s."] = idle_timeout - self.silence
            if overdue := [reason for reason, seconds in left.items() if seconds <= 0]:
                self._stopping = Ending("timed_out", overdue[0])
                break
            self._wake.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HOLD_POLL if self._driver.outbox else min(left.values(), default=None)):
                    await self._wake.wait()
            if self._driver.outbox and not self._stopping:
                self._flush()
        if self._crash:
            raise self._crash

    async def _conclude(self) -> Ending:
        """The one verdict: our own stop, else the last terminal marker, else what the exit shows."""
        driver = self._driver
        if stopped := self._stopping:
            await self._interrupt()
            return stopped
        if self._adapter.prompt_via != "protocol" or self._child.exit_code is not None:
            await self._child.wait(0 if driver.ending and driver.ending.session_lost else EXIT_GRACE)
            self._feed(self._framer.rest())
        ending = driver.ending or self._judge_exit()
        if not self.usable or ending.runaway:
            await self.close(grace=0)
        return ending

    async def _interrupt(self) -> None:
        held, self._driver.outbox = self._driver.outbox, []  # A call that was held back must not run after all.
        asked = self.usable and not held and self._driver.interrupt()
        self._flush()
        if asked:
            self._stopping = None
            await self._watch(lambda: self._driver.ending is not None, INTERRUPT_GRACE, None)
        if not asked or self._driver.ending is None or not self.usable:
            await self.close(grace=0)
        elif self._commands:
            self._child.kill_born_after(min(self._commands.values()) - 0.1)

    def _judge_exit(self) -> Ending:
        code, said = self._child.exit_code or 0, uncoloured(str(self._stderr)).strip()
        if code < 0:
            how = f"was killed ({signal.strsignal(-code)})"
        else:
            how = f"exited with code {code}" if code else "exited without a result that agentshell can read"
        reason = f"{self.plan.agent.name} {how}" + (f": {said}" if said else ".")
        lost = bool(self.plan.request.resume) and says_lost(said)
        return Ending("failed" if code or lost else "unparsed", reason, session_lost=lost)
