"""This module talks with one agent over one or many turns, for `run`, `review` and the library."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from ..model.commands.live import AddSession, CloseTask, Configure, OpenTask, Send, Stop, Undo
from ..model.commands.task_rules import Answer
from ..model.errors import AgentExecutionError, UsageError
from ..model.events import Answered, Asked, Event, Finished
from ..model.message import COMPACT, Message, order_to_carry_out
from ..model.naming import option
from ..model.options import Options
from ..model.result import Result, Workspace
from ..model.rules import Access
from ..model.state import Isolation, Role
from ..model.undoing import Undoing
from ..model.updates import SessionEvent, Update
from ..model.views import SessionView
from . import local
from .client import Client, task_group
from .local import Images

OnRequest = Callable[[Asked], Awaitable[bool | str]]
"""Answers the agent. A string answers a question, or refuses a request and says what to do instead."""


class Conversation:
    """Sends prompts to one open session, and hands its requests to `on_request`."""

    def __init__(self, client: Client, view: SessionView, group: TaskGroup, on_request: OnRequest | None) -> None:
        self.view = view
        self._client = client
        self._group = group
        self._on_request = on_request
        self._unread: deque[Event] | None = None  # These are the events of the turn that somebody is reading.
        self._is_sending = False
        self._deciding: dict[str, anyio.CancelScope] = {}  # This has each request that `on_request` is busy with.
        self._callback_error: Exception | None = None

    @property
    def id(self) -> str:
        return self.view.id

    async def send(self, prompt: str, *, images: Images = ()) -> Result:
        """Run one turn. Unless it succeeds, raise `AgentExecutionError` with what had arrived."""
        result = await self.turn(local.read_message(prompt, images))
        if result.status != "succeeded":
            raise AgentExecutionError(result)
        return result

    async def turn(self, prompt: str | Message) -> Result:
        """Run one turn, and return its result whatever the status."""
        async with aclosing(self.stream(prompt)) as events:
            results = [event.result async for event in events if isinstance(event, Finished)]
        return results[0]

    async def stream(self, prompt: str | Message, *, images: Images = ()) -> AsyncGenerator[Event, None]:
        """Yield a turn's events, ending with one `Finished`, also on failure. Leaving early interrupts the turn."""
        message = prompt if isinstance(prompt, Message) else local.read_message(prompt, images)
        await self._wait_for_earlier_turns()
        unread = deque[Event]()
        self._unread = unread
        is_finished = False
        try:
            await self._send(message)
            while not is_finished:
                event = await self._next_event(unread)
                is_finished = isinstance(event, Finished)
                if is_finished:
                    await self._client.until(lambda: not self.view.is_busy or self._unread is not unread)
                    self._raise_callback_error()
                yield event
        finally:
            if self._unread is unread:
                self._unread = None
                if not is_finished:
                    self.interrupt_soon()

    async def _wait_for_earlier_turns(self) -> None:
        while self.view.is_busy or self._is_sending:
            await self._client.until(lambda: not self.view.is_busy)
            await anyio.lowlevel.checkpoint()

    async def _send(self, message: Message) -> None:
        """Send a prompt. Other turns wait meanwhile, although the view does not show the session as busy yet."""
        self._is_sending = True
        try:
            await self._client.call(Send([self.id], message))
        finally:
            self._is_sending = False

    async def _next_event(self, unread: deque[Event]) -> Event:
        """Wait for the turn's next event. A turn that was stopped before it began has none, and gets a `Finished`."""
        await self._client.until(lambda: unread or not self.view.is_busy)
        if unread:
            return unread.popleft()
        return Finished(self._never_began())

    def _never_began(self) -> Result:
        workspace = Workspace(self.view.request.cwd, self.view.record.worktree)
        reason = "Stopped before it began."
        return Result(id=self.id, agent=self.view.agent.name, status="cancelled", reason=reason, workspace=workspace)

    async def steer(self, prompt: str, *, images: Images = ()) -> None:
        """Put a prompt into the running turn, whose events then show `Steered`. If none runs, it starts one."""
        await self._client.call(Send([self.id], local.read_message(prompt, images), steer=True))

    async def configure(
        self,
        *,
        model: str | None = None,
        effort: str | None = None,
        plan: bool | None = None,
        instructions: str | None = None,
    ) -> None:
        """Change these settings from the next turn on. An empty string means the CLI's default."""
        await self._client.call(Configure(self.id, model, effort, plan=plan, instructions=instructions))

    async def carry_out(self, plan: str | None = None) -> Result:
        """Approve the agent's last plan, or this one in its place, and let the agent make its changes."""
        plan = plan or self.view.transcript.plan()
        if not plan:
            raise UsageError("There is no plan to carry out. Ask for one with plan=True.")
        await self.configure(plan=False)
        return await self.send(order_to_carry_out(plan))

    async def compact(self, focus: str = "") -> Result:
        """Have the agent summarise the conversation, to make room in its context."""
        return await self.send(f"{COMPACT} {focus}".strip())

    async def undo(
        self, turn: int | None = None, *, dry_run: bool = False, include: Sequence[str] = (), keep_files: bool = False
    ) -> Undoing:
        """Take the last turn back, or all from `turn` on: the agent's changes to files, and the conversation.

        A file in the result's `doubtful` stays, unless `include` names it or a folder above it. A turn whose files were
        not recorded raises `UsageError`, unless `keep_files` asks to take back only the conversation.
        """
        paths = (include,) if isinstance(include, str) else tuple(include)
        return await self._client.call(Undo(self.id, turn, dry_run=dry_run, include=paths, keep_files=keep_files))

    async def redo(self) -> Undoing:
        """Take the last undo back."""
        return await self._client.call(Undo(self.id, redo=True))

    async def interrupt(self) -> None:
        """Stop the running turn, if there is one. The conversation can go on."""
        await self._client.call(Stop([self.id]))

    def interrupt_soon(self) -> None:
        """Have the running turn stopped in the background, for a caller that cannot wait."""
        if self.view.is_busy and not self._group.cancel_scope.cancel_called:
            self._group.start_soon(self.interrupt)

    def _raise_callback_error(self) -> None:
        error = self._callback_error
        self._callback_error = None
        if error:
            raise error

    def take(self, event: Event) -> None:
        """Act on one of the session's events, and keep it for whoever reads the turn."""
        if self._unread is not None:
            self._unread.append(event)
        if isinstance(event, Asked) and self._on_request:
            self._deciding[event.id] = anyio.CancelScope()
            self._group.start_soon(self._decide, self._on_request, event, self._deciding[event.id])
        elif isinstance(event, Answered):
            self._stop_deciding(event.id)
        elif isinstance(event, Finished):
            for request_id in list(self._deciding):
                self._stop_deciding(request_id)

    def _stop_deciding(self, request_id: str) -> None:
        scope = self._deciding.pop(request_id, None)
        if scope:
            scope.cancel()

    async def _decide(self, on_request: OnRequest, asked: Asked, scope: anyio.CancelScope) -> None:
        """Have the callback answer a request.

        One that raises allows nothing: the turn is stopped, and its error reaches whoever sent the prompt.
        """
        with scope:
            try:
                decision = await on_request(asked)
            except Exception as error:
                self._callback_error = error
                await self.interrupt()
                return
            if isinstance(decision, str):
                await self._client.call(Answer(self.id, asked.id, asked.kind == "question", decision))
            else:
                await self._client.call(Answer(self.id, asked.id, bool(decision)))


def solo_task(cwd: str | None, options: Options, *, attended: bool = False, keeps_processes: bool = False) -> OpenTask:
    """Return the command that opens a task for one agent.

    That may only read, unless the options give it more or somebody is there to ask.
    """
    if options.worktree and options.shared:
        raise UsageError(f"Give {option('worktree')} or {option('shared')}, not both.")
    isolation: Isolation = "auto"
    if options.worktree:
        isolation = "always"
    elif options.shared:
        isolation = "off"
    access: Access = "ask" if attended else "inspect"
    return OpenTask(cwd, options, access, isolation, attended=attended, keeps_processes=keeps_processes, check="")


@asynccontextmanager
async def open_task(client: Client, command: OpenTask) -> AsyncIterator[str]:
    """Open a task and give its id. After the block its agents have ended, and their last events have arrived."""
    task = await client.call(command)
    try:
        yield task
    finally:
        with anyio.CancelScope(shield=True):
            await client.call(CloseTask(task))


@asynccontextmanager
async def converse(
    client: Client,
    command: OpenTask,
    agent: str | None,
    *,
    role: Role = "solo",
    title: str = "",
    on_request: OnRequest | None = None,
    on_event: Callable[[Conversation, Event], None] = lambda *_: None,
) -> AsyncIterator[Conversation]:
    """Open a task with one agent, and give a conversation with that.

    `on_event` gets every event, also the `Finished` of a turn that is cut short by leaving the block.
    """
    conversation: Conversation | None = None

    def observe(update: Update) -> None:
        if conversation and type(update) is SessionEvent and update.session == conversation.id:
            conversation.take(update.event)
            on_event(conversation, update.event)

    async with task_group() as group:
        try:
            with client.observing(observe):
                async with open_task(client, command) as task:
                    session = await client.call(AddSession(task, agent, role, title=title))
                    conversation = Conversation(client, client.view.sessions[session], group, on_request)
                    yield conversation
        finally:
            group.cancel_scope.cancel()
