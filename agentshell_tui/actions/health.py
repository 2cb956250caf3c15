"""The actions of the health screen: probing agents, and passing the findings on."""

from agentshell_core.client import health_report

from ..action_types import Action, ActionGroup
from ..screens.health import AgentCard, HealthScreen
from ..screens.mcp import McpScreen
from .flows.pickers import pick_model


def no_agent(screen: HealthScreen) -> str | None:
    if screen.chosen is None:
        return "Move to an agent's card first."
    return None


def no_environment(screen: HealthScreen) -> str | None:
    if screen.environment is None:
        return "The environment is still being checked."
    return None


def probe(screen: HealthScreen) -> None:
    if screen.chosen:
        screen.probe(screen.chosen, live=True)


def probe_all(screen: HealthScreen) -> None:
    for card in screen.cards:
        screen.probe(card, live=True)


def probe_with_model(screen: HealthScreen) -> None:
    async def ask_and_probe(card: AgentCard) -> None:
        model = await pick_model(screen, card.agent)
        if model is not None and screen.is_attached:
            screen.probe(card, live=True, model=model or None)

    if screen.chosen:
        screen.ui.attempt(ask_and_probe(screen.chosen))


def open_mcp(screen: HealthScreen) -> None:
    screen.ui.push_screen(McpScreen())


def copy_report(screen: HealthScreen) -> None:
    known = [card.health for card in screen.cards if card.health]
    report = health_report.bug_report(known, screen.environment, screen.ui.startup.config)
    screen.ui.copy(report, "the report")


def attach_environment(screen: HealthScreen) -> None:
    if screen.environment:
        screen.bench.attachments.append(("environment", screen.environment.as_text()))
        screen.bench.changed()
        screen.notify("The environment goes with your next prompt.")


ACTIONS = ActionGroup(
    HealthScreen,
    "Health",
    [
        Action("back", "escape", "Go back", HealthScreen.go_back, footer="Back"),
        Action("live", "l", "Send this agent a trivial prompt", probe, unavailable=no_agent, footer="Probe"),
        Action("live_all", "L", "Send every agent a trivial prompt", probe_all, footer="All"),
        Action(
            "live_model", "o", "Probe this agent with a model that you choose", probe_with_model, unavailable=no_agent
        ),
        Action("again", "r", "Check again, at no cost", HealthScreen.check_all, footer="Recheck"),
        Action("mcp", "m", "Manage MCP servers", open_mcp, footer="MCP"),
        Action("copy", "c", "Copy the report, without secrets", copy_report, footer="Copy"),
        Action(
            "attach",
            "a",
            "Attach the environment to the next prompt",
            attach_environment,
            unavailable=no_environment,
            footer="Attach",
        ),
        Action("next", "down,right,j", "Go to the next card", HealthScreen.focus_next),
        Action("previous", "up,left,k", "Go to the previous card", HealthScreen.focus_previous),
    ],
)
