"""This module lends the engine to `policy verify`, which needs it to run turns."""

from functools import partial

from ..agents.adapter import Agent
from ..model.caller import Caller
from ..model.commands.rules import Verification
from ..model.config import Config
from ..model.request import Request
from ..verify import rehearsing
from .engine import Engine
from .probing import probe_turn


async def verify(engine: Engine, agent: Agent, request: Request) -> Verification:
    """Have the agent's installed CLI try to break the request's rules, and return which of them held."""
    return await rehearsing.verify(agent, request, partial(_turn_runner, engine))


def _turn_runner(engine: Engine, stranger: Caller) -> rehearsing.TurnRunner:
    """Return a way to run turns for a made-up user, who has no config and whose timings are not kept."""
    inner = engine.with_services(engine.services.for_caller(stranger, Config()))
    inner.services.keeps_timings = False
    return rehearsing.TurnRunner(inner.services.executor, partial(probe_turn, inner))
