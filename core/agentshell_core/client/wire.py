"""Commands, replies, errors and updates as JSON, which is all that a connection over a stream needs."""

import functools
import operator
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from ..model.commands import Command, Reply, agents, live, rules, stored, task_rules, work
from ..model.errors import AgentShellError, Conflict, UsageError
from ..model.naming import Naming
from ..model.updates import Numbered
from .connection import Batches, Connection

COMMANDS: list[type[Command[Any]]] = [
    each
    for module in (agents, live, rules, stored, task_rules, work)
    for each in vars(module).values()
    if isinstance(each, type) and issubclass(each, Command) and each is not Command
]
_commands = msgspec.json.Decoder(functools.reduce(operator.or_, COMMANDS))
_batches = msgspec.json.Decoder(list[Numbered])


class Failure(Struct, frozen=True):
    kind: Literal["usage", "conflict", "other"]
    message: str
    conflicts: list[str] = []
    session: str | None = None

    @classmethod
    def of(cls, error: AgentShellError) -> "Failure":
        if isinstance(error, Conflict):
            return cls("conflict", error.advice, error.files, error.session)
        return cls("usage" if isinstance(error, UsageError) else "other", str(error))

    def as_error(self) -> AgentShellError:
        if self.kind == "conflict":
            return Conflict(self.conflicts, self.message, self.session)
        return UsageError(self.message) if self.kind == "usage" else AgentShellError(self.message)


class Response(Struct, frozen=True):
    number: int = 0
    reply: Raw = Raw(b"null")
    failure: Failure | None = None


async def respond(connection: Connection, command: bytes, naming: Naming) -> bytes:
    """The engine's side of one command."""
    try:
        reply, number = await connection.call(_commands.decode(command), naming)
    except msgspec.DecodeError as error:
        return msgspec.json.encode(Response(failure=Failure("usage", f"This is no command: {error}.")))
    except AgentShellError as error:
        return msgspec.json.encode(Response(failure=Failure.of(error)))
    return msgspec.json.encode(Response(number, Raw(msgspec.json.encode(reply))))


class ThroughJson:
    """A connection on which everything travels as JSON, and so shares no object with the engine."""

    def __init__(self, inner: Connection) -> None:
        self._inner = inner

    async def call(self, command: Command[Reply], naming: Naming) -> tuple[Reply, int]:
        response = msgspec.json.decode(await respond(self._inner, msgspec.json.encode(command), naming), type=Response)
        if response.failure:
            raise response.failure.as_error()
        return msgspec.json.decode(response.reply, type=command.reply_type()), response.number

    @asynccontextmanager
    async def listen(self, after: int) -> AsyncIterator[Batches]:
        async with self._inner.listen(after) as batches:
            yield (_batches.decode(msgspec.json.encode(batch)) async for batch in batches)
