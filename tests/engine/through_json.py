from contextlib import asynccontextmanager

from agentshell_core.host.protocol import Failure, decode, decode_command, encode
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.updates import Numbered


class ThroughJson:
    """A connection on which everything travels as JSON, and so shares no object with the engine."""

    def __init__(self, inner):
        self._inner = inner

    async def call(self, command, naming):
        try:
            reply, number = await self._inner.call(decode_command(encode(command)), naming)
        except AgentShellError as error:
            raise decode(encode(Failure.of(error)), Failure).as_error() from None
        return decode(encode(reply), command.reply_type()), number

    @asynccontextmanager
    async def listen(self, after):
        async with self._inner.listen(after) as batches:
            yield (decode(encode(batch), list[Numbered]) async for batch in batches)
