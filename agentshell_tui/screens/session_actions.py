"""What the user can do to the session in the current pane."""

from agentshell_core.model.commands.live import AddSession, CloseSession, Configure, RestartSession
from agentshell_core.model.errors import UsageError
from agentshell_core.model.text import one_line, plural
from agentshell_core.model.views import SessionView

from .base import Page
from .dialogs import Choose, Enter, Write, ask, confirm
from .pickers import pick_agent, pick_model


async def add(page: Page, specs: str) -> None:
    bench = page.bench
    chosen = specs or await pick_agent(page, "Add a pane", "Type name:model to choose the model too.")
    for spec in bench.startup.config.expand((chosen or "").split()):
        bench.select(await page.call(AddSession(bench.task.id, spec)))


async def _may_end(page: Page, session: SessionView, verb: str) -> bool:
    title = f"{verb} {page.bench.name_of(session)}?"
    return not session.is_busy or await confirm(page, title, "It is still running. Its session is kept.", verb)


async def close(page: Page, session: SessionView) -> None:
    if await _may_end(page, session, "Close") and page.bench.session(session.id):
        await page.call(CloseSession(session.id))


async def restart(page: Page, session: SessionView) -> None:
    bench = page.bench
    if await _may_end(page, session, "Restart") and bench.session(session.id):
        was_targeted, others = bench.is_targeted(session), [each for each in bench.targets if each is not session]
        new = await page.call(RestartSession(session.id))
        bench.set_targets(others)
        bench.set_targeted(new, was_targeted)
        bench.select(new)


async def set_model(page: Page, session: SessionView, given: str = "") -> None:
    if (model := given or await pick_model(page, session.agent.name)) is not None:
        await page.call(Configure(session.id, model=model))
        page.notify(f"From its next turn, the pane uses {model or 'the default model'}.")


async def set_effort(page: Page, session: SessionView, given: str = "") -> None:
    choices = [(level, level) for level in session.agent.efforts]
    dialog = Choose("Effort", [*choices, ("The default", "")]) if choices else Enter("Effort")
    if (effort := given or await ask(page, dialog)) is not None:
        await page.call(Configure(session.id, effort=effort))


async def set_instructions(page: Page, session: SessionView, given: str = "") -> None:
    body = [("They are added to this pane's system prompt, from its next turn.", "muted")]
    if (text := given or await ask(page, Write("Instructions", session.request.instructions or "", body))) is not None:
        await page.call(Configure(session.id, instructions=text))


def _answer(page: Page, session: SessionView) -> str:
    if answer := session.transcript.response():
        return answer
    raise UsageError(f"{page.bench.name_of(session)} has no answer to copy yet.")


async def copy_answer(page: Page, session: SessionView) -> None:
    page.ui.copy(_answer(page, session), f"the answer of {page.bench.name_of(session)}")


async def copy_code(page: Page, session: SessionView) -> None:
    from ..render.markdown import code_blocks

    blocks = code_blocks(_answer(page, session))
    if not blocks:
        raise UsageError("The last answer has no code block.")
    lengths = [plural(code.count("\n"), "line") for code in blocks]
    choices = [
        ([(f"{length:<10}", "muted"), (one_line(code), "")], code) for length, code in zip(lengths, blocks, strict=True)
    ]
    if code := blocks[0] if len(blocks) == 1 else await ask(page, Choose("Copy a code block", choices)):
        page.ui.copy(code, "the code block")


async def export(page: Page, session: SessionView) -> None:
    from .export import export

    bench = page.bench
    used = [each.id for each in bench.sessions if each.transcript.turns]
    if not used:
        raise UsageError("There is nothing to export yet. Send a prompt first.")
    choices = [(f"This pane: {bench.name_of(session)}", [session.id])] if session.id in used else []
    choices.append((f"All {len(used)} panes", used))
    if chosen := used if len(used) == 1 else await ask(page, Choose("Export", choices)):
        await export(page, chosen, bench.comparison.id if len(chosen) > 1 else None)
