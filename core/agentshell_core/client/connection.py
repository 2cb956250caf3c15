"""This module declares how commands reach an engine, and how its updates come back."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from ..model.commands import Command, Reply
from ..model.naming import Naming
from ..model.updates import Numbered

Batches = AsyncIterator[list[Numbered]]


class Connection(Protocol):
    """Leads to an engine, either in this process or in a host."""

    async def call(self, command: Command[Reply], naming: Naming) -> tuple[Reply, int]:
        """Return a command's reply, and the number of the last update before it.

        `naming` is how errors spell options.
        """

    def listen(self, after: int) -> AbstractAsyncContextManager[Batches]:
        """Give the updates that follow the one with this number."""
