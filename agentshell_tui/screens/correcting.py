"""Getting a candidate corrected: by comments, a reply, its failed check, a reviewer, or the user's own editor."""

from functools import partial

from msgspec.structs import replace

from agentshell_core.model import review
from agentshell_core.model.commands.live import AddSession, Send
from agentshell_core.model.commands.reviewing import AddComments, LocateFile, RemoveComments, SetRetries, TakeInEdits
from agentshell_core.model.commands.work import DiffToReview
from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.errors import UsageError
from agentshell_core.model.feedback import Comment, comments_prompt, failure_prompt
from agentshell_core.model.record import new_id
from agentshell_core.model.text import plural
from agentshell_core.model.views import SessionView

from .. import terminal
from . import sending
from .base import Page
from .dialogs import Choose, Enter, Read, Write, ask
from .pickers import pick_agent


def comments_on(comparison: Comparison, candidate: Candidate) -> list[Comment]:
    return [each for each in comparison.comments if each.candidate == candidate.result.id]


def _session_of(page: Page, candidate: Candidate) -> SessionView:
    if session := page.bench.session(candidate.result.id):
        return session
    raise UsageError("A selection has no agent." if candidate.is_selection else "Its pane is closed. Resume it first.")


async def _send_to(page: Page, candidate: Candidate, session: SessionView, prompt: str) -> bool:
    page.bench.reading.candidate = candidate.result.id  # The cursor stays on it, wherever it then ranks.
    return bool(await sending.send_to(page, [session], prompt))


async def reply(page: Page, candidate: Candidate) -> None:
    session = _session_of(page, candidate)
    text = await ask(page, Write(f"Reply to {page.bench.name_of(session)}"))
    if text and not await _send_to(page, candidate, session, text):
        page.ui.take_back(page.bench, [text])


async def send_failure(page: Page, candidate: Candidate) -> None:
    session, command = _session_of(page, candidate), page.bench.comparison.check
    if not (command and candidate.check and candidate.check.passed is False):
        raise UsageError("This candidate has no failed check to send back.")
    if session.is_busy:
        raise UsageError(f"{page.bench.name_of(session)} is still working.")
    if await _send_to(page, candidate, session, failure_prompt(command, candidate.check)):
        page.notify(f"Sent the failed check to {page.bench.name_of(session)}.", timeout=3)


async def send_comments(page: Page, candidate: Candidate) -> None:
    """They stay unless an agent has got them."""
    bench, comments = page.bench, comments_on(page.bench.comparison, candidate)
    if not comments:
        raise UsageError(f"There are no comments on this candidate. {page.key('diff.comment')} in its diff writes one.")
    own_ids = candidate.sources or [candidate.result.id]
    everyone = [each for each in bench.sessions if each.state.role == "candidate"]
    own = [each for each in everyone if each.id in own_ids]
    choices = [(f"To {', '.join(map(bench.name_of, own))}", own)] if own else []
    choices += [(f"To all {len(everyone)} agents", everyone)] if len(everyone) > len(own) else []
    if not choices:
        raise UsageError("No pane is open to take them.")
    sessions = await ask(page, Choose(f"Send {plural(len(comments), 'comment')}", choices))
    bench.reading.candidate, sent = candidate.result.id, []
    for is_own in (True, False):
        if group := [each for each in sessions or [] if (each.id == candidate.result.id) is is_own]:
            sent += await sending.send_to(page, group, comments_prompt(comments, on_own_work=is_own))
    if sent:
        await page.call(RemoveComments(bench.task.id, [each.id for each in comments]))


async def set_retries(page: Page) -> None:
    body = "How often a failed check goes back to its agent by itself, after each of your prompts. 0 is never."
    if typed := await ask(page, Enter("Retries", str(page.bench.comparison.retries), body)):
        if not (typed.isascii() and typed.isdecimal() and len(typed) < 9):
            raise UsageError(f"{typed!r} is not a whole number.")
        await page.call(SetRetries(page.bench.task.id, int(typed)))


async def choose_rival(page: Page, candidate: Candidate) -> bool:
    """False if the user declined."""
    bench = page.bench
    others = [each for each in bench.comparison.ranked() if each.tree and each.result.id != candidate.result.id]
    choices = [([bench.candidate_name(each)], each.result.id) for each in others]
    if (chosen := await ask(page, Choose("Diff against", [("The base", ""), *choices]))) is not None:
        bench.reading.against, bench.reading.is_last_turn = chosen or None, False
        bench.changed()
    return chosen is not None


async def edit(page: Page, candidate: Candidate, path: str, line: int) -> None:
    bench = page.bench
    if bench.client.host:
        raise UsageError(f"These files are on {bench.client.host}, where your editor cannot reach them.")
    full_path = await page.call(LocateFile(bench.task.id, candidate.result.id, path))
    try:
        page.ui.suspended(partial(terminal.edit_at, full_path, line))
    finally:  # An editor that fails may have saved.
        await page.call(TakeInEdits(bench.task.id, candidate.result.id))


async def cross_review(page: Page, candidate: Candidate) -> None:
    """The review runs in a pane of its own, so that the user can ask more. Its findings become comments."""
    bench = page.bench
    folder, diff = await page.call(DiffToReview(bench.cwd, session=candidate.result.id))
    prompt = review.review_prompt(diff)
    spec = await pick_agent(page, "Who reviews it?", "The reviewer can read the worktree, and change nothing.")
    if not spec:
        return
    title = f"Review of {candidate.label}"
    reviewer = bench.client.view.sessions[await page.call(AddSession(bench.task.id, spec, "reviewer", folder, title))]
    bench.set_targeted(reviewer.id, False)
    bench.reading.candidate = candidate.result.id
    await page.call(Send([reviewer.id], prompt))
    page.notify(f"{bench.name_of(reviewer)} is reviewing it, in a pane of its own. Its findings will show in the diff.")
    await bench.client.until(lambda: not reviewer.is_busy)
    if not (bench.session(reviewer.id) and (results := reviewer.transcript.results)):
        return
    result, findings = review.read_findings(replace(results[-1], response=reviewer.transcript.response()))
    if findings is None:
        failed = ("✗ The review failed, so nothing is known about this diff.\n", "error bold")
        await ask(page.ui, Read("Review", [failed, (result.reason or "", "")]))
        return
    blank = Comment(id="", candidate=candidate.result.id, text="", reviewer=bench.name_of(reviewer))
    comments = [
        replace(blank, id=new_id(), text=each.message, path=each.file, first=each.line or None, severity=each.severity)
        for each in findings
    ]
    await bench.client.call(AddComments(bench.task.id, comments))
    found = f"{plural(len(comments), 'finding')}, now in the diff" if comments else "no findings"
    page.ui.notify(f"The reviewer reported {found}.", timeout=10)
