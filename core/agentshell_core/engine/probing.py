"""This module runs a turn that agentshell itself asks for, in a live probe or in `policy verify`."""

import anyio
from msgspec.structs import replace

from ..agents.adapter import Agent
from ..model.commands.live import OpenTask
from ..model.message import Message
from ..model.request import Request
from ..model.result import Result
from .engine import Engine
from .session.session_setup import setup_for_request
from .task import Task


async def probe_turn(engine: Engine, agent: Agent, request: Request, prompt: str) -> Result:
    """Run one ordinary turn in a task of its own, and return its result. Its session is not stored."""
    task = Task(engine.services, OpenTask(request.cwd, check=""))
    await engine.add(task)
    try:
        session = await task.add(setup_for_request(agent, request), "probe")
        view = session.view
        session.send(Message(prompt))
        await engine.services.updates.until(lambda: not view.is_busy)
        result = view.transcript.results[-1]
        return replace(result, response=view.transcript.response())
    finally:
        with anyio.CancelScope(shield=True):
            await engine.close_task(task.id)
