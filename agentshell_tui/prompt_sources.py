"""What the prompt asks of the task that is on screen."""

import asyncio
import os
from collections.abc import Callable

from agentshell_core.model.commands.agents import ListCommands
from agentshell_core.model.commands.live import Withdraw
from agentshell_core.model.commands.work import ListProjectFiles
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.message import AgentCommand
from agentshell_core.model.views import SessionView

from . import completion
from .workbench import Workbench


class TaskSources:
    def __init__(self, current: Callable[[], Workbench]) -> None:
        self._current = current
        self._listings: dict[object, asyncio.Task[list[AgentCommand] | None]] = {}

    @property
    def folder(self) -> str:
        bench = self._current()
        return os.getcwd() if bench.client.host else bench.cwd

    async def withdraw(self) -> str | None:
        bench = self._current()
        try:
            return await bench.client.call(Withdraw([session.id for session in bench.targets]))
        except AgentShellError:
            return None

    async def project_paths(self) -> list[str]:
        bench = self._current()
        try:
            paths = await bench.client.call(ListProjectFiles(bench.cwd, completion.MAX_PATHS))
        except AgentShellError:
            paths = None
        if paths is None and bench.client.host is None:
            paths = await asyncio.to_thread(completion.paths_outside_git, bench.cwd)
        return await asyncio.to_thread(completion.with_folders, paths or [])

    def _listing(self, session: SessionView) -> asyncio.Task[list[AgentCommand] | None]:
        """A CLI is started for this once in each task. None if it gives no list."""
        bench = self._current()

        request = session.request
        command = ListCommands(session.agent.name, bench.cwd, request.trust_workspace, request.policy.sandbox)

        async def ask() -> list[AgentCommand] | None:
            try:
                return await bench.client.call(command)
            except AgentShellError:
                return None

        if (key := (bench.key, session.agent.name)) not in self._listings:
            self._listings[key] = asyncio.create_task(ask())
        return self._listings[key]

    async def commands_of(self, session: SessionView) -> list[AgentCommand] | None:
        return await asyncio.shield(self._listing(session))

    async def load_commands(self) -> None:
        await asyncio.gather(*map(self.commands_of, self._current().targets))

    @property
    def known_commands(self) -> dict[str, list[AgentCommand]]:
        """Of the targeted panes, by their names."""
        bench = self._current()
        listings = {bench.name_of(each): self._listings.get((bench.key, each.agent.name)) for each in bench.targets}
        return {name: task.result() or [] for name, task in listings.items() if task and task.done()}
