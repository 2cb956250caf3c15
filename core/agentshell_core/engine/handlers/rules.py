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
from ...model.rules import KINDS, PRESETS, Policy
from ...policy import saved
from ...policy.claude_import import import_claude
from ...policy.coverage import coverage
from ...policy.judge import PolicyJudge
from ...policy.options import directory, policy_with
from ...sandbox import denied_paths
from ...sandbox.agent_sandbox import copies_in_git
from ...sandbox.executor import require_sandbox
from ...system.files import project_root
from ...system.threads import in_thread
from ...workspace.git.git_paths import with_copies_in_git
from ..engine import Engine
from . import handler


@handler
def build_policy(engine: Engine, command: BuildPolicy) -> tuple[Policy, list[str]]:
    if command.import_claude:
        imported, skipped = import_claude(directory(command.cwd))
        return policy_with(imported, command.options, adding=True), skipped
    name = command.options.policy or engine.services.config.policy
    return policy_with(Policy(sandbox=engine.services.config.sandbox), replace(command.options, policy=name)), []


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
            rating.enforcement(agents[name], request, command.grants, command.versions.get(name)),
            agents[name],
            command.versions.get(name),
        )
        for name in command.agents
    ]
    if policy.sandbox:
        try:
            require_sandbox()
            copies = _copies_in_git(engine, policy, folder)
            rows = [with_copies_in_git(each, policy, folder, copies) for each in rows]
        except UsageError as error:
            warnings.append(f"No run can start. {str(error).removeprefix('Nothing was run: ')}")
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


def _copies_in_git(engine: Engine, policy: Policy, folder: str) -> list[str]:
    return copies_in_git(folder, denied_paths.find(policy, folder, (), str(engine.services.data)))


@handler
async def verify_policy(engine: Engine, command: VerifyPolicy) -> Verification:
    from ..verifying import verify

    folder, agent = directory(command.cwd), engine.services.roster.agent(command.agent)
    policy, _ = planning.with_repository(command.policy, folder)
    if policy.sandbox:
        await in_thread(require_sandbox)
    found = await verify(engine, agent, Request(cwd=folder, policy=policy, check=command.check))
    copies = await in_thread(_copies_in_git, engine, policy, folder) if policy.sandbox else []
    return replace(found, rows=with_copies_in_git(found.rows, policy, folder, copies))
