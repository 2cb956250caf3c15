"""From a task as it is now to its summary and its record."""

import time

from msgspec.structs import replace

from ..model.commands.live import OpenTask
from ..model.comparison import Comparison
from ..model.events import Finished
from ..model.result import Result
from ..model.tasks import AT_WORK, Activity, BestCandidate, SessionSummary, TaskSummary, WaitingRequest, most_urgent
from ..model.text import one_line
from ..model.views import SessionView, TaskView
from ..store.task_records import TaskRecord, TaskSessionRecord

_MAX_DETAIL = 2000


def record_of(task: TaskView, opening: OpenTask, earlier: TaskRecord | None) -> TaskRecord:
    summary = _summary_of(task, earlier.summary if earlier else None)
    is_closed_by_user = earlier is not None and earlier.is_closed_by_user and not summary.is_at_work
    options = opening.options.without("env")
    return TaskRecord(
        summary=replace(summary, is_listed=bool(summary.title) and not is_closed_by_user),
        opening=replace(opening, cwd=task.state.cwd, options=options),
        state=task.state,
        comparison=task.comparison.id,
        check=task.comparison.check,
        members=tuple(map(_member, task.sessions)),
        unsent=earlier.unsent if earlier else (),
        is_closed_by_user=is_closed_by_user,
    )


def interrupted(record: TaskRecord) -> TaskRecord:
    """As it stands once its host has ended. One that had nothing left to do stays as it is."""
    if not record.summary.is_at_work:
        return record
    sessions = [
        replace(each, state="interrupted", asked=None) if each.state in AT_WORK else each
        for each in record.summary.sessions
    ]
    queued = [prompt for member in record.members for prompt in member.queue]
    return replace(
        record,
        summary=replace(record.summary, state="interrupted", sessions=tuple(sessions)),
        members=tuple(replace(member, queue=()) for member in record.members),
        unsent=tuple(dict.fromkeys([*record.unsent, *queued])),
    )


def closed_by_user(record: TaskRecord) -> TaskRecord:
    return replace(record, is_closed_by_user=True, summary=replace(record.summary, is_listed=False))


def best_of(comparison: Comparison) -> BestCandidate | None:
    """Return the most promising candidate, or None where there is nothing to judge.

    That is so for one agent with no check, and for agents with different prompts.
    """
    groups = comparison.groups()
    if len(groups) != 1 or (len(groups[0]) == 1 and comparison.check is None):
        return None
    best = groups[0][0]
    if best.result.status != "succeeded":
        verdict = best.result.status.replace("_", " ")
    elif best.check is None:
        verdict = "not checked"
    elif best.check.passed is not None and best.check.passed != best.good:
        verdict = "only old failures" if best.good else "weakened tests"
    else:
        verdict = best.check.verdict
    was_checked = best.check is not None and not best.check.pending
    is_undecided = len(groups[0]) > 1 and comparison.winner is None
    return BestCandidate(best.result.id, best.label, verdict, was_checked, was_checked and best.good, is_undecided)


def _summary_of(task: TaskView, earlier: TaskSummary | None) -> TaskSummary:
    earlier_sessions = {each.id: each for each in earlier.sessions} if earlier else {}
    sessions = tuple(_session_summary(each, earlier_sessions.get(each.id)) for each in task.sessions)
    states = [each.state for each in sessions]
    state = most_urgent([*states, "running"] if task.state.is_checking else states)
    now = time.time()
    return TaskSummary(
        id=task.id,
        title=next(filter(None, map(_title, task.sessions)), ""),
        cwd=task.state.cwd,
        created=earlier.created if earlier and earlier.title else now,
        updated=earlier.updated if earlier and earlier.state == state else now,
        state=state,
        sessions=sessions,
        comparison=task.comparison.id if task.comparison.candidates else None,
        best=best_of(task.comparison),
    )


def _title(session: SessionView) -> str:
    """Empty only before its first prompt."""
    title = session.record.title or one_line("".join(each.text for each in session.state.queue[:1]), 80)
    return title or ("(refused)" if session.transcript.results else "")


def _session_summary(session: SessionView, earlier: SessionSummary | None) -> SessionSummary:
    transcript = session.transcript
    asked = _oldest_request(session, earlier.asked if earlier else None)
    state: Activity
    if asked:
        state = "waiting"
    elif session.is_busy:
        state = "queued" if session.state.phase == "waiting" else "running"
    else:
        state = "interrupted" if earlier and earlier.state == "interrupted" else "done"
    status = transcript.results[-1].status if transcript.results else None
    cost = session.total("cost")
    return SessionSummary(id=session.id, agent=session.label, state=state, status=status, asked=asked, cost=cost)


def _oldest_request(session: SessionView, earlier: WaitingRequest | None) -> WaitingRequest | None:
    exchange = next(iter(session.transcript.waiting.values()), None) if session.is_busy else None
    if exchange is None:
        return None
    asked = exchange.asked
    since = earlier.since if earlier and earlier.id == asked.id else time.time()
    detail = asked.detail if len(asked.detail) <= _MAX_DETAIL else f"{asked.detail[:_MAX_DETAIL]}…"
    return WaitingRequest(asked.id, asked.kind, one_line(asked.title, _MAX_DETAIL), detail, since)


def _member(session: SessionView) -> TaskSessionRecord:
    state = session.state
    request = replace(state.request, cwd=state.record.home or state.request.cwd, check=None)
    refusal = _last_turn_if_refused(session)
    return TaskSessionRecord(
        id=session.id,
        agent=session.agent.name,
        role=state.role,
        request=request,
        queue=tuple(each.text for each in state.queue),
        refusal=refusal,
    )


def _last_turn_if_refused(session: SessionView) -> Result | None:
    """A refusal is a `Finished` with no `Prompt` before it."""
    last_two = session.transcript.blocks[-2:]
    is_refusal = bool(last_two) and all(isinstance(block, Finished) for block in last_two)
    return session.transcript.results[-1] if is_refusal else None
