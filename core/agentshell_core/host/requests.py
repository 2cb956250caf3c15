"""Carrying out one client's commands: those in `model/commands/host.py` here, and all others in the engine."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from ..config import load_config
from ..engine.engine import Engine
from ..engine.handlers import handle
from ..engine.task import Task
from ..model.caller import Caller, acting_for
from ..model.commands import Command
from ..model.commands.host import (
    AnswerOldest,
    FindTask,
    FollowUp,
    ListTasks,
    ReadOutcome,
    Release,
    StopHost,
    StopTask,
    Watch,
)
from ..model.commands.live import Configure, OpenTask, Send, Stop
from ..model.config import Config
from ..model.errors import UsageError
from ..model.events import Answered
from ..model.message import Message
from ..model.naming import option
from ..model.tasks import SessionSummary, TaskOrSession, TaskOutcome, TaskSummary
from .outcomes import read_outcome
from .registry import TaskRegistry
from .subscription import Subscription


class Requests:
    """A `config` of None is read from the caller's file when it is first needed."""

    def __init__(
        self,
        shared: Engine,
        board: TaskRegistry,
        subscription: Subscription,
        stop_host: Callable[[], Awaitable[list[TaskSummary]]],
        caller: Caller | None,
        config: Config | None,
    ) -> None:
        self._shared, self._board, self._subscription, self._stop_host = shared, board, subscription, stop_host
        self._caller, self._config = caller, config

    @cached_property
    def _engine(self) -> Engine:
        """Not before it is needed, so that a mistake in the config does not stand in the way of `ps` or `stop`."""
        services = self._shared.services.for_caller(self._caller, self._config or load_config())
        return self._shared.with_services(services)

    async def carry_out(self, command: Command[Any]) -> object:
        with acting_for(self._caller):
            match command:
                case OpenTask():
                    return await self._open_task(command)
                case ListTasks():
                    await self._board.save()
                    await self._board.reload()
                    return self._board.listed()
                case FindTask():
                    return self._find(command.reference)
                case Watch():
                    await self.watch(command.task)
                    return self._board.take_unsent(command.task)
                case Release():
                    await self._release(command)
                case FollowUp():
                    return await self._follow_up(command)
                case StopTask():
                    return await self._stop_task(command)
                case AnswerOldest():
                    return await self._answer_oldest(command)
                case ReadOutcome():
                    return await self._read_outcome(command)
                case StopHost():
                    return await self._stop_host()
                case Send():
                    await self._send(command)
                case _:
                    return await handle(self._engine, command)
        return None

    def _find(self, reference: str) -> TaskOrSession:
        self._board.refresh()
        return self._board.find(reference)

    async def _open_task(self, command: OpenTask) -> str:
        task = Task(self._engine.services, command)
        self._board.hold(task.id, self)  # Or it would be put away at once, having nothing to do.
        try:
            await self._engine.add(task)
            self._subscription.add(task.id)
        finally:
            self._board.release(task.id, self)
        return task.id

    async def watch(self, task_id: str) -> None:
        with acting_for(self._caller):
            async with self._board.opened(task_id, self._engine):
                self._subscription.add(task_id)

    async def _release(self, command: Release) -> None:
        if command.unlist:
            self._board.unlist(command.task)
        self._subscription.remove(command.task)
        await self._board.settled(command.task)

    async def _send(self, command: Send) -> None:
        """The reply waits for the record, so that a task whose id has been printed survives any kill."""
        await handle(self._engine, command)
        await self._board.save()

    async def _follow_up(self, command: FollowUp) -> list[str]:
        target = self._find(command.reference)
        async with self._board.opened(target.task, self._engine):
            sessions = self._shared.task(target.task).view.sessions
            ids = (
                [target.session] if target.session else [each.id for each in sessions if each.state.role != "reviewer"]
            )
            if not ids:
                raise UsageError(f"The task {target.task} has no session to send to.")
            if command.model and len({each.agent.name for each in sessions if each.id in ids}) > 1:
                raise UsageError(f"These agents differ, so {option('model')} needs the id of one session.")
            for each in ids if (command.model, command.effort, command.plan) != (None, None, None) else ():
                await handle(self._engine, Configure(each, command.model, command.effort, plan=command.plan))
            message = Message(command.prompt, command.images, command.files)
            await self._send(Send.of(ids, message, all_or_none=True, steer=command.steer))
        return ids

    async def _stop_task(self, command: StopTask) -> list[str]:
        target = self._find(command.reference)
        if not self._board.records[target.task].summary.is_at_work:
            return []
        async with self._board.opened(target.task, self._shared):
            task = self._shared.task(target.task)
            view, updates = task.view, self._shared.services.updates
            sessions = [each for each in view.sessions if target.session in (None, each.id)]
            unsent = await handle(self._shared, Stop([each.id for each in sessions]))
            await updates.until(lambda: not any(each.is_busy and each.id in task.sessions for each in sessions))
            if target.session is None:
                task.stop_checking()
            await updates.until(lambda: target.session or not view.state.is_checking)
        await self._board.settled(target.task)
        return [message.text for message in unsent]

    async def _answer_oldest(self, command: AnswerOldest) -> SessionSummary:
        target = self._find(command.reference)
        summary = self._board.records[target.task].summary
        own = next((each for each in summary.sessions if each.id == target.session), None)
        asker = own or summary.oldest_asker
        if asker is None or asker.asked is None:
            raise UsageError(f"No request of {target.session or target.task} is waiting.")
        session = self._shared.session(asker.id)
        async with session.answering:
            asked = session.waiting_request(asker.asked.id)
            if asked is None:
                raise UsageError("Somebody else has just answered that request.")
            if asked.kind == "question" and command.allowed and not command.text:
                choices = f" It offers: {', '.join(asked.options)}." if asked.options else ""
                raise UsageError(f"This is a question: {asked.title}{choices} Answer it with {option('text')}.")
            session.answer(Answered(asked.id, command.allowed, command.text))
        return asker

    async def _read_outcome(self, command: ReadOutcome) -> TaskOutcome:
        await self._board.settled(self._find(command.reference).task)
        target = self._find(command.reference)
        return await read_outcome(self._shared.services, self._board.records[target.task], target)
