"""This module handles the commands that answer requests and change the rules of a task that is open."""

from collections.abc import Callable, Iterable
from functools import partial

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
from ...model.events import Answered, Asked
from ...model.rules import Grant, Policy, Rule, Scope, parse_rules
from ...policy import grants, saved
from ...policy.mistakes import require_sound
from ...sandbox import choosing
from ...system.threads import in_thread
from ..engine import Engine
from ..session.session import Session
from ..task import Task
from . import handler


async def _have_sessions_follow_the_rules(task: Task) -> None:
    """Apply the present rules and grants to the running turns, and to the requests that wait."""
    for session in list(task.sessions.values()):
        await session.follow_rules()


async def _change_rules(task: Task, change: Callable[[Policy], Policy]) -> None:
    """Change the policy of a task and of all its sessions, and store it with them."""
    task.change_rules(change)
    await _have_sessions_follow_the_rules(task)
    await _store_rules(task)


async def _store_rules(task: Task) -> None:
    try:
        for session in list(task.sessions.values()):
            await session.store_rules()
    except StoreError as error:
        raise StoreError(f"The rules hold now, but could not be stored with the sessions. {error}") from None


@handler
async def load_policy(engine: Engine, command: LoadPolicy) -> None:
    task = engine.task(command.task)
    policy = await in_thread(saved.named_policy, command.name)
    await _change_rules(task, lambda earlier: policy.with_sandbox(policy.sandbox or earlier.sandbox_choice))
    task.name_policy(command.name)


@handler
async def save_task_policy(engine: Engine, command: SaveTaskPolicy) -> None:
    task = engine.task(command.task)
    await in_thread(partial(saved.save_policy, command.name, task.state.policy, replaces=command.replaces))
    task.name_policy(command.name)


@handler
async def set_access(engine: Engine, command: SetAccess) -> None:
    task = engine.task(command.task)
    task.change_rules(partial(replace, access=command.access), is_for_now=command.is_for_now)
    for session in list(task.sessions.values()):
        await session.follow_rules(leaves_requests=command.leaves_requests)
    await _store_rules(task)


@handler
async def set_sandbox(engine: Engine, command: SetSandbox) -> None:
    if command.sandbox:
        await in_thread(choosing.require_method, engine.services.config, engine.services.data)
    await _change_rules(engine.task(command.task), lambda policy: policy.with_sandbox(command.sandbox))


@handler
def allow_unconfined_checks(engine: Engine, command: AllowUnconfinedChecks) -> None:
    choosing.consent_to_unconfined_checks(engine.services.data)


@handler
async def add_rules(engine: Engine, command: AddRules) -> None:
    for verb, rule in command.lines:
        require_sound(verb, rule)

    def with_new_rules(policy: Policy) -> Policy:
        for verb, rule in command.lines:
            policy = policy.edited(verb, rule)
        return policy

    await _change_rules(engine.task(command.task), with_new_rules)


@handler
async def remove_rule(engine: Engine, command: RemoveRule) -> str | None:
    """Remove a rule. One that loosens also leaves the saved policy in use, or the next window would have it again."""
    task = engine.task(command.task)
    policy_name = task.state.policy_name
    was_saved = not task.state.has_unsaved_rules
    await _change_rules(task, lambda policy: policy.edited(command.verb, command.rule, remove=True))

    is_loosening = command.verb in ("allow", "except")
    if not policy_name or not is_loosening or not task.uses_saved_rules:
        return None
    was_in_the_file = await in_thread(saved.remove_from_policy, policy_name, command.verb, command.rule)
    if not was_in_the_file:
        return None
    if was_saved:
        task.name_policy(policy_name)
    return policy_name


@handler
async def list_grants(engine: Engine, command: ListGrants) -> list[Grant]:
    task = engine.task(command.task)
    if not task.uses_saved_rules:
        return []
    return await in_thread(grants.saved_grants, task.state.cwd)


@handler
async def revoke_grant(engine: Engine, command: RevokeGrant) -> None:
    task = engine.task(command.task)
    grant = command.grant
    if grant.scope == "session":
        for session in task.sessions.values():
            session.set_grants(tuple(rule for rule in session.view.state.grants if rule != grant.rule))
    else:
        await in_thread(partial(grants.change_grants, task.state.cwd, remove=[grant]))
    await _have_sessions_follow_the_rules(task)


@handler
async def answer(engine: Engine, command: Answer) -> str | None:
    task = engine.task_with(command.session)
    session = engine.session(command.session)
    async with session.answering:
        asked = session.waiting_request(command.request)
        if asked is None:
            return None  # Another client has answered first.
        if not command.allowed or not command.scope or not command.rules:
            session.answer(Answered(command.request, command.allowed, command.text))
            return None

        # The grant is kept before the answer goes out, so that the agent's next call finds it.
        rules = _rules_to_grant(command, asked, session.view.request.cwd)
        scope, problem = await _keep_grants(task, session, rules, command.scope)
        session.answer(Answered(command.request, True, command.text, scope=scope, rules=list(map(str, rules))))
        await _have_sessions_follow_the_rules(task)
        return problem


def _rules_to_grant(command: Answer, asked: Asked, cwd: str) -> tuple[Rule, ...]:
    """Parse the answer's rules, and check those that the user has edited. Their paths start at the project's root."""
    given = parse_rules(command.rules)
    offered = parse_rules(asked.rules + asked.wider_rules)
    for rule in given:
        if rule not in offered:
            require_sound("allow", rule)
    return tuple(grants.from_project_root(rule, cwd) for rule in given)


async def _keep_grants(task: Task, session: Session, rules: tuple[Rule, ...], scope: Scope) -> tuple[Scope, str | None]:
    """Grant the rules. Return the scope that they got, and why it is only the session if they could not be saved."""
    if scope == "session":
        _grant_to([session], rules)
        return scope, None
    if not task.uses_saved_rules:
        _grant_to(task.sessions.values(), rules)
        return scope, None

    project_folder = session.view.record.home or session.view.request.cwd
    lasting = [Grant(rule, scope) for rule in rules]
    try:
        await in_thread(partial(grants.change_grants, project_folder, add=lasting))
    except UsageError as error:
        _grant_to([session], rules)
        return "session", str(error)
    return scope, None


def _grant_to(sessions: Iterable[Session], rules: tuple[Rule, ...]) -> None:
    for session in sessions:
        session.set_grants(session.view.state.grants + rules)
