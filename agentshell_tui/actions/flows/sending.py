"""This module sends a prompt to agents, after any questions that the user has to answer first."""

import asyncio
from difflib import get_close_matches
from typing import Literal

from agentshell_core.client import local
from agentshell_core.model.agents import ABILITIES
from agentshell_core.model.commands.live import Attend, Configure, Send, SetIsolation
from agentshell_core.model.errors import UsageError
from agentshell_core.model.message import Message, as_command, with_attachments
from agentshell_core.model.result import Enforcement
from agentshell_core.model.text import some
from agentshell_core.model.views import SessionView

from ...image_marks import as_typed, split_images
from ...prompt_sources import TaskSources
from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, ask, confirm
from ...screens.main.screen import MainScreen
from .trusting import agree_on_trust


async def send(page: Page, text: str, sources: TaskSources, *, steer: bool, is_literal: bool) -> str | None:
    """Send text and its attachments to the targeted panes. If it is not sent, return what goes back into the prompt.

    `is_literal` says that the user has doubled its slash, and so does not mean one of our own commands.
    """
    targets = page.bench.targets
    if not targets:
        raise UsageError(f"No pane gets this prompt. Add one with {page.key('main.add')}.")
    # Preparing a prompt takes a moment, in which the next one must not overtake it.
    async with page.bench.sending_lock:
        return await _send_text(page, targets, text, sources, steer=steer, is_literal=is_literal)


async def _send_text(
    page: Page, targets: list[SessionView], text: str, sources: TaskSources, *, steer: bool, is_literal: bool
) -> str | None:
    if Message(text).is_compaction:
        receivers = await send_to(page, targets, text)
        return None if receivers else text
    command = as_command(text)
    if command:
        if not await agree_on_trust(page, targets):  # The answer decides which commands there are.
            return text
        name, arguments = command
        answer = await _agree_on_command(page, sources, name, is_literal)
        if isinstance(answer, str):
            return f"/{answer} {arguments}".strip()
        targets = answer
    was_sent = await _send_with_attachments(page, targets, text, steer)
    return None if was_sent else text


async def _send_with_attachments(page: Page, targets: list[SessionView], text: str, steer: bool) -> bool:
    """Send the text with its images and attachments, and return whether any pane got it.

    If none did, the attachments wait for the next prompt.
    """
    bench = page.bench
    words, images = split_images(text)
    attachments = bench.attachments
    bench.attachments = []
    receivers = []
    try:
        message = await asyncio.to_thread(local.read_message, with_attachments(words, attachments), images)
        receivers = await send_to(page, targets, message, steer=steer)
    finally:
        if not receivers:
            bench.attachments = attachments + bench.attachments
    return bool(receivers)


async def send_to(
    page: Page, wanted: list[SessionView], prompt: str | Message, *, steer: bool = False
) -> list[SessionView]:
    """Ask whatever must be asked, and send a prompt to these sessions. Return those that got it."""
    task = page.bench.task
    message = prompt if isinstance(prompt, Message) else Message(prompt)
    abilities = _abilities_needed(message, steer)
    for ability in abilities:
        wanted = await _agree_on_ability(page, wanted, ability)
    if not steer and not await agree_on_trust(page, wanted):
        return []
    sessions = await _agree_on_rules(page, wanted)
    if not sessions or not await _agree_on_sharing(page, sessions):
        return []
    if not task.state.attended:  # A script started this task, and now it has a user.
        await page.call(Attend(task.id))
    ids = [session.id for session in sessions]
    await page.call(Send(ids, message, all_or_none=bool(abilities), steer=steer))
    _scroll_to_end(page, ids)
    return sessions


def _scroll_to_end(page: Page, session_ids: list[str]) -> None:
    """Scroll these sessions' panes to where the answer will come. One that shows a request stays on it."""
    main = page.ui.find_owner(MainScreen)
    if main is None:
        return
    for pane in main.panes.panes:
        if pane.session.id in session_ids and not pane.request.asked:
            pane.view.action_follow()


def _abilities_needed(message: Message, steer: bool) -> list[str]:
    """List what an agent must be able to do to take this message."""
    abilities = []
    if steer:
        abilities.append("steer")
    if message.images:
        abilities.append("images")
    if message.is_compaction:
        abilities.append("compact")
    return abilities


async def _agree_on_ability(page: Page, sessions: list[SessionView], ability: str) -> list[SessionView]:
    """Return the sessions that have an ability, if the user agrees to leave the others out."""
    bench = page.bench
    able = [session for session in sessions if ability in session.agent.abilities]
    if len(able) == len(sessions):
        return sessions
    unable = some([bench.name_of(session) for session in sessions if session not in able])
    able_agents = [agent.name for agent in bench.agents if ability in agent.abilities and not agent.is_scripted]
    body = f"{unable} cannot {ABILITIES[ability]}. These agents can: {', '.join(able_agents)}."
    if not able:
        raise UsageError(body)
    if await confirm(page, "Not every agent can do this", body, "Send it to the others only"):
        return able
    return []


def _unenforced(session: SessionView) -> list[Enforcement]:
    """Return the rules that this agent cannot enforce, unless the user has already accepted that."""
    if session.request.best_effort:
        return []
    return [row for row in session.state.weak_rules if row.level == "unenforced"]


async def _agree_on_rules(page: Page, sessions: list[SessionView]) -> list[SessionView]:
    """Ask what to do about agents that cannot enforce a rule. Return the sessions to go on with."""
    weak = [session for session in sessions if _unenforced(session)]
    if not weak:
        return sessions
    lines = []
    for session in weak:
        for row in _unenforced(session):
            lines.append(f"✗ {row.agent}: {row.rule}. {row.reason}.")
    body = "\n".join(lines)
    choices: list[tuple[str, Literal["cancel", "leave out", "run"]]] = [("Cancel", "cancel")]
    if len(weak) < len(sessions):
        choices.append(("Leave these agents out", "leave out"))
    choices.append(("Run them anyway, unprotected", "run"))
    answer = await ask(page, ChoiceDialog("Some rules cannot be enforced", choices, body))
    if answer == "leave out":
        return [session for session in sessions if session not in weak]
    if answer != "run":
        return []
    for session in weak:
        await page.call(Configure(session.id, best_effort=True))
    return sessions


async def _agree_on_sharing(page: Page, sessions: list[SessionView]) -> bool:
    """Ask before several agents edit one directory. Return whether to go on."""
    task = page.bench.task
    if not task.would_share(sessions):
        return True
    why = "They already work there."
    if not task.state.in_git:
        why = "This is no git repository, so there are no worktrees."
    body = (
        f"Several agents may edit the same folder, and can undo each other's work. {why} "
        f"To compare answers only, set access to inspect ({page.key('app.rules')})."
    )
    has_agreed = await confirm(page, "Edit the same files?", body, "Let them share the folder")
    if has_agreed:
        await page.call(SetIsolation(task.id, "off"))
    return has_agreed


async def _agree_on_command(page: Page, sources: TaskSources, name: str, is_literal: bool) -> list[SessionView] | str:
    """Ask what to do with a `/name` that not every target knows.

    Return the panes to send it to, or else the name of the command that the user meant.
    """
    bench = page.bench
    targets = bench.targets
    listings = await asyncio.gather(*(sources.commands_of(session) for session in targets))
    known_names = set(page.ui.keymap.slash_commands)
    knowing = []
    for session, listing in zip(targets, listings, strict=True):
        names = {command.name for command in listing or ()}
        known_names |= names
        if name in names:
            knowing.append(session)
    if len(knowing) == len(targets) or (is_literal and not knowing):
        return targets

    choices: list[tuple[str, list[SessionView] | str]] = []
    if knowing:
        knowing_names = some([bench.name_of(session) for session in knowing])
        choices.append((f"Send it to {knowing_names} only", knowing))
    else:
        for similar in get_close_matches(name.lower(), known_names, n=3):
            choices.append((f"Did you mean /{similar}?", similar))
    choices.append(("Cancel", []))
    choices.append(("Send it anyway, as it was typed", targets))
    other_names = some([bench.name_of(session) for session in targets if session not in knowing])
    answer = await ask(page, ChoiceDialog(f"/{name}", choices, f"It is no command of {other_names}."))
    return answer or []


async def offer_transcript(page: Page, session: SessionView, message: Message) -> None:
    """Offer to send a prompt again with our transcript, after the agent has lost its own session."""
    name = page.bench.name_of(session)
    body = f"{name} cannot open this session again. It can go on in a new one, with our transcript as its memory."
    if await confirm(page, "The session is lost", body, "Continue from the transcript"):
        await page.call(Send([session.id], message, from_transcript=True))
    else:
        page.ui.take_back(page.bench, [as_typed(message)])
