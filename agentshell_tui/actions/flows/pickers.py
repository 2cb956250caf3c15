"""Asking the user for an agent, a model or a file, on any screen."""

import os
from pathlib import Path

from agentshell_core.model.agents import DEMO
from agentshell_core.model.commands.agents import ListModels
from agentshell_core.model.errors import AgentShellError

from ...render.status import sign_in_status
from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, LineDialog, ask, confirm


async def pick_agent(page: Page, title: str, body: str = "") -> str | None:
    """Return the name of the agent that the user picks, or `name:model` if they type that."""
    bench = page.bench
    agents = [agent for agent in bench.agents if agent.name == DEMO]
    if not bench.startup.demo:
        agents = bench.installed + agents
    choices = []
    for agent in agents:
        label = [(f"{agent.name:<14}", f"@{agent.name} bold"), (f"{agent.label:<22}", "muted")]
        known = bench.health.get(agent.name)
        if known and known.checked_at:
            label.append(sign_in_status(known, is_being_probed=False).span)
        choices.append((label, agent.name))
    return await ask(page, ChoiceDialog(title, choices, body, typed=str))


async def pick_model(page: Page, agent: str) -> str | None:
    """Return the model that the user picks or types. An empty name means the CLI's default."""
    choices = []
    body = ""
    try:
        with page.ui.progress(f"Asking {agent} for its models…"):
            listed = await page.call(ListModels(agent, page.bench.cwd, page.bench.policy.sandbox))
        choices = [(model, model) for model in listed.models]
    except AgentShellError as error:
        body = f"{agent} gave no list. {error}"
    choices.append(("The CLI's own default", ""))
    return await ask(page, ChoiceDialog(f"Model for {agent}", choices, body, typed=str))


async def pick_file(page: Page, title: str, name: str) -> Path | None:
    """Return a path on this machine that is free, or that the user has agreed to overwrite."""
    folder = Path(page.bench.cwd)
    if page.ui.startup.demo or page.bench.client.host:  # The task's folder is temporary, or on another machine.
        folder = Path.cwd()
    typed = await ask(page, LineDialog(title, name, f"Relative to {folder}"))
    if not typed:
        return None
    path = folder / os.path.expanduser(typed)
    if os.path.lexists(path) and not await confirm(page, "Overwrite?", f"{path} already exists.", "Overwrite it"):
        return None
    return path
