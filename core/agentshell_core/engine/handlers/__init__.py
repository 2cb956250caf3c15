"""This package carries commands out. Each module here handles the commands of its namesake in `model/commands`.

A module is imported when its first command arrives. A handler that is no coroutine blocks, and so runs in a thread:
it may use the engine's services, but not its tasks. A handler that changes a comparison gets at it through
`comparison/changing.py`, and `handle` sends its command on if another process has that comparison open.
"""

import inspect
import logging
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any, TypeVar, cast, get_type_hints

import anyio

from ...model.caller import acting_for
from ...model.commands import Command, Reply
from ...model.errors import AgentShellError, ComparisonBusy
from ...system.threads import in_thread
from ..engine import Engine
from ..forwarding import ComparisonHeld

# The engine waits this long without a word. After that the client decides whether to wait on, and tells its user.
SECONDS_FOR_A_BUSY_COMPARISON = 1.0
_SECONDS_BETWEEN_ATTEMPTS = 0.15

Handler = TypeVar("Handler", bound=Callable[[Engine, Any], object])
_handlers: dict[type, Callable[[Engine, Any], object]] = {}
_log = logging.getLogger(__name__)


def handler(function: Handler) -> Handler:
    """Register a function as the handler for the type of its `command` parameter."""
    command_type = get_type_hints(function)["command"]
    _handlers[command_type] = function
    return function


async def handle(engine: Engine, command: Command[Reply]) -> Reply:
    """Carry a command out, here or in the process that has its comparison open, and return its reply."""
    deadline = anyio.current_time() + SECONDS_FOR_A_BUSY_COMPARISON
    while True:
        try:
            return await _handle_or_forward(engine, command)
        except ComparisonBusy:
            if anyio.current_time() >= deadline:
                raise
        await anyio.sleep(_SECONDS_BETWEEN_ATTEMPTS)


async def _handle_or_forward(engine: Engine, command: Command[Reply]) -> Reply:
    try:
        return await handle_here(engine, command)
    except ComparisonHeld as held:
        holder = held.holder
        if holder is None or holder.socket is None:
            raise
    with acting_for(engine.services.caller):
        return await engine.services.forwarder.forward(command, holder)


async def handle_here(engine: Engine, command: Command[Reply]) -> Reply:
    """Run a command's handler once, in this process."""
    module_name = type(command).__module__.rpartition(".")[2]
    import_module(f".{module_name}", __name__)
    function = _handlers[type(command)]
    engine = engine.for_command(command)
    try:
        with acting_for(engine.services.caller):
            await engine.upgrade_data_folder()
            if inspect.iscoroutinefunction(function):
                return await cast(Awaitable[Reply], function(engine, command))
            return cast(Reply, await in_thread(function, engine, command))
    except AgentShellError:
        raise
    except Exception:
        _log.exception("The command %s failed in agentshell itself", type(command).__name__)
        raise


async def handle_step(engine: Engine, command: Command[None]) -> None:
    """Carry out a command as one step of another. If its comparison is busy, the other is not sent on after it."""
    try:
        await handle(engine, command)
    except ComparisonHeld as held:
        raise ComparisonBusy(str(held)) from None
