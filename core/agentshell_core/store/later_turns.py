"""This module brings a candidate up to the turns that were taken outside its comparison, as by `run --resume`.

Such a turn may be its own session's, or that of a fork or a hand-over, which goes on in the same worktree. Otherwise a
crash in that turn would leave the candidate looking finished, and another agent's work would count as its own.
"""

from msgspec.structs import replace

from ..model.candidates import candidate_of, results_in_round, with_figures_of
from ..model.comparison import Candidate
from ..model.events import Finished, Prompt
from ..model.message import Message
from ..model.record import RecordStatus, SessionRecord
from ..model.result import Result
from ..model.transcript import Transcript
from .store import Store


def caught_up(store: Store, candidate: Candidate, *, may_have_successor: bool) -> Candidate:
    """Return the candidate with the result of the latest turn in its worktree. Its files and its verdict stay.

    Other sessions are looked for only with `may_have_successor`, since that reads all of the project's.
    """
    worktree = candidate.result.workspace.worktree
    own = next(iter(store.find(candidate.result.id)), None)
    if own is None or worktree is None or own.worktree != worktree:
        return candidate  # It is a selection, is not stored, or has gone on to a later round.
    has_changed = _has_changed_since(own, candidate)
    if has_changed:
        candidate = _with_result_of(store, own, candidate)
    if has_changed or may_have_successor or candidate.authors:
        candidate = _with_successors(store, own, candidate)
    return candidate


def with_successors_figures(
    store: Store, own: SessionRecord, transcript: Transcript, candidate: Candidate
) -> Candidate:
    """Return the candidate with figures that are summed over its own transcript and the turns of its successors."""
    later_results: list[Result] = []
    for record in _having_worked_in_worktree(store, own):
        if (record.created or 0) > (own.created or 0):
            # Its transcript begins with a copy of its parent's turns, which must not count twice.
            later_results += [result for result in _transcript_of(store, record).results if result.id == record.id]
    if not later_results:
        return candidate
    return with_figures_of(candidate, results_in_round(transcript, candidate.turns_before) + later_results)


def last_status(store: Store, record: SessionRecord) -> RecordStatus | None:
    """Return how a session's last turn ended, passing over any that was taken back, as that of a failed update is."""
    if record.status in (None, "succeeded", "damaged"):
        return record.status
    transcript = _transcript_of(store, record)
    if not transcript.results:
        return record.status
    return candidate_of(record, transcript, "").result.status


def _has_changed_since(record: SessionRecord, candidate: Candidate) -> bool:
    """Say whether a session has ended or undone a turn since its candidate was made."""
    if record.status in (None, "running", "damaged"):
        return False
    if candidate.session_updated is None:  # An earlier release stored it.
        return record.status != candidate.result.status
    return record.updated > candidate.session_updated


def _transcript_of(store: Store, record: SessionRecord) -> Transcript:
    """Return a session's transcript. A killed turn gets a result, or is left out if its files are taken back."""
    events = store.events(record.id)
    starts = [(position, event) for position, event in enumerate(events) if isinstance(event, Prompt)]
    if record.interruption is None or not starts:
        return Transcript.of(events)
    position, last_prompt = starts[-1]
    if last_prompt.is_for_update:
        return Transcript.of(events[:position])
    return Transcript.of([*events, Finished(record.interruption)])


def _with_result_of(store: Store, record: SessionRecord, candidate: Candidate) -> Candidate:
    """Return the candidate with its session's last result, and with figures that include the later turns."""
    transcript = _transcript_of(store, record)
    if not transcript.results:
        return candidate
    present = candidate_of(record, transcript, candidate.prompt_digest, candidate.turns_before)
    result = present.result
    was_only_compacted = Message(transcript.prompt_of(transcript.turns).text).is_compaction
    if was_only_compacted:
        result = candidate.result  # A compaction is no work on the task, and has no answer.
    return replace(
        candidate,
        result=result,
        rounds=present.rounds,
        spent_on_turns=present.spent_on_turns,
        session_updated=record.updated,
    )


def _having_worked_in_worktree(store: Store, own: SessionRecord) -> list[SessionRecord]:
    """Return the sessions that have worked in a session's worktree, oldest first."""
    sharing = store.sessions_in_worktree(own.project, own.worktree or "")
    having_worked = [record for record in sharing if record.created and record.status != "damaged"]
    return sorted(having_worked, key=lambda record: record.created or 0)


def _with_successors(store: Store, own: SessionRecord, candidate: Candidate) -> Candidate:
    """Return the candidate with all the agents that have worked in its worktree, their figures and the last ending."""
    having_worked = _having_worked_in_worktree(store, own)
    agents = list(dict.fromkeys(record.agent for record in having_worked))
    if len(agents) > 1:
        candidate = replace(candidate, authors=agents)

    if len(having_worked) > 1:
        candidate = with_successors_figures(store, own, _transcript_of(store, own), candidate)

    latest = max(having_worked, key=lambda record: record.updated, default=own)
    if latest.id == own.id or latest.status == "running":
        return candidate
    transcript = _transcript_of(store, latest)
    if not transcript.results:
        return candidate
    ending = candidate_of(latest, transcript, "").result
    return replace(candidate, result=replace(candidate.result, status=ending.status, reason=ending.reason))
