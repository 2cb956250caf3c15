"""The actions of the plans screen: editing a plan, and giving it to any agent to carry out."""

from collections.abc import Awaitable, Callable
from functools import partial

from agentshell_core.model.commands.live import Configure
from agentshell_core.model.message import order_to_carry_out

from .. import terminal
from ..action_types import MOVING, Action, ActionGroup
from ..screens.dialogs import ChoiceDialog, TextDialog, ask
from ..screens.plans import PlansScreen, PlanView
from .flows import sending


def on_plan(flow: Callable[[PlansScreen, PlanView], Awaitable[None]]) -> Callable[[PlansScreen], object]:
    """Return a handler that runs `flow` on the plan that is current when the key is pressed."""
    return lambda screen: flow(screen, screen.current)


async def edit(screen: PlansScreen, view: PlanView) -> None:
    edited = await ask(screen, TextDialog("Edit the plan", view.plan))
    screen.change(view, edited)


async def edit_in_editor(screen: PlansScreen, view: PlanView) -> None:
    edited = screen.ui.suspended(partial(terminal.edit, view.plan))
    screen.change(view, edited)


async def carry_out(screen: PlansScreen, view: PlanView) -> None:
    """Ask who carries the plan out, switch their planning off, and send it to them."""
    bench = screen.bench
    sessions = [session for session in bench.sessions if session.state.role != "reviewer"]
    sessions.sort(key=lambda session: session.id != view.session.id)  # The plan's author comes first.

    # Each choice is a list of orders, and each order is a session with the plan that it gets.
    choices = [(bench.numbered_pane(session), [(session, view.plan)]) for session in sessions]
    if len(sessions) > 1:
        choices.insert(1, (f"All {len(sessions)} agents", [(session, view.plan) for session in sessions]))
    if len(screen.views) > 1:
        choices.append(("Each agent its own plan", [(each.session, each.plan) for each in screen.views]))
    orders = await ask(screen, ChoiceDialog("Who carries it out?", choices))
    if not orders:
        return

    screen.ui.go_home()
    bench.set_targets([session for session, _ in orders])
    for session, plan in orders:
        await bench.client.call(Configure(session.id, plan=False))
        goal = "" if session.transcript.standing else bench.comparison.prompt  # A new session has not heard it yet.
        await sending.send_to(screen.main_screen, [session], order_to_carry_out(plan, goal))


ACTIONS = ActionGroup(
    PlansScreen,
    "Plans",
    [
        Action("back", "escape", "Go back", PlansScreen.go_back, footer="Back", section=MOVING),
        Action(
            "carry_out",
            "enter",
            "Give this plan to one agent or to all, to carry out",
            on_plan(carry_out),
            footer="Carry out",
        ),
        Action("edit", "e", "Edit this plan", on_plan(edit), footer="Edit"),
        Action("editor", "ctrl+g", "Edit it in $EDITOR", on_plan(edit_in_editor), footer="Editor"),
        Action(
            "next", "right,tab", "Go to the next plan", partial(PlansScreen.step, by=1), footer="Next", section=MOVING
        ),
        Action("previous", "left", "Go to the previous plan", partial(PlansScreen.step, by=-1), section=MOVING),
    ],
)
