"""Carrying commands out. Each module here handles the commands of its namesake in `model/commands`.

A module is imported when its first command arrives. A handler that is no coroutine blocks, and so runs in a thread:
it may use the engine's services, but not its tasks.
"""

import inspect
import logging
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any, TypeVar, cast, get_type_hints

from ...model.caller import acting_for
from ...model.commands import Command, Reply
from ...model.errors import AgentShellError
from ...system.threads import in_thread
from ..engine import Engine

Handler = TypeVar("Handler", bound=Callable[[Engine, Any], object])
_handlers: dict[type, Callable[[Engine, Any], object]] = {}
_log = logging.getLogger(__name__)


def handler(function: Handler) -> Handler:
    """Registers a function for the type of its `command` parameter."""
    _handlers[get_type_hints(function)["command"]] = function
    return function


async def handle(engine: Engine, command: Command[Reply]) -> Reply:
    import_module(f".{type(command).__module__.rpartition('.')[2]}", __name__)
    function, engine = _handlers[type(command)], engine.for_command(command)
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
