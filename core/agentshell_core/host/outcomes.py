"""What a task has come to, for `wait`. It is read from the open task, or else from the store."""

from msgspec.structs import replace

from ..checks.suggestion import suggest_check
from ..engine.services import Services
from ..model.errors import UsageError
from ..model.events import Asked, Event, Finished, Prompt, Rewound
from ..model.result import Result, Workspace
from ..model.tasks import TaskOrSession, TaskOutcome
from ..model.transcript import Transcript
from ..store.comparisons import find_comparison
from ..store.task_records import TaskRecord, TaskSessionRecord
from ..system.threads import in_thread


async def read_outcome(services: Services, record: TaskRecord, target: TaskOrSession) -> TaskOutcome:
    members = [member for member in record.members if target.session in (None, member.id)]
    if not members:
        raise UsageError(f"The task {record.id} has no session.")
    if target.session is None and (record.state.detached == "compare" or len(members) > 1):
        return await _of_comparison(services, record)
    (member,), view = members, services.updates.view
    if member.refusal:
        events: list[Event] = [Finished(member.refusal)]
    elif member.id in view.sessions:
        events = list(view.sessions[member.id].transcript.as_events())
    else:
        events = await in_thread(_stored_events, services, member.id)
    last_turn = _last_turn(events, member)
    if record.state.attended or (record.state.waits_at_ask and member.request.policy.access == "ask"):
        last_turn = [event for event in last_turn if not isinstance(event, Asked)]  # They did not go unanswered.
    state = next(each.state for each in record.summary.sessions if each.id == member.id)
    return TaskOutcome(form="run", state=state, last_turn=last_turn)


async def _of_comparison(services: Services, record: TaskRecord) -> TaskOutcome:
    task = services.updates.view.tasks.get(record.id)
    comparison = task.comparison if task else await in_thread(find_comparison, services.store, record.comparison)
    suggestion = await in_thread(suggest_check, comparison.cwd) if comparison and comparison.lacks_a_check else None
    return TaskOutcome(form="compare", state=record.summary.state, comparison=comparison, suggested_check=suggestion)


def _stored_events(services: Services, session_id: str) -> list[Event]:
    return [event for record in services.store.find(session_id) for event in services.catalog.events(record)]


def _last_turn(events: list[Event], member: TaskSessionRecord) -> list[Event]:
    """It ends with one `Finished` that holds the response, as a live turn does."""
    start = max((at for at, event in enumerate(events) if isinstance(event, Prompt)), default=0)
    events = [event for event in events[start:] if not isinstance(event, Rewound)]
    transcript = Transcript.of(events)
    if transcript.results:
        result = replace(transcript.results[-1], response=transcript.response(), final_text=transcript.final_text())
    else:
        reason, workspace = "Stopped before it began.", Workspace(member.request.cwd)
        result = Result(id=member.id, agent=member.agent, status="cancelled", reason=reason, workspace=workspace)
    return [*(event for event in events if not isinstance(event, Finished)), Finished(result)]
