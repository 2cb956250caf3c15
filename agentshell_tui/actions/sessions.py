"""The actions of the sessions screen: resuming, forking, exporting, renaming and deleting stored sessions."""

import asyncio
from collections.abc import Awaitable, Callable

from agentshell_core.model.commands.stored import DeleteSession, ListGroup, NativeCommand, RenameSession
from agentshell_core.model.errors import UsageError
from agentshell_core.model.options import Options
from agentshell_core.model.record import SessionRecord

from .. import history
from ..action_types import Action, ActionGroup
from ..screens.dialogs import ChoiceDialog, LineDialog, ask, confirm
from ..screens.sessions import SessionsScreen
from .flows import resuming
from .flows.exporting import export_sessions
from .flows.pickers import pick_agent


def on_session(flow: Callable[[SessionsScreen, SessionRecord], Awaitable[None]]) -> Callable[[SessionsScreen], object]:
    """Return a handler that runs `flow` on the session that is under the cursor when the key is pressed."""
    return lambda screen: screen.chosen and flow(screen, screen.chosen)


def no_session(screen: SessionsScreen) -> str | None:
    if screen.chosen is None:
        return "There is no session in the list."
    return None


async def _open(
    screen: SessionsScreen, record: SessionRecord, *, fork: bool, from_transcript: bool, spec: str | None = None
) -> None:
    if await resuming.resume(screen, record, Options(fork=fork, from_transcript=from_transcript), spec):
        screen.ui.go_home()


async def resume(screen: SessionsScreen, record: SessionRecord) -> None:
    await _open(screen, record, fork=False, from_transcript=False)


async def fork(screen: SessionsScreen, record: SessionRecord) -> None:
    """Open a copy of a session. An agent that cannot fork is given our transcript instead."""
    agent = screen.bench.agent_named(record.agent)
    cannot_fork = agent is not None and "fork" not in agent.options
    await _open(screen, record, fork=True, from_transcript=cannot_fork)


async def hand_over(screen: SessionsScreen, record: SessionRecord) -> None:
    spec = await pick_agent(screen, "Continue with", "It gets the transcript so far.")
    if spec:
        await _open(screen, record, fork=True, from_transcript=True, spec=spec)


async def filter_by_agent(screen: SessionsScreen) -> None:
    choices = [([("All agents", "")], "")]
    choices += [([(agent.name, f"@{agent.name}")], agent.name) for agent in screen.bench.agents]
    name = await ask(screen, ChoiceDialog("Show the sessions of", choices))
    if name is not None:
        screen.filter_by_agent(name or None)


async def export(screen: SessionsScreen, record: SessionRecord) -> None:
    group = await screen.call(ListGroup(record))
    records: list[SessionRecord] | None = [record]
    if len(group) > 1:
        choices = [("This session", [record]), (f"All {len(group)} that ran together", group)]
        records = await ask(screen, ChoiceDialog("Export", choices))
    if records:
        comparison = record.comparison if len(records) > 1 else None
        await export_sessions(screen, [each.id for each in records], comparison)


async def rename(screen: SessionsScreen, record: SessionRecord) -> None:
    title = await ask(screen, LineDialog("Rename", record.title))
    if title:
        screen.replace_record(await screen.call(RenameSession(record, title)))


async def delete(screen: SessionsScreen, record: SessionRecord) -> None:
    body = f"{record.title}\n\nThis cannot be undone. The CLI's own copy stays, but is no longer listed."
    if await confirm(screen, "Delete this session?", body, "Delete it"):
        prompts = await screen.call(DeleteSession(record))
        in_this_window = screen.ui.remembered.history
        in_this_window[:] = [entry for entry in in_this_window if not history.is_among(entry, prompts)]
        await asyncio.to_thread(history.forget_prompts, screen.ui.startup.data, prompts)
        screen.reload()


async def copy_native_command(screen: SessionsScreen, record: SessionRecord) -> None:
    command = await screen.call(NativeCommand(record))
    if not command:
        raise UsageError(f"agentshell knows no command that opens this session in {record.agent}.")
    screen.ui.copy(command, command)


def go_up(screen: SessionsScreen) -> None:
    if screen.preview.has_focus:
        screen.preview.action_up()
    else:
        screen.table.action_cursor_up()


def go_down(screen: SessionsScreen) -> None:
    if screen.preview.has_focus:
        screen.preview.action_down()
    else:
        screen.table.action_cursor_down()


ACTIONS = ActionGroup(
    SessionsScreen,
    "Sessions",
    [
        Action("back", "escape", "Go back", SessionsScreen.go_back, footer="Back"),
        Action(
            "resume",
            "enter",
            "Resume, with the panes that ran beside it",
            on_session(resume),
            unavailable=no_session,
            footer="Resume",
        ),
        Action(
            "scope", "ctrl+a", "Switch between this project and all", SessionsScreen.toggle_all_projects, footer="All"
        ),
        Action("agent", "ctrl+t", "Filter by agent", filter_by_agent, footer="Agent"),
        Action("fork", "ctrl+f", "Fork", on_session(fork), unavailable=no_session, footer="Fork"),
        Action("export", "ctrl+e", "Export", on_session(export), unavailable=no_session, footer="Export"),
        Action("hand_over", "ctrl+o", "Continue with another agent", on_session(hand_over), unavailable=no_session),
        Action("rename", "ctrl+k", "Rename", on_session(rename), unavailable=no_session),
        Action("delete", "ctrl+x", "Delete", on_session(delete), unavailable=no_session),
        Action(
            "command",
            "ctrl+y",
            "Copy the command that opens it in its own CLI",
            on_session(copy_native_command),
            unavailable=no_session,
        ),
        Action("up", "up", "Go to the previous session", go_up),
        Action("down", "down", "Go to the next session", go_down),
    ],
)
