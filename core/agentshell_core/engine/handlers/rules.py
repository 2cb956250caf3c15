"""Commands about policies, and what agents would make of them."""

from ...agents import planning, trial, versions
from ...model.calls import Decision
from ...model.commands.rules import (
    BuildPolicy,
    Coverage,
    FindCovered,
    JudgeCall,
    ListPolicies,
    Prediction,
    RatePolicy,
    Rating,
    SavePolicy,
    TryCall,
)
from ...model.errors import UsageError
from ...model.request import Request
from ...model.rules import KINDS, PRESETS, Policy
from ...policy import saved
from ...policy.coverage import coverage
from ...policy.judge import PolicyJudge
from ...policy.options import directory, policy_with
from ...system.files import project_root
from ..engine import Engine
from . import handler


@handler
def build_policy(engine: Engine, command: BuildPolicy) -> tuple[Policy, list[str]]:
    if command.import_claude:
        imported, skipped = saved.import_claude(directory(command.cwd))
        return policy_with(imported, command.options, adding=True), skipped
    name = command.options.get("policy") or engine.services.config.policy
    return policy_with(Policy(), command.options | {"policy": name}), []


@handler
def list_policies(engine: Engine, command: ListPolicies) -> dict[str, Policy]:
    return PRESETS | saved.saved_policies()


@handler
def save_policy(engine: Engine, command: SavePolicy) -> None:
    saved.save_policy(command.name, command.policy)


@handler
def rate_policy(engine: Engine, command: RatePolicy) -> Rating:
    folder, roster = directory(command.cwd), engine.services.roster
    try:
        (policy, warnings), problem = planning.with_repository(command.policy, folder), None
    except UsageError as error:
        if not command.tolerant:
            raise
        policy, warnings, problem = command.policy, [], str(error)
    request, agents = Request(cwd=folder, policy=policy, check=command.check), roster.all()
    rows = [
        versions.marked(
            planning.enforcement(agents[name], request, command.grants), agents[name], command.versions.get(name)
        )
        for name in command.agents
    ]
    warnings += filter(
        None, (versions.version_note(agents[name], command.versions.get(name)) for name in command.agents)
    )
    return Rating(policy, rows, warnings, problem)


@handler
def try_call(engine: Engine, command: TryCall) -> list[Prediction]:
    services, request = engine.services, Request(cwd=command.cwd, policy=command.policy)
    agents = services.roster.all()
    return [
        trial.predict(agents[name], request, call, services.protected_files, command.grants)
        for call in trial.calls_in(command.text)
        for name in command.agents
    ]


@handler
def judge_call(engine: Engine, command: JudgeCall) -> Decision:
    folder, calls = directory(command.cwd), trial.calls_in(command.text)
    if len(calls) > 1 or not command.text.strip() or command.text.strip().lower().rstrip(":") in (*KINDS, "tool"):
        raise UsageError("Say what to try as KIND:SUBJECT, such as 'read:.env' or 'bash:git push origin'.")
    policy, _ = planning.with_repository(command.policy, folder)
    return PolicyJudge(policy, folder, protected=engine.services.protected_files)(calls[0])


@handler
def find_covered(engine: Engine, command: FindCovered) -> Coverage:
    folder = directory(command.cwd)
    return coverage(command.verb, command.rule, project_root(folder) if command.from_root else folder)
