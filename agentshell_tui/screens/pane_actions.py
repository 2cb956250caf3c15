"""What the user can do to the current pane."""

from msgspec.structs import replace

from agentshell_core.errors import UsageError
from agentshell_core.planning import check_options
from agentshell_core.text import one_line, plural

from ..seat import Seat
from .base import Page
from .dialogs import Choose, Enter, ask, confirm
from .pickers import pick_agent, pick_model


async def add(page: Page, specs: str) -> None:
    bench = page.ui.bench
    chosen = specs or await pick_agent(page, "Add a pane", "Type name:model to choose the model too.")
    for spec in bench.catalog.config.expand((chosen or "").split()):
        page.ui.main.select(bench.add(bench.new_session(spec)))


async def close(page: Page, seat: Seat, *, restart: bool = False) -> None:
    verb = "Restart" if restart else "Close"
    if seat.busy and not await confirm(page, f"{verb} {seat.name}?", "It is still running. Its session is kept.", verb):
        return
    if seat in page.ui.bench.seats:
        page.ui.main.select(page.ui.bench.restart(seat)) if restart else page.ui.bench.remove(seat)


async def set_model(page: Page, seat: Seat, given: str = "") -> None:
    if (model := given or await pick_model(page, seat.session.agent)) is not None:
        seat.session.request = replace(seat.session.request, model=model or None)
        seat.session.transcript.usage = replace(seat.session.transcript.usage, model=None)
        page.ui.bench.changed()
        page.notify(f"From its next turn, the pane uses {model or 'the default model'}.")


async def set_effort(page: Page, seat: Seat, given: str = "") -> None:
    session, levels = seat.session, seat.session.agent.adapter.efforts
    dialog = (
        Choose("Effort", [(level, level) for level in levels] + [("The default", "")]) if levels else Enter("Effort")
    )
    if (effort := given or await ask(page, dialog)) is not None:
        request = replace(session.request, effort=effort.lower() or None)
        check_options(session.agent, request)
        session.request = request
        page.ui.bench.changed()


def _answer(seat: Seat) -> str:
    if answer := seat.session.transcript.response():
        return answer
    raise UsageError(f"{seat.name} has no answer to copy yet.")


async def copy_answer(page: Page, seat: Seat) -> None:
    page.ui.copy(_answer(seat), f"the answer of {seat.name}")


async def copy_code(page: Page, seat: Seat) -> None:
    from ..render.markdown import code_blocks

    blocks = code_blocks(_answer(seat))
    if not blocks:
        raise UsageError("The last answer has no code block.")
    choices = [
        ([(f"{plural(code.count(chr(10)), 'line'):<10}", "muted"), (one_line(code), "")], code) for code in blocks
    ]
    if code := blocks[0] if len(blocks) == 1 else await ask(page, Choose("Copy a code block", choices)):
        page.ui.copy(code, "the code block")


async def export(page: Page, seat: Seat) -> None:
    from .export import export

    bench = page.ui.bench
    used = [each for each in bench.seats if each.session.transcript.turns]
    if not used:
        raise UsageError("There is nothing to export yet. Send a prompt first.")
    choices = [(f"This pane: {seat.name}", [seat])] * (seat in used) + [(f"All {len(used)} panes", used)]
    if seats := used if len(used) == 1 else await ask(page, Choose("Export", choices)):
        sessions = [(each.session.record, each.session.transcript) for each in seats]
        await export(page, sessions, bench.round.comparison if len(seats) > 1 else None)
