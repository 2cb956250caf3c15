"""The questions that may stand between Enter and the agents."""

import asyncio
from difflib import get_close_matches

from agentshell_core.client import local
from agentshell_core.model.agents import ABILITIES
from agentshell_core.model.commands.live import Attend, Configure, Send, SetIsolation
from agentshell_core.model.errors import UsageError
from agentshell_core.model.message import Message, as_command, with_attachments
from agentshell_core.model.result import Enforcement
from agentshell_core.model.text import some
from agentshell_core.model.views import SessionView

from ..completion import SLASH
from ..image_marks import split_images
from ..prompt_sources import TaskSources
from .base import Page
from .dialogs import Choose, ask, confirm


def _unenforced(session: SessionView) -> list[Enforcement]:
    """The rules that would be dropped, unless the user has agreed to that."""
    return [] if session.request.best_effort else [row for row in session.state.weak_rules if row.level == "unenforced"]


async def _agree_on_rules(page: Page, sessions: list[SessionView]) -> list[SessionView]:
    weak = [session for session in sessions if _unenforced(session)]
    if not weak:
        return sessions
    body = "\n".join(f"✗ {row.agent}: {row.rule}. {row.reason}." for session in weak for row in _unenforced(session))
    choices: list[tuple[str, bool | None]] = [("Cancel", None)]
    if len(weak) < len(sessions):
        choices.append(("Leave these agents out", False))
    choices.append(("Run them anyway, unprotected", True))
    anyway = await ask(page, Choose("Some rules cannot be enforced", choices, body))
    if not anyway:
        return [] if anyway is None else [session for session in sessions if session not in weak]
    for session in weak:
        await page.call(Configure(session.id, best_effort=True))
    return sessions


async def _agree_on_sharing(page: Page, sessions: list[SessionView]) -> bool:
    task = page.bench.task
    if not task.would_share(sessions):
        return True
    why = "They already work there." if task.state.in_git else "This is no git repository, so there are no worktrees."
    body = f"Several agents may edit the same directory, and can undo each other's work. {why} "
    body += f"To compare answers only, set access to inspect ({page.key('app.rules')})."
    if agreed := await confirm(page, "Edit the same files?", body, "Let them share the directory"):
        await page.call(SetIsolation(task.id, "off"))
    return agreed


async def _agree_on_ability(page: Page, sessions: list[SessionView], ability: str) -> list[SessionView]:
    """Those that have it, if the user agrees to leave the others out."""
    bench = page.bench
    able = [session for session in sessions if ability in session.agent.abilities]
    if len(able) == len(sessions):
        return sessions
    unable = some([bench.name_of(session) for session in sessions if session not in able])
    others = ", ".join(agent.name for agent in bench.agents if ability in agent.abilities and not agent.is_scripted)
    body = f"{unable} cannot {ABILITIES[ability]}. These agents can: {others}."
    if not able:
        raise UsageError(body)
    return able if await confirm(page, "Not every agent can do this", body, "Send it to the others only") else []


async def send_to(
    page: Page, wanted: list[SessionView], prompt: str | Message, *, steer: bool = False
) -> list[SessionView]:
    """After asking what must be asked. Returns those that got it."""
    message, task = prompt if isinstance(prompt, Message) else Message(prompt), page.bench.task
    needs = {"steer": steer, "images": bool(message.images), "compact": message.is_compaction}
    for ability in filter(needs.get, needs):
        wanted = await _agree_on_ability(page, wanted, ability)
    sessions = await _agree_on_rules(page, wanted)
    if not (sessions and await _agree_on_sharing(page, sessions)):
        return []
    if not task.state.attended:  # It was started by a script, and now has a user.
        await page.call(Attend(task.id))
    ids = [session.id for session in sessions]
    await page.call(Send.of(ids, message, all_or_none=any(needs.values()), steer=steer))
    return sessions


async def _agree_on_command(page: Page, sources: TaskSources, name: str, is_literal: bool) -> list[SessionView] | str:
    """The panes to send it to, or the name of the command that was meant."""
    bench, targets = page.bench, page.bench.targets
    listings = await asyncio.gather(*map(sources.commands_of, targets))
    names = [[command.name for command in listing or ()] for listing in listings]
    having = [session for session, own in zip(targets, names, strict=True) if name in own]
    if len(having) == len(targets) or (is_literal and not having):
        return targets
    choices: list[tuple[str, list[SessionView] | str]] = []
    if having:
        choices.append((f"Send it to {some([bench.name_of(each) for each in having])} only", having))
    else:
        near = get_close_matches(name.lower(), {*SLASH, *(each for own in names for each in own)}, n=3)
        choices += [(f"Did you mean /{each}?", each) for each in near]
    choices += [("Cancel", []), ("Send it anyway, as it was typed", targets)]
    body = f"It is no command of {some([bench.name_of(each) for each in targets if each not in having])}."
    return await ask(page, Choose(f"/{name}", choices, body)) or []


async def send(page: Page, text: str, sources: TaskSources, *, steer: bool, is_literal: bool) -> str | None:
    """To the targeted panes, with what is attached. Returns what goes back into the prompt, if it was not sent.

    `is_literal` says that the user has doubled its slash, and so means no command of ours.
    """
    bench, targets = page.bench, page.bench.targets
    if not targets:
        raise UsageError(f"No pane gets this prompt. Add one with {page.key('app.agents')}.")
    if Message(text).is_compaction:
        return None if await send_to(page, targets, text) else text
    if command := as_command(text):
        chosen = await _agree_on_command(page, sources, command[0], is_literal)
        if isinstance(chosen, str):
            return f"/{chosen} {command[1]}".strip()
        targets = chosen
    words, images = split_images(text)
    attachments, bench.attachments = bench.attachments, []
    try:
        message = await asyncio.to_thread(local.read_message, with_attachments(words, attachments), images)
        if was_sent := bool(await send_to(page, targets, message, steer=steer)):
            attachments = []
    finally:
        bench.attachments[:0] = attachments
    return None if was_sent else text


async def offer_transcript(page: Page, session: SessionView, prompt: str) -> None:
    name = page.bench.name_of(session)
    body = f"{name} no longer has this session. It can go on in a new one, with our transcript as its memory."
    if await confirm(page, "The session is lost", body, "Continue from the transcript"):
        await page.call(Send([session.id], prompt, from_transcript=True))
