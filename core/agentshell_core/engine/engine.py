"""The engine: it owns the tasks, takes commands and publishes numbered updates."""

import copy
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup, TaskStatus

from ..execution.executor import Executor
from ..model.commands import Command
from ..model.config import Config
from ..model.errors import UsageError
from ..system.logs import start_logging
from ..system.threads import in_thread, task_group
from . import upkeep
from .services import Services

if TYPE_CHECKING:  # Commands that open no task need not load what runs agents.
    from .session.session import Session
    from .task import Task

_log = logging.getLogger(__name__)


class Engine:
    """A host makes one for each caller, with `with_services`. They all share the tasks."""

    def __init__(self, services: Services, group: TaskGroup) -> None:
        self.services = services
        self.tasks: dict[str, Task] = {}
        self.survives_bugs = False  # In a host, where a bug in one task must not end the others.
        self._group = group
        self._upgrading = anyio.Lock()
        self._is_upgraded = anyio.Event()
        if not upkeep.may_need_upgrade(services.store):
            self._is_upgraded.set()

    def with_services(self, services: Services) -> "Engine":
        engine = copy.copy(self)
        engine.services = services
        return engine

    def for_command(self, command: Command[Any]) -> "Engine":
        """A command to an open task is carried out as the caller that started the task, whoever has sent it."""
        session_id = getattr(command, "session", None) or next(iter(getattr(command, "sessions", ())), None)
        for task in self.tasks.values():
            if task.id == getattr(command, "task", None) or session_id in task.sessions:
                return self.with_services(task.services)
        return self

    async def add(self, task: "Task") -> None:
        self.services.agent_slots.total_tokens = task.services.config.limits.agents  # The newest config counts.
        self.tasks[task.id] = task
        with anyio.CancelScope(shield=True):
            await self._group.start(self._run, task)

    async def _run(self, task: "Task", *, task_status: TaskStatus[None]) -> None:
        try:
            await task.run(task_status=task_status)
        except Exception:
            if not self.survives_bugs:
                raise
            _log.exception("Task %s failed in agentshell itself", task.id)
        finally:
            del self.tasks[task.id]
        await in_thread(upkeep.tidy_if_due, task.services.store)

    async def upgrade_data_folder(self) -> None:
        """Bring what an earlier release has stored up to date. Every command waits for that."""
        if self._is_upgraded.is_set():
            return
        async with self._upgrading:
            if not self._is_upgraded.is_set():
                await in_thread(upkeep.upgrade, self.services.store)
                self._is_upgraded.set()

    async def close_task(self, task_id: str) -> None:
        if task := self.tasks.get(task_id):
            await task.close()

    def task(self, task_id: str) -> "Task":
        if task_id not in self.tasks:
            raise UsageError(f"The task {task_id} is not open.")
        return self.tasks[task_id]

    def task_with(self, session_id: str) -> "Task":
        for task in self.tasks.values():
            if session_id in task.sessions:
                return task
        raise UsageError(f"The session {session_id} is not open.")

    def session(self, session_id: str) -> "Session":
        return self.task_with(session_id).sessions[session_id]


@asynccontextmanager
async def running_engine(config: Config, data: Path, executor: Executor) -> AsyncIterator[Engine]:
    """Leaving it ends every agent and stores every session."""
    start_logging(data)
    async with task_group() as group:
        engine = Engine(Services(config, data, executor), group)
        try:
            yield engine
        finally:
            with anyio.CancelScope(shield=True):
                async with task_group() as closing:
                    for task_id in list(engine.tasks):
                        closing.start_soon(engine.close_task, task_id)
