"""Commands about policies, and what agents would make of them."""

from msgspec.structs import replace

from ...agents import planning, rating, trial, versions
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
    Verification,
    VerifyPolicy,
)
from ...model.errors import UsageError
from ...model.request import Request
from ...model.result import Enforcement
from ...model.rules import KINDS, PRESETS, Policy
from ...policy import saved
from ...policy.claude_import import import_claude
from ...policy.coverage import coverage
from ...policy.judge import PolicyJudge
from ...policy.options import directory, policy_with
from ...sandbox import choosing, denied_paths
from ...sandbox.agent_sandbox import copies_in_git, with_gaps
from ...system.files import project_root
from ...system.threads import in_thread
from ..engine import Engine
from . import handler


@handler
def build_policy(engine: Engine, command: BuildPolicy) -> tuple[Policy, list[str]]:
    if command.import_claude:
        imported, skipped = import_claude(directory(command.cwd))
        return policy_with(imported, command.options, adding=True), skipped
    name = command.options.policy or engine.services.config.policy
    return policy_with(engine.services.config.with_its_sandbox(Policy()), replace(command.options, policy=name)), []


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
    agents = roster.all()
    rows = []
    for name in command.agents:
        launched = policy
        try:
            launched = _as_launched(engine, policy, name, in_worktree=command.in_worktree)
        except UsageError as error:
            warnings.append(f"No run can start. {str(error).removeprefix('Nothing was run: ')}")
        version = command.versions.get(name)
        request = Request(cwd=folder, policy=launched, check=command.check)
        rated = rating.enforcement(agents[name], request, command.grants, version)
        rows.append(_with_gaps(engine, versions.marked(rated, agents[name], version), launched, folder))
    warnings = list(dict.fromkeys(warnings))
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


def _as_launched(engine: Engine, policy: Policy, agent: str, *, in_worktree: bool) -> Policy:
    services = engine.services
    return choosing.for_agent(policy, agent, services.config, services.data, in_worktree=in_worktree)


def _with_gaps(engine: Engine, rows: list[Enforcement], policy: Policy, folder: str) -> list[Enforcement]:
    """Lower the rows that the sandbox cannot hold for the files in this folder."""
    if not policy.confined_by:
        return rows
    denied = denied_paths.find(policy, folder, (), str(engine.services.data))
    return with_gaps(rows, policy, folder, denied, copies_in_git(folder, denied))


@handler
async def verify_policy(engine: Engine, command: VerifyPolicy) -> Verification:
    from ..verifying import verify

    folder, agent = directory(command.cwd), engine.services.roster.agent(command.agent)
    policy, _ = planning.with_repository(command.policy, folder)
    policy = await in_thread(lambda: _as_launched(engine, policy, agent.name, in_worktree=False))
    found = await verify(engine, agent, Request(cwd=folder, policy=policy, check=command.check))
    return replace(found, rows=await in_thread(_with_gaps, engine, found.rows, policy, folder))
