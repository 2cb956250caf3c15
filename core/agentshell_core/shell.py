"""The library's front door."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Unpack

from .config import Config, load_config
from .errors import AgentExecutionError, AgentShellError
from .events import Event, Finished
from .health import mcp, probes
from .health.mcp import MCPServerSpec
from .health.probes import Health
from .options import Options, StrPath, directory
from .planning import environment
from .result import Result, Workspace
from .run import Run
from .sessions.catalog import Catalog
from .sessions.record import new_id
from .sessions.store import Store


class AgentShell:
    """One agent, named as `name[:model]`. Each call starts its process, and ends it."""

    def __init__(self, agent: str, *, config: Config | None = None) -> None:
        self._catalog = Catalog(Store(), config or load_config())
        self._spec = agent
        self._agent, self._model = self._catalog.config.agent(agent)

    async def execute(self, cwd: StrPath, prompt: str, **options: Unpack[Options]) -> Result:
        """Run one turn. Unless it succeeds, raise `AgentExecutionError` with what had arrived."""
        result = await self._drive(cwd, prompt, options, lambda _: None)
        if result.status != "succeeded":
            raise AgentExecutionError(result)
        return result

    async def stream(self, cwd: StrPath, prompt: str, **options: Unpack[Options]) -> AsyncGenerator[Event, None]:
        """Yield a turn's events, ending with one `Finished`, also on failure. Closing this ends the agent."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        task = asyncio.create_task(self._drive(cwd, prompt, options, queue.put_nowait))
        task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while (event := await queue.get()) is not None:
                if isinstance(event, Finished):
                    await task  # So that the session is free for whoever sees this event.
                yield event
            await task
        finally:
            if task.cancel():
                with contextlib.suppress(asyncio.CancelledError):
                    await task

    async def _drive(self, cwd: StrPath, prompt: str, options: Options, on_event: Callable[[Event], None]) -> Result:
        spec = self._agent.name if options.get("model") else self._spec
        try:
            run = Run(self._catalog, spec, cwd, prompt, options)
        except AgentShellError as error:
            workspace = Workspace(os.path.abspath(cwd))
            result = Result(
                id=new_id(), agent=self._agent.name, status="failed", reason=str(error), workspace=workspace
            )
            on_event(Finished(result))
            return result
        return await run.drive(on_event)

    async def health_check(
        self, cwd: StrPath = ".", timeout: float = 60, *, model: str | None = None, env: Mapping[str, str] = {}
    ) -> Health:
        """Send a trivial prompt with no tools, as `agentshell doctor --live` does."""
        folder, store = directory(cwd), self._catalog.store
        health = await probes.inspect(self._agent, folder, store, env, min(timeout, probes.DEADLINE))
        await probes.probe_live(health, self._agent, model or self._model, folder, store, env, timeout)
        return health

    async def list_models(self, cwd: StrPath = ".") -> list[str]:
        """The CLI's own list. It is a hint: any name passes through."""
        return await probes.list_models(self._agent, directory(cwd))

    async def list_mcp_servers(self) -> list[MCPServerSpec]:
        return mcp.list_servers(self._agent, environment(self._agent))

    async def add_mcp_server(self, server: MCPServerSpec) -> None:
        await mcp.add_server(self._agent, server, environment(self._agent))

    async def remove_mcp_server(self, name: str) -> None:
        await mcp.remove_server(self._agent, name, environment(self._agent))
