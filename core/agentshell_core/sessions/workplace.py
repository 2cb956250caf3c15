"""A session's side of its worktree: the dependencies on their way, its turn at the check, and its snapshots."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from pathlib import Path

from ..blocking import finish_in_thread
from ..checks.slots import CheckSlot
from ..config import Config
from ..errors import AgentShellError
from ..events import Asked, Event, Tool
from ..workspace import snapshots, supplies
from ..workspace.copying import CopyStopped
from ..workspace.shared_state import SharedStateGuard
from ..workspace.worktrees import Worktree


class Workplace:
    def __init__(self, data: Path, config: Config, worktree: Worktree, tell: Callable[[str], None]) -> None:
        self.worktree = worktree
        self.guard = SharedStateGuard(worktree)
        self._data, self._config, self._tell = data, config, tell
        self._slot = CheckSlot(data, worktree.root, config.limits.checks)
        self._copying: asyncio.Task[None] | None = None
        self._running_tools: dict[str, Tool] = {}

    def start_copying(self) -> None:
        """Also on a resume, if the first copy was stopped."""
        if self.worktree.dependencies and not self.worktree.has_dependencies and not self._is_copying:
            self._copying = asyncio.create_task(self._copy())

    @property
    def _is_copying(self) -> bool:
        return self._copying is not None and not self._copying.done()

    async def _copy(self) -> None:
        stop, limit = threading.Event(), self._config.worktree.dependencies_mb
        try:
            notes = await finish_in_thread(supplies.copy_dependencies, self.worktree, limit, stop, on_cancel=stop.set)
        except (AgentShellError, CopyStopped, OSError) as error:
            notes = [f"The dependencies were not copied: {error}"]
        for note in notes:
            self._tell(note)

    async def copied(self, timeout: float | None = None) -> None:
        if self._copying:
            await asyncio.wait([self._copying], timeout=timeout)

    def notice(self, event: Event) -> None:
        if isinstance(event, Tool) and event.status == "running":
            self._running_tools[event.id] = event
        elif isinstance(event, Tool):
            self._running_tools.pop(event.id, None)
        if isinstance(event, Asked) or not any(tool.kind == "bash" for tool in self._running_tools.values()):
            self._slot.release()

    def may_proceed(self, check: str | None) -> bool:
        """Whether the calls that the agent has begun can run yet. Its own run of the check takes its turn like ours."""
        tools = self._running_tools.values()
        if self._is_copying:
            folders = self.worktree.relative_dependencies()
            if any(tool.kind == "bash" or any(folder in tool.title for folder in folders) for tool in tools):
                return False
        runs_check = check and any(tool.kind == "bash" and check in tool.title for tool in tools)
        return not runs_check or self._slot.try_acquire()

    async def end_turn(self, agent: str, *, ephemeral: bool) -> None:
        """Record what the turn has left. A copy that is still running is stopped."""
        self._running_tools.clear()
        self._slot.release()
        if self._copying and self._copying.cancel():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([self._copying])
        if self.worktree.state != "preparing":
            await finish_in_thread(lambda: snapshots.take(self._data, self.worktree, agent, ephemeral=ephemeral))
