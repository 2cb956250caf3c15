"""The questions that may stand between Enter and the agents."""

from msgspec.structs import replace

from agentshell_core.errors import UsageError
from agentshell_core.text import fenced

from ..seat import Seat
from .base import Page
from .dialogs import Choose, ask, confirm


def needs_a_word(page: Page) -> bool:
    bench = page.ui.bench
    return bench.would_share(bench.targets) or bool(_unenforcing(bench.targets))


def _unenforcing(seats: list[Seat]) -> list[Seat]:
    return [
        s for s in seats if not s.session.request.best_effort and any(r.level == "unenforced" for r in s.weak_rules)
    ]


async def agree(page: Page) -> list[Seat]:
    """Ask what must be asked before a send, and return the panes that get the prompt."""
    bench = page.ui.bench
    seats = bench.targets
    if weak := _unenforcing(seats):
        rows = [row for seat in weak for row in seat.weak_rules if row.level == "unenforced"]
        body = "\n".join(f"✗ {row.agent}: {row.rule}. {row.reason}." for row in rows)
        choices = [("Leave these agents out", False)] * (len(weak) < len(seats)) + [
            ("Run them anyway, unprotected", True)
        ]
        anyway = await ask(page, Choose("Some rules cannot be enforced", [("Cancel", None), *choices], body))
        if anyway is None:
            return []
        for seat in weak:
            seat.session.request = replace(seat.session.request, best_effort=anyway)
        seats = [seat for seat in seats if anyway or seat not in weak]
    if bench.would_share(seats):
        why = "They already work there." if bench.in_git else "This is no git repository, so there are no worktrees."
        body = f"Several agents may edit the same directory, and can undo each other's work. {why} "
        body += f"To compare answers only, set access to inspect ({page.key('app.rules')})."
        if not await confirm(page, "Edit the same files?", body, "Let them share the directory"):
            return []
        bench.isolation = False
    return seats


def send(page: Page, text: str, seats: list[Seat]) -> None:
    bench = page.ui.bench
    if not seats:
        raise UsageError(f"No pane gets this prompt. Add one with {page.key('app.agents')}.")
    attached, bench.attachments = [f"Attached ({label}):\n{fenced(body)}" for label, body in bench.attachments], []
    bench.send("\n\n".join([text, *attached]), seats)


async def offer_transcript(page: Page, seat: Seat, prompt: str) -> None:
    body = f"{seat.name} no longer has this session. It can go on in a new one, with our transcript as its memory."
    if await confirm(page, "The session is lost", body, "Continue from the transcript") and seat in page.ui.bench.seats:
        seat.session.forget_cli_session()
        page.ui.bench.send(prompt, [seat])
