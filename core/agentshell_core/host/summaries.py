"""This module turns an open task into its summary and its record. Its functions change nothing."""

import time
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ..engine.session.session import TITLE_LENGTH
from ..model.comparison import Comparison
from ..model.events import Finished
from ..model.message import Message
from ..model.record import SessionRecord
from ..model.result import Result, Status
from ..model.tasks import AT_WORK, Activity, BestCandidate, SessionSummary, TaskSummary, WaitingRequest, most_urgent
from ..model.text import one_line
from ..model.titles import short_title
from ..model.views import SessionView, TaskView
from ..store.pull_requests import PushRecord
from ..store.task_records import TaskRecord, TaskSessionRecord, TaskSettings

_MAX_DETAIL = 2000  # Every client is sent every summary, so long texts are cut.


def record_of(
    task: TaskView, settings: TaskSettings, queues: Mapping[str, tuple[Message, ...]], earlier: TaskRecord | None
) -> TaskRecord:
    """Return an open task's record. `queues` has each session's unsent prompts, and `earlier` is its last record."""
    if earlier:
        summary = _summary_of(task, earlier.summary)
        is_closed_by_user = earlier.is_closed_by_user and not summary.is_at_work
        returned = earlier.returned
    else:
        summary = _summary_of(task, None)
        is_closed_by_user = False
        returned = ()
    record = TaskRecord(
        summary=replace(summary, is_listed=bool(summary.title) and not is_closed_by_user),
        settings=settings,
        state=task.state,
        comparison=task.comparison.id,
        check=task.comparison.check,
        members=tuple(_session_record(session, queues.get(session.id, ())) for session in task.sessions),
        is_closed_by_user=is_closed_by_user,
    )
    return with_returned(record, returned)


# Unsent prompts.


def held_prompts(record: TaskRecord, session_id: str | None = None) -> list[Message]:
    """Return the prompts that wait for the task to be resumed, or only those for one of its sessions."""
    at_work = {session.id for session in record.summary.sessions if session.state in AT_WORK}
    held: list[Message] = []
    for member in record.members:
        if member.id not in at_work and session_id in (None, member.id):
            # A prompt for several agents is in the queue of each, and the user wrote it only once.
            held += [message for message in member.queue if message not in held]
    return held


def with_returned(record: TaskRecord, returned: Iterable[Message]) -> TaskRecord:
    """Return the record with these as its returned prompts, and with a summary that shows all its unsent ones."""
    distinct = tuple(dict.fromkeys(returned))
    shown = tuple(_shortened(message.text) for message in [*distinct, *held_prompts(record)])
    return replace(record, returned=distinct, summary=replace(record.summary, unsent=shown))


def without_queues(record: TaskRecord, session_id: str | None = None) -> TaskRecord:
    """Return the record with the queue of one session emptied, or else those of all."""
    members = []
    for member in record.members:
        if session_id in (None, member.id):
            member = replace(member, queue=())
        members.append(member)
    return with_returned(replace(record, members=tuple(members)), record.returned)


# Tasks that are not open.


def interrupted(record: TaskRecord) -> TaskRecord:
    """Return the record as it stands once its host has ended. One that had nothing left to do keeps its state.

    A detached task keeps its queues for when it is resumed. A window's task hands them back to the user instead, who
    sees how far the agent got before sending them again.
    """
    if not record.summary.is_at_work:
        return with_returned(record, record.returned)
    sessions = []
    for session in record.summary.sessions:
        if session.state in AT_WORK:
            session = replace(session, state="interrupted", asked=None)
        sessions.append(session)
    record = replace(record, summary=replace(record.summary, state="interrupted", sessions=tuple(sessions)))
    if record.state.detached:
        return with_returned(record, record.returned)
    return with_returned(without_queues(record), [*record.returned, *held_prompts(record)])


def with_judging(summary: TaskSummary, comparison: Comparison) -> TaskSummary:
    """Return a closed task's summary with what its judges have done since. An answer ends a judge's interruption."""
    summary = replace(summary, judges_spending=comparison.judges_spending)
    judgement = comparison.fresh_judgement
    has_answer = judgement is not None and judgement.status == "answered"
    is_nothing_left = summary.have_agents_ended and not comparison.is_undecided_for_now
    if summary.state == "interrupted" and has_answer and is_nothing_left:
        return replace(summary, state="done")
    return summary


def with_later_turns(summary: TaskSummary, stored: Iterable[SessionRecord]) -> TaskSummary:
    """Return a closed task's summary with the status and the cost of the sessions that have taken a turn since."""
    later = {record.id: record for record in stored if record.updated > summary.updated}
    sessions = []
    for session in summary.sessions:
        record = later.get(session.id)
        if record and session.state == "done":
            session = replace(
                session,
                status=_status_of_last_turn(record),
                cost=record.cost,
                estimated_cost=record.estimated_cost,
                is_cost_partial=record.is_cost_partial,
            )
        sessions.append(session)
    return replace(summary, sessions=tuple(sessions))


def _status_of_last_turn(record: SessionRecord) -> Status | None:
    """Return how a stored session's last turn ended. That is unknown while it runs, and after a kill."""
    if record.status in ("running", "interrupted", "damaged"):
        return None
    return record.status


def closed_by_user(record: TaskRecord) -> TaskRecord:
    """Return the record of a task that has left the list."""
    return replace(record, is_closed_by_user=True, summary=replace(record.summary, is_listed=False))


def with_pull_request(record: TaskRecord, pushes: Iterable[PushRecord]) -> TaskRecord:
    """Return the record with its pull request. A merged one closes the task, unless that has worked since."""
    for push in pushes:
        is_of_a_lone_session = any(push.id.startswith(f"{member.id}-") for member in record.members)
        if push.id != record.comparison and not is_of_a_lone_session:
            continue
        pull_request = push.pull_request
        summary = replace(record.summary, branch=push.destination.branch, pull_request=pull_request)
        record = replace(record, summary=summary)
        is_merged = pull_request is not None and pull_request.state == "merged"
        if pull_request and is_merged and not summary.is_at_work and summary.updated <= pull_request.asked:
            return closed_by_user(record)
    return record


# Summaries.


def best_of(comparison: Comparison) -> BestCandidate | None:
    """Return the most promising candidate, or None where there is nothing to judge.

    That is so for one agent with no check, and for agents with different prompts.
    """
    groups = comparison.groups()
    if len(groups) != 1:
        return None
    rivals = groups[0]
    if len(rivals) == 1 and comparison.check is None:
        return None
    best = rivals[0]
    if best.result.status != "succeeded":
        verdict = best.result.status.replace("_", " ")
    elif best.check is None:
        verdict = "not checked"
    elif best.check.passed is None or best.check.passed == best.good:
        verdict = best.check.verdict
    elif best.good:
        verdict = "only old failures"
    else:
        verdict = "weakened tests"
    was_checked = best.check is not None and not best.check.pending
    is_undecided = len(rivals) > 1 and comparison.decision_by_tests().winner is None
    return BestCandidate(best.result.id, best.label, verdict, was_checked, was_checked and best.good, is_undecided)


def _summary_of(task: TaskView, earlier: TaskSummary | None) -> TaskSummary:
    earlier_sessions = {}
    if earlier:
        earlier_sessions = {session.id: session for session in earlier.sessions}
    sessions = tuple(_session_summary(session, earlier_sessions.get(session.id)) for session in task.sessions)

    states = [session.state for session in sessions]
    if task.state.is_checking:
        states.append("running")
    state = most_urgent(states)

    created = updated = time.time()
    if earlier and earlier.title:  # A task's age counts from its first prompt.
        created = earlier.created
    if earlier and earlier.state == state:
        updated = earlier.updated

    summary = TaskSummary(
        id=task.id,
        title=next(filter(None, map(_title, task.sessions)), ""),
        cwd=task.state.cwd,
        created=created,
        updated=updated,
        state=state,
        sessions=sessions,
        comparison=task.comparison.id if task.comparison.candidates else None,
        best=best_of(task.comparison),
        judges_spending=task.comparison.judges_spending,
    )
    return with_standing(summary, task.comparison)


def with_standing(summary: TaskSummary, comparison: Comparison) -> TaskSummary:
    """Return the summary with the branch of its work, its target, and how far that has moved."""
    standing = comparison.standing
    if standing is None:
        return summary
    branch = comparison.branch
    if summary.branch and not comparison.prompt:  # A comparison with no candidate yet is stored without its prompt.
        branch = summary.branch
    return replace(summary, branch=branch, target=standing.target or None, behind=comparison.commits_behind(standing))


def _title(session: SessionView) -> str:
    """Return a session's title, which is empty only before its first prompt."""
    title = session.record.title
    if title and session.transcript.turns:
        first_prompt = session.transcript.prompt_of(1).text
        is_users_own = title != one_line(first_prompt, TITLE_LENGTH)
        if not is_users_own:
            return short_title(first_prompt) or title
    if title:
        return title
    if session.state.queue:
        return short_title(session.state.queue[0].text)
    if session.transcript.results:
        return "(refused)"
    return ""


def _session_summary(session: SessionView, earlier: SessionSummary | None) -> SessionSummary:
    asked = _oldest_request(session, earlier)
    state: Activity
    if asked:
        state = "waiting"
    elif session.state.phase == "waiting":
        state = "queued"
    elif session.is_busy:
        state = "running"
    elif earlier and earlier.state == "interrupted":
        state = "interrupted"
    else:
        state = "done"
    results = session.transcript.results
    status = results[-1].status if results else None
    spending = session.spending()
    return SessionSummary(
        id=session.id,
        agent=session.label,
        state=state,
        status=status,
        asked=asked,
        cost=spending.cost,
        estimated_cost=spending.estimated_cost,
        is_cost_partial=spending.is_partial,
    )


def _oldest_request(session: SessionView, earlier: SessionSummary | None) -> WaitingRequest | None:
    """Return the request of this session that has waited longest for an answer, if any waits."""
    if not (session.is_busy and session.transcript.waiting):
        return None
    asked = next(iter(session.transcript.waiting.values())).asked
    since = time.time()
    if earlier and earlier.asked and earlier.asked.id == asked.id:
        since = earlier.asked.since
    return WaitingRequest(asked.id, asked.kind, one_line(asked.title, _MAX_DETAIL), _shortened(asked.detail), since)


def _shortened(text: str) -> str:
    if len(text) <= _MAX_DETAIL:
        return text
    return f"{text[:_MAX_DETAIL]}…"


def _session_record(session: SessionView, queue: tuple[Message, ...]) -> TaskSessionRecord:
    state = session.state
    return TaskSessionRecord(
        id=session.id,
        agent=session.agent.name,
        role=state.role,
        request=replace(state.request, cwd=state.record.home or state.request.cwd, check=None),
        queue=queue,
        refusal=_last_turn_if_refused(session),
    )


def _last_turn_if_refused(session: SessionView) -> Result | None:
    """Return the last result if its turn was refused, which shows as a `Finished` with no `Prompt` before it."""
    last_two = session.transcript.blocks[-2:]
    if last_two and all(isinstance(block, Finished) for block in last_two):
        return session.transcript.results[-1]
    return None
