"""How commands reach an engine, and its updates come back."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from ..model.commands import Command, Reply
from ..model.naming import Naming
from ..model.updates import Numbered

Batches = AsyncIterator[list[Numbered]]


class Connection(Protocol):
    async def call(self, command: Command[Reply], naming: Naming) -> tuple[Reply, int]:
        """The reply, and the number of the last update before it. `naming` is how errors spell options."""

    def listen(self, after: int) -> AbstractAsyncContextManager[Batches]: ...
