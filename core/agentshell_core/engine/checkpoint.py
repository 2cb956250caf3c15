"""The files as they were when a turn began, so that its own changes can be shown and taken back."""

from collections.abc import Callable
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from ..model.errors import AgentShellError
from ..system.threads import in_thread


class Checkpoint:
    """`read` gives the files as a tree. It runs in `group`, behind the model's first call, while writes wait for it."""

    def __init__(self, read: Callable[[], str], group: TaskGroup) -> None:
        self.tree: str | None = None
        self.problem: str | None = None
        self.was_needed = False  # Something that may write has waited for it.
        self._is_read = anyio.Event()
        group.start_soon(self._take, read)

    async def _take(self, read: Callable[[], str]) -> None:
        try:
            self.tree = await in_thread(read)
        except (AgentShellError, OSError) as error:
            self.problem = str(error)
        finally:
            self._is_read.set()

    async def before_writing(self) -> None:
        self.was_needed = True
        await self._is_read.wait()


def read_own_files(data: Path, session: str, cwd: str) -> str:
    from ..workspace import own_files  # A session that only reads need not load it.

    return own_files.read(data, session, cwd)
