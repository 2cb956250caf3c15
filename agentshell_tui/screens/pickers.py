"""Choosing an agent, a model or a file, for any screen."""

import os
from pathlib import Path

from agentshell_core.model.agents import DEMO
from agentshell_core.model.commands.agents import ListModels
from agentshell_core.model.errors import AgentShellError

from .base import Page
from .dialogs import Choose, Enter, ask, confirm


async def pick_agent(page: Page, title: str, body: str = "") -> str | None:
    """As `name`, or as `name:model` if the user types that."""
    bench = page.bench
    usable = [] if bench.startup.demo else bench.installed
    usable += [agent for agent in bench.agents if agent.name == DEMO]
    choices = [([(f"{each.name:<14}", f"@{each.name} bold"), (each.label, "muted")], each.name) for each in usable]
    return await ask(page, Choose(title, choices, body, typed=str))


async def pick_model(page: Page, agent: str) -> str | None:
    """An empty name means the CLI's default."""

    page.notify(f"Asking {agent} for its models…", timeout=2)
    try:
        listed = await page.call(ListModels(agent, page.bench.cwd, page.bench.policy.sandbox))
        models, body = listed.models, ""
    except AgentShellError as error:
        models, body = [], f"{agent} gave no list. {error}"
    choices = [(model, model) for model in models] + [("The CLI's own default", "")]
    return await ask(page, Choose(f"Model for {agent}", choices, body, typed=str))


async def pick_file(page: Page, title: str, name: str) -> Path | None:
    """A path that is free, or that the user has agreed to overwrite."""
    folder = Path.cwd() if page.ui.startup.demo or page.bench.client.host else Path(page.bench.cwd)
    typed = await ask(page, Enter(title, name, f"Relative to {folder}"))
    if not typed:
        return None
    path = folder / os.path.expanduser(typed)
    if os.path.lexists(path) and not await confirm(page, "Overwrite?", f"{path} already exists.", "Overwrite it"):
        return None
    return path
