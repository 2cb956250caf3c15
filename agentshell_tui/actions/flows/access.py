"""Going from asking to editing to planning, with one key."""

from agentshell_core.model.commands.live import Configure
from agentshell_core.model.commands.task_rules import SetAccess
from agentshell_core.model.errors import unknown
from agentshell_core.model.rules import ACCESS_LEVELS

from ...screens.base import Page

_NEXT_MODE = {"ask": "edit", "edit": "plan"}  # Every other leads to `ask`.


async def switch_mode(page: Page, typed: str = "") -> None:
    """Switch the task to the access level that is typed or to `plan`, or else to the next of ask, edit and plan.

    Planning goes with `ask`, so that passing through `edit` on the way to it leaves nothing allowed. For the same
    reason, only a level that is typed answers the requests that wait.
    """
    bench = page.bench
    mode = typed.lower() or _NEXT_MODE.get(bench.mode, "ask")
    wanted_level = "ask" if mode == "plan" else mode
    level = next((each for each in ACCESS_LEVELS if each == wanted_level), None)
    if level is None:
        raise unknown("access level", mode, [*ACCESS_LEVELS, "plan"])
    if level != bench.policy.access:
        await page.call(SetAccess(bench.task.id, level, is_for_now=True, leaves_requests=not typed))
    for session in bench.sessions:
        if session.state.role != "reviewer" and session.request.plan != (mode == "plan"):
            await page.call(Configure(session.id, plan=mode == "plan"))
