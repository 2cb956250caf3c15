"""The engine: it owns the tasks, takes commands and publishes numbered updates."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from ..execution.executor import Executor
from ..model.config import Config
from ..model.errors import UsageError
from ..system.logs import start_logging
from ..system.threads import task_group
from .services import Services

if TYPE_CHECKING:  # Commands that open no task need not load what runs agents.
    from .session import Session
    from .task import Task


class Engine:
    def __init__(self, services: Services, group: TaskGroup) -> None:
        self.services = services
        self.tasks: dict[str, Task] = {}
        self._group = group

    async def add(self, task: "Task") -> None:
        self.tasks[task.id] = task
        await self._group.start(task.run)

    async def close_task(self, task_id: str) -> None:
        if task := self.tasks.get(task_id):
            await task.close()
            self.tasks.pop(task_id, None)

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
