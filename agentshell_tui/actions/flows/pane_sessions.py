"""What the user can do to a pane's session: add, close, restart, configure, hand over, copy and export it."""

from agentshell_core.model.commands.live import AddSession, CloseSession, Configure, RestartSession, ResumeSessions
from agentshell_core.model.errors import UsageError
from agentshell_core.model.options import Options
from agentshell_core.model.text import one_line, plural
from agentshell_core.model.views import SessionView

from ...image_marks import as_typed
from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, LineDialog, TextDialog, ask, confirm
from . import past_prompts
from .exporting import export_sessions
from .pickers import pick_agent, pick_model


async def add(page: Page, specs: str = "") -> None:
    """Add a pane for each agent or line-up in `specs`, or else for the agent that the user picks."""
    bench = page.bench
    chosen = specs or await pick_agent(page, "Add a pane", "Type name:model to choose the model too.")
    if not chosen:
        return
    is_planning = bench.is_planning
    for spec in bench.startup.config.expand(chosen.split()):
        session_id = await page.call(AddSession(bench.task.id, spec))
        if is_planning:
            await page.call(Configure(session_id, plan=True))
        bench.select(session_id)


async def _may_end(page: Page, session: SessionView, verb: str) -> bool:
    """Ask before a running session is ended, and give its queued prompts back to the user.

    Return False if the user declines, or if it has closed meanwhile.
    """
    title = f"{verb} {page.bench.name_of(session)}?"
    if session.is_busy and not await confirm(page, title, "It is still running. Its session is kept.", verb):
        return False
    if page.bench.session(session.id) is None:
        return False
    queued = [as_typed(prompt) for prompt in session.state.queue]
    page.ui.take_back(page.bench, queued)
    return True


async def close(page: Page, session: SessionView) -> None:
    if await _may_end(page, session, "Close"):
        await page.call(CloseSession(session.id))


async def restart(page: Page, session: SessionView) -> None:
    """Replace a session with a new one, which gets prompts if the old one did."""
    bench = page.bench
    if not await _may_end(page, session, "Restart"):
        return
    was_targeted = bench.is_targeted(session)
    other_targets = [target for target in bench.targets if target is not session]
    new_id = await page.call(RestartSession(session.id))
    bench.set_targets(other_targets)
    bench.set_targeted(new_id, was_targeted)
    bench.select(new_id)


async def set_model(page: Page, session: SessionView, typed: str = "") -> None:
    model = typed or await pick_model(page, session.agent.name)
    if model is not None:
        await page.call(Configure(session.id, model=model))
        page.notify(f"From its next turn, the pane uses {model or 'the default model'}.")


async def set_effort(page: Page, session: SessionView, typed: str = "") -> None:
    effort = typed or await _ask_for_effort(page, session)
    if effort is not None:
        await page.call(Configure(session.id, effort=effort))


async def _ask_for_effort(page: Page, session: SessionView) -> str | None:
    if not session.agent.efforts:
        return await ask(page, LineDialog("Effort"))
    choices = [(level, level) for level in session.agent.efforts]
    choices.append(("The default", ""))
    return await ask(page, ChoiceDialog("Effort", choices))


async def set_instructions(page: Page, session: SessionView, typed: str = "") -> None:
    body = [("They are added to this pane's system prompt, from its next turn.", "muted")]
    text = typed or await ask(page, TextDialog("Instructions", session.request.instructions or "", body))
    if text is not None:
        await page.call(Configure(session.id, instructions=text))


def why_no_hand_over(page: Page, session: SessionView) -> str | None:
    if not session.transcript.turns or page.bench.is_ephemeral or session.is_busy:
        return "A session is handed over between turns, once it has had one. An ephemeral one never is."
    return None


async def hand_over(page: Page, session: SessionView, typed: str = "") -> None:
    """Give this pane's place, its files and its transcript to another agent. The old session stays in the list."""
    bench = page.bench
    transcript = session.transcript
    spec = typed or await pick_agent(page, "Go on with which agent?")
    if not spec:
        return
    is_same_agent = spec.partition(":")[0].strip().lower() == session.agent.name
    options = Options(fork=is_same_agent)
    (new_id,) = await page.call(ResumeSessions(bench.task.id, session.id, options, spec))
    await page.call(CloseSession(session.id))
    bench.select(new_id, alone=True)
    last_result = transcript.result_of(transcript.turns)
    if last_result and last_result.is_rate_limited:  # That prompt was never answered, so offer it again.
        past_prompts.put_back(page, transcript.prompt_of(transcript.turns))


async def copy_answer(page: Page, session: SessionView) -> None:
    transcript = await page.bench.client.whole_transcript(session)
    page.ui.copy(transcript.response(), f"the answer of {page.bench.name_of(session)}")


async def copy_code(page: Page, session: SessionView) -> None:
    """Copy the last answer's code block, or let the user choose among several."""
    # This is imported here since the Markdown parser and the highlighter would slow the window's start.
    from ...render.markdown import code_blocks

    transcript = await page.bench.client.whole_transcript(session)
    blocks = code_blocks(transcript.response())
    if not blocks:
        raise UsageError("The last answer has no code block.")
    chosen: str | None = blocks[0]
    if len(blocks) > 1:
        choices = []
        for code in blocks:
            length = plural(code.count("\n"), "line")
            choices.append(([(f"{length:<10}", "muted"), (one_line(code), "")], code))
        chosen = await ask(page, ChoiceDialog("Copy a code block", choices))
    if chosen:
        page.ui.copy(chosen, "the code block")


async def export(page: Page, session: SessionView) -> None:
    """Export this pane, or all panes that have had a turn."""
    bench = page.bench
    used = [each.id for each in bench.sessions if each.transcript.turns]
    chosen: list[str] | None = used
    if len(used) > 1:
        choices = [(f"All {len(used)} panes", used)]
        if session.id in used:
            choices.insert(0, (f"This pane: {bench.name_of(session)}", [session.id]))
        chosen = await ask(page, ChoiceDialog("Export", choices))
    if chosen:
        comparison = bench.comparison.id if len(chosen) > 1 else None
        await export_sessions(page, chosen, comparison)
