"""This module connects a client to an engine in its own process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ..engine.engine import Engine
from ..engine.handlers import handle
from ..model.commands import Command, Reply
from ..model.naming import Naming, spelt_as
from .connection import Batches


class InProcess:
    """Is a `Connection` that calls the engine directly, and encodes nothing."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def call(self, command: Command[Reply], naming: Naming) -> tuple[Reply, int]:
        with spelt_as(naming):
            reply = await handle(self._engine, command)
        return reply, self._engine.services.updates.view.number

    @asynccontextmanager
    async def listen(self, after: int) -> AsyncIterator[Batches]:
        async with self._engine.services.updates.listen(after) as batches:
            yield batches
