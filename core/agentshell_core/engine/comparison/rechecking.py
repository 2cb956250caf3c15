"""This module carries out `agentshell check`: it checks the latest work of a comparison or a candidate again."""

import time
from collections.abc import Collection

from msgspec.structs import replace

from ...agents.trust.project_config import with_project_settings
from ...checks.suggestion import suggest_check
from ...model import candidates
from ...model.commands.work import CheckAgain
from ...model.comparison import Candidate, Comparison
from ...model.errors import UsageError
from ...model.naming import option
from ...model.record import SessionRecord, new_id
from ...model.rules import Policy
from ...model.transcript import Transcript
from ...policy.options import directory
from ...sandbox.commands import policies_for_recheck
from ...store import comparisons
from ...store.catalog import Catalog
from ...system.threads import in_thread, task_group
from ..engine import Engine
from ..references import Referent, sessions_without_candidate
from .absences import with_absences
from .changing import changing_comparison, read_work, resolve_id
from .checking import require_confinable_check
from .chosen_work import ChosenWork, sessions_at_work
from .runner import ComparisonRunner
from .writer import ComparisonWriter


async def check_again(engine: Engine, command: CheckAgain) -> Comparison:
    """Check what the command names, and return its comparison. A session that is in none gets one of its own."""
    referent = await resolve_id(engine, command.reference)
    if referent.session:
        await read_work(engine, referent, directory(command.cwd))  # This refuses a session with no work to check.
    comparison = referent.comparison or await in_thread(_comparison_it_was_killed_in, engine.services.catalog, referent)
    if comparison is None:
        return await _check_alone(engine, command, referent)
    async with changing_comparison(engine, comparison.id, runs_checks=True) as runner:
        await _check(engine, runner, command, referent.session)
    return await in_thread(with_absences, engine.services.store, runner.comparison.copy(), engine.busy_sessions())


def has_a_check_from_elsewhere(engine: Engine, work: ChosenWork) -> bool:
    """Say whether this is the work of a `run`, to which its parent's or the project's check applies."""
    if not work.has_no_check_of_its_own:
        return False
    return bool(work.inherited_check or with_project_settings(engine.services.config, work.snapshot.root).check)


def _comparison_it_was_killed_in(catalog: Catalog, referent: Referent) -> Comparison | None:
    """Return the session's comparison, if the session never got as far as being a candidate there."""
    record = referent.record
    if record is None or record.comparison is None:
        return None
    comparison = comparisons.find_comparison(catalog.store, record.comparison)
    if comparison is None or record.id in comparison.candidates:
        return None
    return comparison


async def _check_alone(engine: Engine, command: CheckAgain, referent: Referent) -> Comparison:
    """Check a session in a new comparison, whose id nobody else knows yet."""
    services = engine.services
    record = referent.record
    if record is None:
        raise UsageError(f"{referent.session} is in no comparison and has no stored session, so it cannot be checked.")
    comparison = Comparison(id=new_id(), created=time.time(), cwd=record.home or record.cwd, prompt=record.title)
    comparison.check = record.request.check if record.request else None  # A hand-over keeps that of its parent.
    transcript = await in_thread(_transcript_of, services.catalog, record)
    comparison.candidates[record.id] = candidates.candidate_of(replace(record, position=0), transcript, "")
    runner = ComparisonRunner(services, comparison, writer=ComparisonWriter(services, comparison.id, is_task=False))
    try:
        await _check(engine, runner, command, record.id)
    finally:
        await runner.close()
    return comparison


async def _check(engine: Engine, runner: ComparisonRunner, command: CheckAgain, session: str | None) -> None:
    """Check one candidate, or all if `session` is None or the earlier verdicts no longer stand. Then weigh them."""
    services = engine.services
    comparison = runner.comparison
    check = _check_to_run(engine, comparison, command)
    is_for_all = session is None or check != comparison.check or comparison.is_check_blind

    in_use = await _sessions_in_use(engine, comparison)
    # Another sandbox would also reach the checks of the agents that are still at work.
    concerns_all = is_for_all or command.sandbox is not None
    in_the_way = [each for each in in_use if concerns_all or each == session]
    if in_the_way:
        raise UsageError(f"Session {in_the_way[0]} is still running. Let it finish, or stop it, and check again.")

    prompt, killed = await in_thread(_killed_candidates, services.catalog, comparison.copy(), in_use)
    killed_ids = [each.result.id for each in killed]  # They are checked too, or a winner would be named without them.
    sessions = [*comparison.candidates, *killed_ids]
    policies = await in_thread(_agents_policies, services.catalog, sessions)
    policies = policies_for_recheck(policies, comparison.sandbox, command.sandbox, services.config)
    # This may refuse, so it comes before any change: an open task would keep that.
    await require_confinable_check(services, replace(comparison, check=check), policies)

    comparison.prompt = comparison.prompt or prompt
    for candidate in killed:
        comparison.candidates.setdefault(candidate.result.id, candidate)
    if not in_use:
        runner.set_check(check)
        runner.set_sandbox(policies)
    async with task_group() as group:
        for candidate_id in comparison.candidates:
            if is_for_all or candidate_id in (session, *killed_ids):
                group.start_soon(runner.check_latest, candidate_id, command.cwd)

    # An open task weighs its candidates by itself, once the last of them has come to rest.
    busy_here = engine.busy_sessions()
    if not any(each in busy_here for each in in_use):
        await runner.weigh(command.cwd)


def _check_to_run(engine: Engine, comparison: Comparison, command: CheckAgain) -> str:
    """Return the check that the user gave, or else the comparison's, or else the config's."""
    given = (command.check or "").strip()
    config = with_project_settings(engine.services.config, comparison.cwd)
    check = given or comparison.check or config.check
    if not check:
        example = suggest_check(comparison.cwd) or "CMD"
        raise UsageError(f"No check is set. Give one: {option('check', example)}")
    return check


async def _sessions_in_use(engine: Engine, comparison: Comparison) -> list[str]:
    """Return the comparison's sessions that are at work, or that another process could set to work at any moment."""
    store = engine.services.store
    at_work = await in_thread(sessions_at_work, store, comparison.copy(), engine.busy_sessions())
    held = await in_thread(store.held)
    open_here = engine.services.updates.view.sessions
    held_elsewhere = [each for each in comparison.candidates if each in held and each not in open_here]
    return [*at_work, *held_elsewhere]


def _killed_candidates(
    catalog: Catalog, comparison: Comparison, in_use: Collection[str]
) -> tuple[str, list[Candidate]]:
    """Return the comparison's prompt, and a candidate for each session that was killed in its first turn."""
    killed = []
    for record in sessions_without_candidate(catalog.store, comparison):
        if record.id in in_use or not record.worktree:
            continue
        transcript = _transcript_of(catalog, record)
        if not transcript.results:
            continue
        prompt = candidates.prompt_it_entered_with(comparison, transcript)
        comparison.prompt = comparison.prompt or prompt
        killed.append(candidates.candidate_of(record, transcript, candidates.digest_of(comparison, prompt)))
    return comparison.prompt, killed


def _transcript_of(catalog: Catalog, record: SessionRecord) -> Transcript:
    return Transcript.of(catalog.events(record))


def _agents_policies(catalog: Catalog, sessions: list[str]) -> list[Policy]:
    """Return the rules under which these sessions last ran."""
    records = [record for session in sessions for record in catalog.store.find(session)]
    return [record.request.policy for record in records if record.request]
