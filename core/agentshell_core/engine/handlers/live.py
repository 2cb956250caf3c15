"""Commands to tasks and to the sessions that are open in them."""

import contextlib
import os
from collections.abc import Callable, Mapping

from ...agents import planning
from ...model.caller import acting_for
from ...model.calls import Call
from ...model.commands.live import (
    AddSession,
    Attend,
    CloseSession,
    CloseTask,
    Configure,
    NextRound,
    OpenTask,
    Pick,
    RestartSession,
    ResumeSessions,
    RunShellCommand,
    Send,
    SetCheck,
    SetIsolation,
    Stop,
    Undo,
    Withdraw,
)
from ...model.comparison import Comparison
from ...model.completed import Completed
from ...model.errors import DamagedItem, UsageError
from ...model.message import Message
from ...model.record import SessionRecord
from ...model.rules import Policy
from ...model.undoing import Undoing
from ...policy.judge import PolicyJudge
from ...system.files import project_root
from ...system.threads import in_thread
from ..engine import Engine
from ..session.session_setup import SessionSetup, setup_from_record
from ..task import Task
from . import handler


@handler
async def open_task(engine: Engine, command: OpenTask) -> str:
    task = Task(engine.services, command)
    await engine.add(task)
    return task.id


@handler
async def close_task(engine: Engine, command: CloseTask) -> None:
    await engine.close_task(command.task)


@handler
async def attend(engine: Engine, command: Attend) -> None:
    engine.task(command.task).attend()


@handler
async def add_session(engine: Engine, command: AddSession) -> str:
    session = await engine.task(command.task).open_session(command.agent, command.role, command.cwd, command.title)
    return session.id


@handler
async def resume_sessions(engine: Engine, command: ResumeSessions) -> list[str]:
    task, catalog = engine.task(command.task), engine.services.catalog
    joins_the_others = bool(command.agent or command.options.fork)

    def read(record: SessionRecord) -> SessionSetup:
        cwd = None if os.path.isdir(record.cwd) else task.state.cwd
        return setup_from_record(catalog, record, command.agent, cwd, command.options, "ask")

    def read_group() -> tuple[list[SessionSetup], Comparison | None]:
        from ...store.comparisons import find_comparison

        record, comparison = catalog.get(command.reference), None
        with contextlib.suppress(DamagedItem):  # The sessions are whole without it, and `doctor` names it.
            comparison = find_comparison(catalog.store, record.comparison or "")
        return [read(each) for each in catalog.together(record)], comparison

    if joins_the_others:
        opening = await in_thread(lambda: read(catalog.get(command.reference)))
        for unused in [each for each in task.view.sessions if not each.transcript.blocks and not each.is_busy]:
            task.remove(unused.id)
        return [(await task.add(opening, "candidate")).id]
    await task.settled()
    openings, comparison = await in_thread(read_group)
    if any(opening.record.id in task.sessions for opening in openings):  # Their last words must be stored first.
        await task.remove_all()
        openings, comparison = await in_thread(read_group)
    return [session.id for session in await task.restore(openings, comparison)]


@handler
async def restart_session(engine: Engine, command: RestartSession) -> str:
    return (await engine.task_with(command.session).restart(command.session)).id


@handler
async def close_session(engine: Engine, command: CloseSession) -> None:
    engine.task_with(command.session).remove(command.session)


@handler
async def send(engine: Engine, command: Send) -> None:
    by_task: dict[Task, list[str]] = {}
    for session_id in command.sessions:
        by_task.setdefault(engine.task_with(session_id), []).append(session_id)
    for task, ids in by_task.items():
        sessions = [task.sessions[each] for each in ids]
        with acting_for(task.services.caller):
            await task.send(sessions, command)


@handler
async def undo(engine: Engine, command: Undo) -> Undoing:
    task, session = engine.task_with(command.session), engine.session(command.session)
    undoing = await session.undo(command)
    if not command.dry_run and session.id in task.view.comparison.candidates:
        session.check_again()
    return undoing


@handler
async def withdraw(engine: Engine, command: Withdraw) -> Message | None:
    sessions = [engine.session(session_id) for session_id in command.sessions]
    last_prompts = [session.last_queued_prompt for session in sessions if session.last_queued_prompt]
    if not last_prompts:
        return None
    message = last_prompts[0]
    for session in sessions:
        session.withdraw(message)
    return message


@handler
async def stop(engine: Engine, command: Stop) -> list[Message]:
    sessions = [engine.session(session_id) for session_id in command.sessions]
    unsent: list[Message] = []
    for session in sessions:
        # A prompt that several sessions had comes back once. One that the user has queued twice comes back twice.
        from_other_sessions = list(unsent)
        for message in session.stop():
            if message in from_other_sessions:
                from_other_sessions.remove(message)
            else:
                unsent.append(message)
    return unsent


@handler
async def configure(engine: Engine, command: Configure) -> None:
    engine.session(command.session).configure(command)


@handler
async def set_isolation(engine: Engine, command: SetIsolation) -> None:
    engine.task(command.task).set_isolation(command.isolation)


@handler
async def set_check(engine: Engine, command: SetCheck) -> None:
    engine.task(command.task).set_check(command.check)


@handler
async def pick(engine: Engine, command: Pick) -> None:
    await engine.task(command.task).comparison_runner.pick(command.session)


@handler
async def next_round(engine: Engine, command: NextRound) -> None:
    engine.task(command.task).next_round(command.winner)


@handler
async def run_shell_command(engine: Engine, command: RunShellCommand) -> list[tuple[str, Completed]]:
    task = engine.task(command.task)
    folders: dict[str, Callable[[Mapping[str, str]], dict[str, str]]] = {}
    for session in map(engine.session, command.sessions):
        request, worktree = session.view.request, session.worktree
        _require_not_denied(command.command, request.policy, request.cwd, session.view.record.home)
        folders[request.cwd] = worktree.variables if worktree else _no_changes
    if not folders:
        _require_not_denied(command.command, task.state.policy, task.state.cwd, None)
        folders[task.state.cwd] = _no_changes
    if command.dry_run:
        return []
    for session in map(engine.session, command.sessions):
        await session.make_ready_for_commands()
    from ...workspace.turns import activity

    with contextlib.ExitStack() as spells:
        for folder in folders:
            spells.enter_context(activity.writing(engine.services.data, project_root(folder), None))
        return await task.shell.run(command.command, folders, engine.services.config.limits.command_seconds)


def _no_changes(_: Mapping[str, str]) -> dict[str, str]:
    return {}


def _require_not_denied(line: str, own: Policy, cwd: str, home: str | None) -> None:
    """The user typed it, so only the bash denies can stop it."""
    policy, _ = planning.with_repository(own, home or cwd)
    deny, required = (tuple(rule for rule in rules if rule.kind == "bash") for rules in (policy.deny, policy.required))
    decision = PolicyJudge(Policy("full", (), deny, policy.exceptions, required), cwd)(Call("bash", target=line))
    if decision.verdict == "deny":
        raise UsageError(f"Refused by {decision.rule}.")
    if decision.verdict == "ask":
        raise UsageError("Refused, since the deny rules cannot be checked on this command.")
