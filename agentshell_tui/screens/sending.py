"""The questions that may stand between Enter and the agents."""

from agentshell_core.model.commands.live import Attend, Configure, Send, SetIsolation
from agentshell_core.model.errors import UsageError
from agentshell_core.model.result import Enforcement
from agentshell_core.model.text import fenced
from agentshell_core.model.views import SessionView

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


async def send_to(page: Page, wanted: list[SessionView], text: str) -> list[SessionView]:
    """After asking what must be asked. Returns those that got it."""
    sessions, task = await _agree_on_rules(page, wanted), page.bench.task
    if not (sessions and await _agree_on_sharing(page, sessions)):
        return []
    if not task.state.attended:  # It was started by a script, and now has a user.
        await page.call(Attend(task.id))
    await page.call(Send([session.id for session in sessions], text))
    return sessions


async def send(page: Page, text: str) -> bool:
    """To the targeted panes, with what is attached. False if the user declined."""
    bench = page.bench
    if not bench.targets:
        raise UsageError(f"No pane gets this prompt. Add one with {page.key('app.agents')}.")
    attachments, bench.attachments = bench.attachments, []
    attached = [f"Attached ({label}):\n{fenced(body)}" for label, body in attachments]
    try:
        if was_sent := bool(await send_to(page, bench.targets, "\n\n".join([text, *attached]))):
            attachments = []
    finally:
        bench.attachments[:0] = attachments
    return was_sent


async def offer_transcript(page: Page, session: SessionView, prompt: str) -> None:
    name = page.bench.name_of(session)
    body = f"{name} no longer has this session. It can go on in a new one, with our transcript as its memory."
    if await confirm(page, "The session is lost", body, "Continue from the transcript"):
        await page.call(Send([session.id], prompt, from_transcript=True))
