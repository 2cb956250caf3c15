"""What the prompt box needs from the task on screen: its files, its agents' commands, and its queued prompts."""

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
from .image_marks import as_typed
from .workbench import Workbench


class TaskSources:
    """Answers the prompt box's questions about whichever workbench `current` returns."""

    def __init__(self, current: Callable[[], Workbench]) -> None:
        self._current = current
        # Listing an agent's commands starts its CLI, so it is done once for each task and agent.
        self._listings: dict[object, asyncio.Task[list[AgentCommand] | None]] = {}

    @property
    def folder(self) -> str:
        """The folder on this machine from which a relative path in a paste is read."""
        bench = self._current()
        if bench.client.host:
            return os.getcwd()
        return bench.cwd

    async def withdraw(self) -> str | None:
        """Take the last queued prompt back from the targeted panes, if there is one."""
        bench = self._current()
        try:
            message = await bench.client.call(Withdraw([session.id for session in bench.targets]))
        except AgentShellError:
            return None
        return as_typed(message) if message else None

    async def project_paths(self) -> list[str]:
        """Return the folders and files that `@` can complete to."""
        bench = self._current()
        try:
            paths = await bench.client.call(ListProjectFiles(bench.cwd, completion.MAX_PATHS))
        except AgentShellError:
            paths = None
        if paths is None and bench.client.host is None:
            paths = await asyncio.to_thread(completion.paths_outside_git, bench.cwd)
        return await asyncio.to_thread(completion.with_folders, paths or [])

    async def commands_of(self, session: SessionView) -> list[AgentCommand] | None:
        """Return the slash commands of a session's agent, or None if it gives no list."""
        bench = self._current()
        key = (bench.key, session.agent.name)
        if key not in self._listings:
            self._listings[key] = asyncio.create_task(_list_commands(bench, session))
        return await asyncio.shield(self._listings[key])

    async def load_commands(self) -> None:
        await asyncio.gather(*(self.commands_of(session) for session in self._current().targets))

    @property
    def known_commands(self) -> dict[str, list[AgentCommand]]:
        """The commands that have been listed so far, by the name of each targeted pane."""
        bench = self._current()
        known = {}
        for session in bench.targets:
            listing = self._listings.get((bench.key, session.agent.name))
            if listing and listing.done():
                known[bench.name_of(session)] = listing.result() or []
        return known


async def _list_commands(bench: Workbench, session: SessionView) -> list[AgentCommand] | None:
    request = session.request
    command = ListCommands(session.agent.name, bench.cwd, request.trust_workspace, request.policy.sandbox)
    try:
        return await bench.client.call(command)
    except AgentShellError:
        return None
