"""Commands that answer requests and change the rules of a task that is open."""

from collections.abc import Callable
from functools import partial, reduce

from msgspec.structs import replace

from ...model.commands.task_rules import (
    AddRules,
    AllowUnconfinedChecks,
    Answer,
    ListGrants,
    LoadPolicy,
    RemoveRule,
    RevokeGrant,
    SaveTaskPolicy,
    SetAccess,
    SetSandbox,
)
from ...model.errors import StoreError, UsageError
from ...model.events import Answered
from ...model.rules import Grant, Policy, parse_rules
from ...policy import grants, saved
from ...policy.mistakes import require_sound
from ...sandbox import choosing
from ...system.threads import in_thread
from ..engine import Engine
from ..session.session import Session
from ..task import Task
from . import handler


async def _follow(task: Task) -> None:
    for session in list(task.sessions.values()):
        await session.follow_rules()


async def _change(task: Task, change: Callable[[Policy], Policy]) -> None:
    task.change_rules(change)
    await _follow(task)
    try:
        for session in list(task.sessions.values()):
            await session.store_rules()
    except StoreError as error:
        raise StoreError(f"The rules hold now, but could not be stored with the sessions. {error}") from None


@handler
async def load_policy(engine: Engine, command: LoadPolicy) -> None:
    task, policy = engine.task(command.task), await in_thread(saved.named_policy, command.name)
    await _change(task, lambda earlier: policy.with_sandbox(policy.sandbox or earlier.sandbox_choice))
    task.name_policy(command.name)


@handler
async def save_task_policy(engine: Engine, command: SaveTaskPolicy) -> None:
    task = engine.task(command.task)
    await in_thread(saved.save_policy, command.name, task.state.policy)
    task.name_policy(command.name)


@handler
async def set_access(engine: Engine, command: SetAccess) -> None:
    await _change(engine.task(command.task), partial(replace, access=command.access))


@handler
async def set_sandbox(engine: Engine, command: SetSandbox) -> None:
    if command.sandbox:
        await in_thread(choosing.require_method, engine.services.config, engine.services.data)
    await _change(engine.task(command.task), lambda policy: policy.with_sandbox(command.sandbox))


@handler
def allow_unconfined_checks(engine: Engine, command: AllowUnconfinedChecks) -> None:
    choosing.consent_to_unconfined_checks(engine.services.data)


@handler
async def add_rules(engine: Engine, command: AddRules) -> None:
    for verb, rule in command.lines:
        require_sound(verb, rule)

    def with_lines(policy: Policy) -> Policy:
        return reduce(lambda so_far, line: so_far.edited(*line), command.lines, policy)

    await _change(engine.task(command.task), with_lines)


@handler
async def remove_rule(engine: Engine, command: RemoveRule) -> str | None:
    task, verb, rule = engine.task(command.task), command.verb, command.rule
    name, was_saved = task.state.policy_name, not task.state.has_unsaved_rules
    await _change(task, lambda policy: policy.edited(verb, rule, remove=True))
    if not (name and verb != "deny" and task.uses_saved_rules):
        return None
    if not await in_thread(saved.remove_from_policy, name, verb, rule):
        return None
    if was_saved:
        task.name_policy(name)
    return name


@handler
async def list_grants(engine: Engine, command: ListGrants) -> list[Grant]:
    task = engine.task(command.task)
    return await in_thread(grants.saved_grants, task.state.cwd) if task.uses_saved_rules else []


@handler
async def revoke_grant(engine: Engine, command: RevokeGrant) -> None:
    task, grant = engine.task(command.task), command.grant
    if grant.scope == "session":
        for session in task.sessions.values():
            session.set_grants(tuple(rule for rule in session.view.state.grants if rule != grant.rule))
    else:
        await in_thread(partial(grants.change_grants, task.state.cwd, remove=[grant]))
    await _follow(task)


@handler
async def answer(engine: Engine, command: Answer) -> str | None:
    task, session = engine.task_with(command.session), engine.session(command.session)
    async with session.answering:
        return await _answer(task, session, command)


async def _answer(task: Task, session: Session, command: Answer) -> str | None:
    scope, view, problem = command.scope if command.allowed else None, session.view, None
    asked = session.waiting_request(command.request)
    if asked is None:
        return None
    given = parse_rules(command.rules) if scope else ()
    offered = parse_rules(asked.rules + asked.wider_rules) if scope else ()
    for edited in set(given) - set(offered):
        require_sound("allow", edited)
    rules = tuple(grants.from_project_root(rule, view.request.cwd) for rule in given)
    holders = [session] if scope == "session" else list(task.sessions.values())
    if scope and scope != "session" and task.uses_saved_rules:
        try:  # Before the answer, so that the agent's next call finds them.
            lasting = [Grant(rule, scope) for rule in rules]
            await in_thread(partial(grants.change_grants, view.record.home or view.request.cwd, add=lasting))
            holders = []
        except UsageError as error:
            holders, problem = [session], str(error)
    for holder in holders if rules else []:
        holder.set_grants(holder.view.state.grants + rules)
    kept_for = ("session" if problem else scope) if rules else None
    session.answer(
        Answered(command.request, command.allowed, command.text, scope=kept_for, rules=list(map(str, rules)))
    )
    if rules:
        await _follow(task)
    return problem
