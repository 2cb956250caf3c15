"""The actions of the agents screen: adding, closing and targeting panes."""

from agentshell_core.model.agents import AgentInfo
from agentshell_core.model.commands.live import AddSession
from agentshell_core.model.views import SessionView

from ..action_types import Action, ActionGroup
from ..screens.agents import AgentsScreen
from .flows import pane_sessions
from .flows.pickers import pick_model


def not_a_pane(screen: AgentsScreen) -> str | None:
    if not isinstance(screen.chosen, SessionView):
        return "Move to an open pane first."
    return None


def is_a_lineup(screen: AgentsScreen) -> str | None:
    if isinstance(screen.chosen, str):
        return "A line-up's models are set in the config."
    return None


def add(screen: AgentsScreen) -> None:
    """Add a pane like the chosen pane, one for the chosen agent, or one for each agent of the chosen line-up."""
    chosen = screen.chosen
    if isinstance(chosen, SessionView):
        spec = chosen.label
    elif isinstance(chosen, AgentInfo):
        spec = chosen.name
    else:
        spec = chosen or ""
    screen.ui.attempt(pane_sessions.add(screen, spec))


def choose_model(screen: AgentsScreen) -> None:
    chosen = screen.chosen
    if isinstance(chosen, SessionView):
        screen.ui.attempt(pane_sessions.set_model(screen, chosen))
    elif isinstance(chosen, AgentInfo):
        screen.ui.attempt(_add_with_model(screen, chosen))


async def _add_with_model(screen: AgentsScreen, agent: AgentInfo) -> None:
    model = await pick_model(screen, agent.name)
    if model is not None:
        await screen.call(AddSession(screen.bench.task.id, f"{agent.name}:{model}"))


def toggle_target(screen: AgentsScreen) -> None:
    chosen = screen.chosen
    if isinstance(chosen, SessionView):
        screen.bench.set_targeted(chosen.id, not screen.bench.is_targeted(chosen))


def close(screen: AgentsScreen) -> None:
    chosen = screen.chosen
    if isinstance(chosen, SessionView):
        screen.ui.attempt(pane_sessions.close(screen, chosen))


ACTIONS = ActionGroup(
    AgentsScreen,
    "Agents",
    [
        Action("back", "escape", "Go back", AgentsScreen.go_back, footer="Back"),
        Action("add", "a", "Add a pane for the agent", add, footer="Add"),
        Action(
            "model",
            "m",
            "Add it with a model, or change the pane's",
            choose_model,
            unavailable=is_a_lineup,
            footer="Model",
        ),
        Action(
            "target",
            "space",
            "Switch whether the pane gets prompts",
            toggle_target,
            unavailable=not_a_pane,
            footer="Target",
        ),
        Action("close", "x", "Close the pane", close, unavailable=not_a_pane, footer="Close"),
    ],
    has_priority=False,
)
