"""This module reads what a task has come to, for `wait`. It reads the open task, or else the store."""

from msgspec.structs import replace

from ..checks.suggestion import suggest_check
from ..engine.comparison.absences import with_absences
from ..engine.services import Services
from ..model.comparison import Comparison
from ..model.errors import UsageError
from ..model.events import Asked, Event, Finished, Prompt, Rewound
from ..model.result import Result, Workspace
from ..model.tasks import TaskOutcome
from ..model.transcript import Transcript
from ..store.comparisons import find_comparison
from ..store.task_records import TaskRecord, TaskSessionRecord
from ..system.threads import in_thread
from . import summaries


async def read_outcome(services: Services, record: TaskRecord, session_id: str | None) -> TaskOutcome:
    """Return the outcome of one session of a task, or else of the whole task."""
    members = [member for member in record.members if session_id in (None, member.id)]
    if not members:
        raise UsageError(f"The task {record.id} has no session.")
    is_comparison = record.state.detached == "compare" or len(members) > 1
    if session_id is None and is_comparison:
        outcome = await _outcome_of_comparison(services, record)
    else:
        outcome = await _outcome_of_session(services, record, members[0])
    held = [message.text for message in summaries.held_prompts(record, session_id)]
    returned = [message.text for message in record.returned]
    return replace(outcome, held=held, returned=returned)


async def _outcome_of_comparison(services: Services, record: TaskRecord) -> TaskOutcome:
    comparison: Comparison | None
    open_task = services.updates.view.tasks.get(record.id)
    if open_task:
        comparison = open_task.comparison
    else:
        comparison = await in_thread(find_comparison, services.store, record.comparison)
    suggestion = None
    if comparison and comparison.lacks_a_check:
        suggestion = await in_thread(suggest_check, comparison.cwd)
    summary = record.summary
    if comparison:
        summary = summaries.with_judging(summary, comparison)
        comparison = await in_thread(with_absences, services.store, comparison)
    return TaskOutcome(
        form="compare",
        state=summary.state,
        comparison=comparison,
        suggested_check=suggestion,
        have_agents_ended=summary.have_agents_ended,
    )


async def _outcome_of_session(services: Services, record: TaskRecord, member: TaskSessionRecord) -> TaskOutcome:
    events: list[Event]
    open_session = services.updates.view.sessions.get(member.id)
    if member.refusal:
        events = [Finished(member.refusal)]
    elif open_session:
        events = list(open_session.transcript.as_events())
    else:
        events = await in_thread(_stored_events, services, member.id)

    last_turn = _last_turn(events, member)
    waits_at_ask = record.state.waits_at_ask and member.request.policy.access == "ask"
    if record.state.attended or waits_at_ask:
        # Whoever prints the turn would warn that nobody was there to answer these.
        last_turn = [event for event in last_turn if not isinstance(event, Asked)]
    state = next(session.state for session in record.summary.sessions if session.id == member.id)
    return TaskOutcome(form="run", state=state, last_turn=last_turn)


def _stored_events(services: Services, session_id: str) -> list[Event]:
    events: list[Event] = []
    for record in services.store.find(session_id):
        events.extend(services.catalog.events(record))
    return events


def _last_turn(events: list[Event], member: TaskSessionRecord) -> list[Event]:
    """Return the events of the last turn. They end with one `Finished` that holds the response, as a live turn does."""
    start = max((position for position, event in enumerate(events) if isinstance(event, Prompt)), default=0)
    turn = [event for event in events[start:] if not isinstance(event, Rewound)]
    transcript = Transcript.of(turn)
    if transcript.results:
        result = replace(transcript.results[-1], response=transcript.response(), final_text=transcript.final_text())
    else:
        reason = "Stopped before it began."
        if transcript.turns:
            reason = "Another process is running this session's latest turn."
        result = Result(
            id=member.id,
            agent=member.agent,
            status="cancelled",
            reason=reason,
            workspace=Workspace(member.request.cwd),
        )
    before_the_end = [event for event in turn if not isinstance(event, Finished)]
    return [*before_the_end, Finished(result)]
