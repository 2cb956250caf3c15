"""This module follows a pull request: its state and checks, its reviewers' comments, and the prompt made of them."""

import contextlib
import os
import time
from typing import NamedTuple

import anyio
from msgspec.structs import replace

from ...agents import planning
from ...forges import remotes
from ...forges.choosing import FORGES
from ...forges.forge import FailedCheck, Forge, PullRequestReport
from ...forges.transport import Transport
from ...model.commands.pull_requests import PickMerged, PlaceComments
from ...model.comparison import Comparison
from ...model.disclosure import Excerpt
from ...model.errors import AgentShellError, UsageError
from ...model.feedback import Comment, pull_request_prompt
from ...model.pull_requests import Feedback, PullRequest
from ...model.text import one_line
from ...policy.disclosure import screen
from ...store.pull_requests import PushRecord
from ...system.threads import even_if_cancelled, in_thread
from ...workspace.git import git
from ...workspace.worktree import snapshots
from ...workspace.worktree.snapshots import Snapshot
from ..comparison.changing import resolve_id
from ..engine import Engine
from ..handlers import handle_step
from . import comments, records

_SECONDS_FOR_A_LIST = 8  # A list waits no longer than this for a forge.
_SECONDS_FOR_A_FETCH = 5
_MAX_LOGS = 5


class Refreshed(NamedTuple):
    """This holds a pull request as it is now, with the comments that the agent has not been sent."""

    record: PushRecord
    pull_request: PullRequest
    failed_checks: list[FailedCheck]
    comments: list[Comment]


async def require_record(engine: Engine, reference: str) -> PushRecord:
    """Return the record of the pull request that an id means. Raise UsageError if there is none."""
    referent = await resolve_id(engine, reference)
    record = await in_thread(records.record_of, engine.services.data, referent)
    if record is None or record.pull_request is None:
        raise UsageError(f"No pull request is known for this work. To open or find one: agentshell pr {reference}")
    return record


def _forge_of(record: PushRecord) -> Forge:
    assert record.forge and record.repository
    folder = record.root if os.path.isdir(record.root) else os.sep  # The project may have moved.
    return FORGES[record.forge](record.repository, folder)


# Asking the forge.


async def refresh(engine: Engine, reference: str) -> Refreshed:
    """Ask the forge, store its answer, and bring the candidate's comments and the pick into line with it."""
    data = engine.services.data
    known = await require_record(engine, reference)
    async with records.changing(data, known.id) as record:
        if record is None or record.pull_request is None:
            raise UsageError("This work has just been pushed to another branch. Try again.")
        if record.pull_request.state == "merged":  # That is final, and `asked` stays the time when we learnt of it.
            return Refreshed(record, record.pull_request, [], [])

        report = await _forge_of(record).report(record.pull_request.number)
        comparison, snapshot = await _work_of(engine, record)
        unsent = await _follow_comments(engine, record, report, comparison, snapshot)
        record.pull_request = replace(
            report.pull_request,
            failing=tuple(one_line(check.name, 80) for check in report.failed_checks),
            comments=len(unsent),
            asked=time.time(),
        )
        await in_thread(record.save, data)
    if comparison and record.pull_request.state == "merged":
        with contextlib.suppress(AgentShellError):  # It only counts in the table of wins.
            await handle_step(engine, PickMerged(comparison.id, record.session))
    return Refreshed(record, record.pull_request, report.failed_checks, unsent)


async def refresh_if_stale(engine: Engine, reference: str) -> None:
    """Refresh an open pull request for a list. What goes wrong is stored with it, and is never raised."""
    with contextlib.suppress(AgentShellError):
        record = await require_record(engine, reference)
        known = record.pull_request
        if known is None or not known.is_stale:
            return
        problem = "The forge is slow to answer."
        with anyio.move_on_after(_SECONDS_FOR_A_LIST):
            try:
                await refresh(engine, reference)
                return
            except AgentShellError as error:
                problem = one_line(str(error), 300)
        with anyio.move_on_after(1):  # Whoever holds the record longer is pushing or refreshing it.
            async with records.changing(engine.services.data, record.id) as latest:
                if latest and latest.pull_request == known:
                    latest.pull_request = replace(known, problem=problem, asked=time.time())
                    await even_if_cancelled(latest.save, engine.services.data)


async def _work_of(engine: Engine, record: PushRecord) -> tuple[Comparison | None, Snapshot | None]:
    """Return the comparison and the latest snapshot of what was pushed, as far as they are still there."""
    with contextlib.suppress(AgentShellError):
        referent = await resolve_id(engine, record.session)
        comparison = referent.comparison
        folder = referent.record.worktree if referent.record else None
        if comparison and record.session in comparison.candidates:
            folder = comparison.candidates[record.session].result.workspace.worktree
        snapshot = referent.unstored
        if folder:
            snapshot = await in_thread(snapshots.find, engine.services.data, folder)
        return comparison, snapshot
    return None, None


async def _follow_comments(
    engine: Engine,
    record: PushRecord,
    report: PullRequestReport,
    comparison: Comparison | None,
    snapshot: Snapshot | None,
) -> list[Comment]:
    """Put new comments on the diff, take resolved ones off it, and return those that wait to be sent.

    One that was on the diff and is gone from there has been sent or dismissed by the user.
    """
    unresolved = {}
    if report.pull_request.state == "open":
        unresolved = {comments.id_of(each): each for each in report.comments}
    dealt_with = {*record.shown_comments, *record.sent_comments}
    new = [each for key, each in unresolved.items() if key not in dealt_with]
    if any(each.first for each in new):
        await _fetch_head(record, report.head)
    added = [await in_thread(comments.placed, each, record, report.head, snapshot) for each in new]
    if comparison is None:
        return added

    on_the_diff = [each for each in comparison.comments if each.is_from_forge]
    resolved = [each.id for each in on_the_diff if each.id not in unresolved]
    if added or resolved:
        with contextlib.suppress(AgentShellError):  # If the comparison is busy, the next refresh does it.
            await handle_step(engine, PlaceComments(comparison.id, added, resolved))
            if not comparison.ephemeral:  # That one forgets its comments.
                # A thread that is resolved and then opened again is news again.
                shown = [key for key in record.shown_comments if key not in resolved]
                record.shown_comments = shown + [each.id for each in added]
    waiting = {each.id: each for each in [*on_the_diff, *added] if each.id in unresolved}
    return list(waiting.values())


async def _fetch_head(record: PushRecord, head: str) -> None:
    """Fetch what somebody else has pushed, since comments count their lines in it."""
    with contextlib.suppress(AgentShellError), anyio.move_on_after(_SECONDS_FOR_A_FETCH):
        if not await in_thread(git.resolve, record.root, head):
            remote = await in_thread(lambda: remotes.read(record.root, record.destination.remote, for_pushing=True))
            await Transport(record.root, on_terminal=False).fetch(remote, record.destination.branch, head)


# Telling the agent.


async def feedback(engine: Engine, reference: str) -> Feedback:
    """Write the prompt with the failing logs and the unsent comments, as the agent's rules let it see them."""
    refreshed = await refresh(engine, reference)
    pull_request = refreshed.pull_request
    if not pull_request.has_feedback:
        raise UsageError(f"No check has failed, and no comment is waiting. Pull request {pull_request.in_words}")
    forge = _forge_of(refreshed.record)
    logs = []
    for number, check in enumerate(refreshed.failed_checks):
        text = check.summary
        if check.job and number < _MAX_LOGS:
            try:
                text = await forge.log(check.job)
            except AgentShellError as error:
                text = f"{check.summary}\nIts log cannot be read. {error}"
        logs.append(f"{one_line(check.name)}\n{text}")
    return await in_thread(_screened_feedback, engine, refreshed, logs)


def _screened_feedback(engine: Engine, refreshed: Refreshed, logs: list[str]) -> Feedback:
    session = refreshed.record.session
    view = engine.services.updates.view.sessions.get(session)
    record = next(iter(engine.services.store.find(session)), None)
    request = record.request if record else None
    if view:  # An ephemeral session is not stored, and an open one's rules may be newer.
        record = view.record
        request = view.request
    if record is None or request is None:
        raise UsageError("No agent can take this: the work is a selection, or its session is gone.")
    home = record.home or refreshed.record.root
    cwd = record.cwd if os.path.isdir(record.cwd) else home
    policy, _ = planning.with_repository(request.policy, home, cwd)

    excerpts = [Excerpt(log) for log in logs]
    for comment in refreshed.comments:
        excerpts += [Excerpt(comment.text), Excerpt(comment.quote, (comment.path or ".",))]
    # The project has files of secrets that a worktree lacks, and the worktree may have its own.
    at_home = screen(excerpts, policy, home)
    excerpts = [replace(each, text=text) for each, text in zip(excerpts, at_home.texts, strict=True)]
    screened = screen(excerpts, policy, cwd)
    screened = replace(screened, left_out=list(dict.fromkeys(at_home.left_out + screened.left_out)))
    texts = iter(screened.texts)
    allowed_logs = [next(texts) for _ in logs]
    allowed_comments = [replace(each, text=next(texts), quote=next(texts)) for each in refreshed.comments]
    return Feedback(
        session=session,
        prompt=screened.with_note(pull_request_prompt(allowed_logs, allowed_comments)),
        failing=list(refreshed.pull_request.failing),
        comments=[each.id for each in refreshed.comments],
        left_out=screened.left_out,
    )


async def note_sent(engine: Engine, reference: str, comment_ids: list[str]) -> None:
    """Record that the agent has got these comments, and take them off the diff."""
    data = engine.services.data
    known = await require_record(engine, reference)
    async with records.changing(data, known.id) as record:
        if record and record.pull_request:
            newly_sent = [each for each in comment_ids if each not in record.sent_comments]
            record.sent_comments = record.sent_comments + newly_sent
            waiting = max(0, record.pull_request.comments - len(newly_sent))
            record.pull_request = replace(record.pull_request, comments=waiting)
            await in_thread(record.save, data)
    comparison, _ = await _work_of(engine, known)
    if comparison and comment_ids:
        await handle_step(engine, PlaceComments(comparison.id, [], comment_ids))
