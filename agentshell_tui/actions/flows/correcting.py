"""Getting a candidate corrected: by comments, a reply, its failed check, or another agent's review."""

from msgspec.structs import replace

from agentshell_core.model import review
from agentshell_core.model.commands.live import AddSession, Send
from agentshell_core.model.commands.reviewing import AddComments, RemoveComments
from agentshell_core.model.commands.rules import ScreenExcerpts
from agentshell_core.model.commands.work import DiffToReview
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.disclosure import Excerpt, Screened
from agentshell_core.model.errors import UsageError
from agentshell_core.model.feedback import Comment, comments_prompt, failure_prompt
from agentshell_core.model.message import Message
from agentshell_core.model.record import new_id
from agentshell_core.model.text import plural
from agentshell_core.model.views import SessionView

from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, InfoDialog, TextDialog, ask
from ...workbench import Workbench
from . import sending
from .pickers import pick_agent


def why_no_agent(page: Page, candidate: Candidate) -> str | None:
    if page.bench.session(candidate.result.id):
        return None
    if candidate.is_selection:
        return "A selection has no agent."
    return "Its pane is closed. Resume it first."


def why_no_failure_to_send(page: Page, candidate: Candidate) -> str | None:
    bench = page.bench
    session = bench.session(candidate.result.id)
    if session is None:
        return why_no_agent(page, candidate)
    if not (bench.comparison.check and candidate.check and candidate.check.passed is False):
        return "This candidate has no failed check to send back."
    if session.is_busy:
        return f"{bench.name_of(session)} is still working."
    return None


def why_no_comments(page: Page, candidate: Candidate) -> str | None:
    if not page.bench.comments_on(candidate):
        return f"There are no comments on this candidate. {page.key('diff.comment')} in its diff writes one."
    return None


async def _send_to(page: Page, session: SessionView, prompt: str) -> bool:
    page.bench.reading.candidate = session.id  # The cursor stays on this candidate, wherever it then ranks.
    return bool(await sending.send_to(page, [session], prompt))


async def reply(page: Page, candidate: Candidate) -> None:
    """Send a prompt to this candidate's agent alone. If it is not sent, it goes into the main prompt."""
    session = page.bench.session(candidate.result.id)
    if session is None:
        return
    text = await ask(page, TextDialog(f"Reply to {page.bench.name_of(session)}"))
    if text and not await _send_to(page, session, text):
        page.ui.take_back(page.bench, [text])


async def send_failure(page: Page, candidate: Candidate) -> None:
    """Send the output of a failed check to the candidate's agent."""
    session = page.bench.session(candidate.result.id)
    command = page.bench.comparison.check
    if not (session and command and candidate.check):
        return
    screened = await _screen_for(page, session, [Excerpt(failure_prompt(command, candidate.check))])
    if await _send_to(page, session, screened.with_note(screened.texts[0])):
        page.notify(f"Sent the failed check to {page.bench.name_of(session)}.", timeout=3)


async def send_comments(page: Page, candidate: Candidate) -> None:
    """Send a candidate's comments to its agent or to all. They are removed only once an agent has got them."""
    bench = page.bench
    comments = bench.comments_on(candidate)
    choices = _possible_receivers(bench, candidate)
    if not choices:
        raise UsageError("No pane is open to take them.")
    sessions = await ask(page, ChoiceDialog(f"Send {plural(len(comments), 'comment')}", choices)) or []
    bench.reading.candidate = candidate.result.id
    authors = [session for session in sessions if session.id == candidate.result.id]
    others = [session for session in sessions if session.id != candidate.result.id]
    receivers = []
    for group in (authors, others):
        sessions_by_prompt: dict[str, list[SessionView]] = {}
        for session in group:
            prompt = await _comments_prompt_for(page, session, comments, on_own_work=group is authors)
            sessions_by_prompt.setdefault(prompt, []).append(session)
        for prompt, same_sessions in sessions_by_prompt.items():
            receivers += await sending.send_to(page, same_sessions, prompt)
    if receivers:
        await page.call(RemoveComments(bench.task.id, [comment.id for comment in comments]))


async def _comments_prompt_for(page: Page, session: SessionView, comments: list[Comment], *, on_own_work: bool) -> str:
    """Write the prompt with these comments, without the quotes and values that the session's rules withhold."""
    quotes = [Excerpt(comment.quote, (comment.path or ".",)) for comment in comments]
    texts = [Excerpt(comment.text) for comment in comments]
    screened = await _screen_for(page, session, quotes + texts)
    allowed_comments = []
    for index, comment in enumerate(comments):
        allowed_comments.append(replace(comment, quote=screened.texts[index], text=screened.texts[len(quotes) + index]))
    return screened.with_note(comments_prompt(allowed_comments, on_own_work=on_own_work))


async def _screen_for(page: Page, session: SessionView, excerpts: list[Excerpt]) -> Screened:
    """Take out of the excerpts what this session's rules do not let its agent read, and tell the user of that."""
    request = session.request
    screened = await page.call(ScreenExcerpts(excerpts, request.policy, request.cwd, session.record.home))
    if screened.note:
        page.notify(screened.note, severity="warning")
    return screened


def _possible_receivers(bench: Workbench, candidate: Candidate) -> list[tuple[str, list[SessionView]]]:
    """Return the choices of who gets the comments: the agents that wrote the candidate, or all."""
    author_ids = candidate.sources or [candidate.result.id]
    everyone = [session for session in bench.sessions if session.state.role == "candidate"]
    authors = [session for session in everyone if session.id in author_ids]
    choices = []
    if authors:
        choices.append((f"To {', '.join(bench.name_of(session) for session in authors)}", authors))
    if len(everyone) > len(authors):
        choices.append((f"To all {len(everyone)} agents", everyone))
    return choices


async def choose_rival(page: Page, candidate: Candidate) -> bool:
    """Let the user choose what this candidate's diff is shown against. Return False if they decline."""
    bench = page.bench
    choices = [([("The base", "")], "")]
    for other in bench.candidates:
        if other.tree and other.result.id != candidate.result.id:
            choices.append(([bench.numbered_name(other)], other.result.id))
    chosen = await ask(page, ChoiceDialog("Diff against", choices))
    if chosen is None:
        return False
    bench.reading.against = chosen or None
    bench.reading.is_last_turn = False
    bench.changed()
    return True


async def cross_review(page: Page, candidate: Candidate) -> None:
    """Have another agent review a candidate. It runs in a pane of its own, so that the user can ask it more."""
    bench = page.bench
    folder, diff = await page.call(DiffToReview(bench.cwd, session=candidate.result.id))
    reviewers_policy = replace(bench.policy, access="inspect")
    screened_diff = await page.call(ScreenExcerpts([Excerpt(diff)], reviewers_policy, folder, bench.cwd))
    prompt = review.review_prompt(screened_diff)
    spec = await pick_agent(page, "Who reviews it?", "The reviewer can read the worktree, and change nothing.")
    if not spec:
        return
    reviewer_id = await page.call(AddSession(bench.task.id, spec, "reviewer", folder, f"Review of {candidate.label}"))
    reviewer = bench.client.view.sessions[reviewer_id]
    bench.set_targeted(reviewer_id, False)
    bench.reading.candidate = candidate.result.id
    await page.call(Send([reviewer_id], Message(prompt)))
    page.notify(f"{bench.name_of(reviewer)} is reviewing it, in a pane of its own. Its findings will show in the diff.")
    await bench.client.until(lambda: not reviewer.is_busy)
    if bench.session(reviewer_id) and reviewer.transcript.results:
        await _add_findings_as_comments(page, bench, candidate, reviewer)


async def _add_findings_as_comments(page: Page, bench: Workbench, candidate: Candidate, reviewer: SessionView) -> None:
    transcript = await bench.client.whole_transcript(reviewer)
    result, findings = review.read_findings(replace(transcript.results[-1], response=transcript.response()))
    if findings is None:
        failed = ("✗ The review failed, so nothing is known about this diff.\n", "error bold")
        await ask(page.ui, InfoDialog("Review", [failed, (result.reason or "", "")]))
        return
    comments = [
        Comment(
            id=new_id(),
            candidate=candidate.result.id,
            text=finding.message,
            path=finding.file,
            first=finding.line or None,
            severity=finding.severity,
            reviewer=bench.name_of(reviewer),
        )
        for finding in findings
    ]
    await bench.client.call(AddComments(bench.task.id, comments))
    if comments:
        page.ui.notify(f"The reviewer reported {plural(len(comments), 'finding')}, now in the diff.", timeout=10)
    else:
        page.ui.notify("The reviewer reported no findings.", timeout=10)
