"""Finds an agent's program, and builds the environment that it gets."""

import os
import shutil
from collections.abc import Mapping

from ..model import caller
from ..model.errors import AgentShellError
from .adapter import Agent


def environment(agent: Agent, extra: Mapping[str, str] = {}) -> dict[str, str]:
    """Return the caller's variables, overridden by the agent's profile and then by `extra`."""
    return {**caller.variables(), **agent.env, **extra}


def _usual_folders(agent: Agent, env: Mapping[str, str]) -> list[str]:
    """Return where to look after PATH. A program that the user has named is looked for nowhere else."""
    home = env.get("HOME", "")
    is_named_by_user = agent.command or env.get(agent.adapter.bin_variable)
    if is_named_by_user or not os.path.isabs(home):
        return []
    return [os.path.join(home, folder) for folder in agent.adapter.usual_folders]


def locate(agent: Agent, env: Mapping[str, str]) -> list[str] | None:
    """Return the agent's command with its executable's full path, or None if it is not installed."""
    program, *arguments = agent.program(env)
    if "/" in program:
        program = caller.absolute(program)
    folders = [caller.search_path(env), *_usual_folders(agent, env)]
    path = shutil.which(program, path=os.pathsep.join(folders))
    if not path:
        return None
    return [os.path.abspath(path), *arguments]


def absence(agent: Agent, env: Mapping[str, str]) -> tuple[str, str]:
    """Return why an agent cannot be found, and how to fix that."""
    program = agent.program(env)[0]
    variable = agent.adapter.bin_variable
    if "/" in program:
        reason = f"{agent.name} is not installed: {program} is not an executable."
    elif _usual_folders(agent, env):
        usual = " or ".join(f"~/{folder}" for folder in agent.adapter.usual_folders)
        setting = variable or f"agents.{agent.name}.command in the config"
        reason = f"{agent.name} is not installed: {program} is not on PATH, nor in {usual}."
        reason += f" If it is somewhere else, set {setting} to its path."
    else:
        reason = f"{agent.name} is not installed: {program} is not on PATH."

    if agent.command:
        fix = f"correct agents.{agent.name}.command in the config"
    elif env.get(variable):
        fix = f"correct or unset {variable}"
    else:
        fix = agent.adapter.install
    return reason, fix


def require(agent: Agent, env: Mapping[str, str]) -> list[str]:
    """Return the agent's command, as `locate` does. A missing agent is an error that names the fix."""
    program = locate(agent, env)
    if program is None:
        reason, fix = absence(agent, env)
        raise AgentShellError(f"{reason} Fix: {fix}")
    return program
