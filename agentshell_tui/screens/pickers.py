"""Choosing an agent, a model or a file, for any screen."""

import os
from pathlib import Path

from agentshell_core import planning
from agentshell_core.agents.adapter import Agent
from agentshell_core.errors import AgentShellError

from .base import Page
from .dialogs import Choose, Enter, ask, confirm


async def pick_agent(page: Page, title: str, body: str = "") -> str | None:
    """As `name`, or as `name:model` if the user types that."""
    agents = page.ui.bench.catalog.config.all_agents()
    usable = [agents["demo"]] if page.ui.startup.demo else [*planning.installed(agents), agents["demo"]]
    choices = [
        ([(f"{each.name:<14}", f"@{each.name} bold"), (each.adapter.label, "muted")], each.name) for each in usable
    ]
    return await ask(page, Choose(title, choices, body, typed=str))


async def pick_model(page: Page, agent: Agent) -> str | None:
    """An empty name means the CLI's default."""
    from agentshell_core.health.probes import list_models

    page.notify(f"Asking {agent.name} for its models…", timeout=2)
    try:
        models, body = await list_models(agent, page.ui.bench.cwd), ""
    except AgentShellError as error:
        models, body = [], f"{agent.name} gave no list. {error}"
    choices = [(model, model) for model in models] + [("The CLI's own default", "")]
    return await ask(page, Choose(f"Model for {agent.name}", choices, body, typed=str))


async def pick_file(page: Page, title: str, name: str) -> Path | None:
    """A path that is free, or that the user has agreed to overwrite."""
    folder = Path.cwd() if page.ui.startup.demo else Path(page.ui.bench.cwd)
    typed = await ask(page, Enter(title, name, f"Relative to {folder}"))
    if not typed:
        return None
    path = folder / os.path.expanduser(typed)
    if os.path.lexists(path) and not await confirm(page, "Overwrite?", f"{path} already exists.", "Overwrite it"):
        return None
    return path
