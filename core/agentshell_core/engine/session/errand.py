"""This module holds the errand: work that a command has a session do in its own time, such as an update."""

from collections.abc import Awaitable, Callable

import anyio


class Errand:
    """An errand runs in the session's place of a prompt, so later prompts wait for it and a stop ends it."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self.ended = anyio.Event()
        self.is_complete = False
        self.error: Exception | None = None
        self._work = work

    async def run(self) -> None:
        """Do the work. An error is kept for the command that asked, and does not end the session."""
        try:
            await self._work()
            self.is_complete = True
        except Exception as error:
            self.error = error
