"""The actions of the health screen: adding a pane, signing in, probing agents, and passing the findings on."""

import os
from collections.abc import Callable
from functools import partial

from agentshell_core.client import health_report
from agentshell_core.model.health import Health

from .. import terminal
from ..action_types import MOVING, Action, ActionGroup
from ..screens.dialogs import InfoDialog
from ..screens.health import machine
from ..screens.health.screen import HealthScreen
from ..screens.mcp import McpScreen
from .flows import pane_sessions
from .flows.pickers import pick_model


def no_agent(screen: HealthScreen) -> str | None:
    if screen.chosen is None:
        return "No agent is listed yet."
    return None


def not_installed(screen: HealthScreen) -> str | None:
    if screen.chosen and screen.chosen.state == "missing":
        return f"{screen.chosen.agent} is not installed."
    return no_agent(screen)


def no_environment(screen: HealthScreen) -> str | None:
    if screen.environment is None:
        return "The machine is still being checked."
    return None


def on_chosen(handler: Callable[[HealthScreen, Health], object]) -> Callable[[HealthScreen], object]:
    """Return a handler that passes on the agent which is under the cursor when its key is pressed."""

    def handle(screen: HealthScreen) -> object:
        assert screen.chosen is not None  # The action is unavailable without one.
        return handler(screen, screen.chosen)

    return handle


async def take_next_step(screen: HealthScreen, health: Health) -> None:
    """Do what the agent's details name first."""
    step = screen.next_step(health)
    if step == "use":
        await _open_pane(screen, health)
    elif step == "sign_in":
        _sign_in(screen, health)
    elif step == "test":
        test(screen, health)
    elif step == "wait_longer":
        screen.probe(health, live=health.probe is not None)
    else:
        screen.ui.copy(health.fix or health.reason or "", "the fix")


async def _open_pane(screen: HealthScreen, health: Health) -> None:
    """Go to the agent's first pane, which is added if there is none."""
    numbers = screen.panes_by_agent().get(health.agent)
    if numbers:
        screen.bench.select(screen.bench.sessions[numbers[0] - 1].id)
    else:
        await pane_sessions.add(screen, health.agent)
    screen.go_back()


def _sign_in(screen: HealthScreen, health: Health) -> None:
    """Give the terminal to the CLI's own sign-in, and then check the agent again."""
    agent = screen.bench.agent_named(health.agent)
    assert agent is not None
    profile = screen.ui.startup.config.agents.get(agent.name)
    variables = dict(os.environ) | (profile.env if profile else {})
    greeting = f"Signing in to {agent.name} with: {health.fix}\nYou come back to agentshell when it ends."
    try:
        screen.ui.suspended(partial(terminal.run_in_empty_folder, agent.sign_in_command, variables, greeting))
    finally:  # A CLI that is left by Ctrl+C may have signed in all the same.
        screen.probe(health)


async def add_pane(screen: HealthScreen, health: Health) -> None:
    await _add_and_say(screen, health.agent)


async def add_pane_with_model(screen: HealthScreen, health: Health) -> None:
    model = await pick_model(screen, health.agent)
    if model is not None and screen.is_attached:
        await _add_and_say(screen, f"{health.agent}:{model}" if model else health.agent)


async def _add_and_say(screen: HealthScreen, spec: str) -> None:
    ui = screen.ui
    await pane_sessions.add(screen, spec)
    ui.notify(f"Added a pane for {spec}.", timeout=3)


def test(screen: HealthScreen, health: Health) -> None:
    screen.probe(health, live=True)


def test_all(screen: HealthScreen) -> None:
    for health in screen.agents:
        if health.state != "missing":
            test(screen, health)


async def test_with_model(screen: HealthScreen, health: Health) -> None:
    model = await pick_model(screen, health.agent)
    if model is not None and screen.is_attached:
        screen.probe(health, live=True, model=model or None)


def open_mcp(screen: HealthScreen) -> None:
    screen.ui.push_screen(McpScreen())


def show_machine(screen: HealthScreen) -> None:
    if screen.environment:
        spans = [span for line in machine.facts(screen.environment) for span in (*line.spans, ("\n", ""))]
        screen.ui.push_screen(InfoDialog("Environment", spans[:-1]))


def copy_report(screen: HealthScreen) -> None:
    report = health_report.bug_report(screen.agents, screen.environment, screen.ui.startup.config)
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
        Action("back", "escape", "Go back", HealthScreen.go_back, footer="Back", section=MOVING),
        Action("open", "enter", "Open the agent's pane, or fix it", on_chosen(take_next_step), unavailable=no_agent),
        Action(
            "add", "+", "Add a pane for the agent", on_chosen(add_pane), unavailable=not_installed, footer="Add pane"
        ),
        Action(
            "model",
            "o",
            "Add a pane with a model that you choose",
            on_chosen(add_pane_with_model),
            unavailable=not_installed,
            footer="With model",
        ),
        Action(
            "live",
            "T",
            "Send the agent a test prompt",
            on_chosen(test),
            unavailable=not_installed,
            footer="Test",
            slash="test",
        ),
        Action("live_all", "", "Send every agent a test prompt", test_all, slash="test-all"),
        Action(
            "live_model",
            "",
            "Test the agent with a model that you choose",
            on_chosen(test_with_model),
            unavailable=not_installed,
            slash="test-model",
        ),
        Action("again", "r", "Check again, at no cost", HealthScreen.check_all, footer="Refresh", slash="refresh"),
        Action("mcp", "", "Manage MCP servers", open_mcp, footer="MCP"),
        Action("copy", "y", "Copy the report, without secrets", copy_report, footer="Copy"),
        Action("machine", "", "Show the machine's environment", show_machine, unavailable=no_environment),
        Action(
            "attach", "", "Attach the environment to the next prompt", attach_environment, unavailable=no_environment
        ),
        Action("next", "down,j", "Go to the next agent", HealthScreen.next_row, section=MOVING),
        Action("previous", "up,k", "Go to the previous agent", HealthScreen.previous_row, section=MOVING),
        Action("page_down", "pagedown", "Scroll the details down", HealthScreen.page_down, section=MOVING),
        Action("page_up", "pageup", "Scroll the details up", HealthScreen.page_up, section=MOVING),
    ],
)
