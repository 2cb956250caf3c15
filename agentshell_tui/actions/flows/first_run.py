"""Asking which agents to use, and finding out whether they can work."""

import asyncio

from ... import memory
from ...screens.base import Page
from ...screens.dialogs import ask
from ...screens.main.agent_choice import AgentChoiceDialog
from ...screens.main.screen import MainScreen


async def choose_agents(page: Page) -> None:
    """Open a pane for each agent that the user chooses, and remember them for folders that have had none."""
    bench = page.bench
    if isinstance(page.ui.screen, AgentChoiceDialog):  # An Enter came just as the window asked by itself.
        return
    chosen = await ask(page, AgentChoiceDialog(bench))
    if chosen:
        await asyncio.to_thread(memory.remember, bench.startup.data, chosen_agents=chosen)
        await bench.open_panes(chosen)
        bench.changed()


async def get_ready(page: MainScreen) -> None:
    """Ask for agents if a new window has none. Otherwise probe again those that were last found unable to work."""
    bench = page.bench
    await bench.refresh_surroundings()
    is_at_something_else = page.ui.screen is not page or bool(page.prompt.value)  # Then Enter asks.
    if bench.installed and not bench.sessions and not is_at_something_else:
        await choose_agents(page)
        return
    doubtful = {session.agent.name for session in bench.sessions if bench.problem_of(session)}
    await asyncio.gather(*map(bench.probe, doubtful))
