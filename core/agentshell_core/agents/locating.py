"""Finding an agent's program, and the environment that it gets."""

import os
import shutil
from collections.abc import Mapping

from ..model import caller
from ..model.errors import AgentShellError
from .adapter import Agent


def environment(agent: Agent, extra: Mapping[str, str] = {}) -> dict[str, str]:
    return {**caller.variables(), **agent.env, **extra}


def locate(agent: Agent, env: Mapping[str, str]) -> list[str] | None:
    """The agent's command with its executable's full path, or None if it is not installed."""
    program, *arguments = agent.program(env)
    path = shutil.which(caller.absolute(program) if "/" in program else program, path=caller.search_path(env))
    return [os.path.abspath(path), *arguments] if path else None


def absence(agent: Agent, env: Mapping[str, str]) -> tuple[str, str]:
    """Why an agent cannot be found, and the fix."""
    program, variable = agent.program(env)[0], agent.adapter.bin_variable
    reason = f"{agent.name} is not installed: {program} is not " + ("an executable." if "/" in program else "on PATH.")
    if agent.command:
        return reason, f"correct agents.{agent.name}.command in the config"
    return reason, f"correct or unset {variable}" if env.get(variable) else agent.adapter.install


def require(agent: Agent, env: Mapping[str, str]) -> list[str]:
    """As `locate`, but a missing agent is an error that names the fix."""
    program = locate(agent, env)
    if program is None:
        raise AgentShellError("{} Fix: {}".format(*absence(agent, env)))
    return program
