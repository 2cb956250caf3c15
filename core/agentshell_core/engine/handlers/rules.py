"""This module handles the commands about policies: building, saving and rating them, and trying a call on them."""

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
    ScreenExcerpts,
    TryCall,
    Verification,
    VerifyPolicy,
)
from ...model.disclosure import Screened
from ...model.errors import UsageError
from ...model.request import Request
from ...model.result import Enforcement
from ...model.rules import KINDS, PRESETS, Policy
from ...policy import disclosure, saved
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
    config = engine.services.config
    options = replace(command.options, policy=command.options.policy or config.policy)
    return policy_with(config.with_its_sandbox(Policy()), options), []


@handler
def list_policies(engine: Engine, command: ListPolicies) -> dict[str, Policy]:
    return PRESETS | saved.saved_policies()


@handler
def save_policy(engine: Engine, command: SavePolicy) -> None:
    saved.save_policy(command.name, command.policy, replaces=command.replaces)


@handler
def rate_policy(engine: Engine, command: RatePolicy) -> Rating:
    """Rate the policy, together with the standing rules, for each of the agents."""
    folder = directory(command.cwd)
    policy = command.policy
    warnings: list[str] = []
    problem = None
    try:
        policy, warnings = planning.with_repository(policy, folder)
    except UsageError as error:
        if not command.tolerant:
            raise
        problem = str(error)

    agents = engine.services.roster.all()
    rows = []
    runs_check = False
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
        runs_check |= rating.allowed_check(agents[name], request) is not None
        version_note = versions.version_note(agents[name], version)
        if version_note:
            warnings.append(version_note)
    return Rating(policy, rows, list(dict.fromkeys(warnings)), problem, runs_check)


@handler
def try_call(engine: Engine, command: TryCall) -> list[Prediction]:
    request = Request(cwd=command.cwd, policy=command.policy)
    agents = engine.services.roster.all()
    protected = engine.services.protected_files
    predictions = []
    for call in trial.calls_in(command.text):
        for name in command.agents:
            predictions.append(trial.predict(agents[name], request, call, protected, command.grants))
    return predictions


@handler
def judge_call(engine: Engine, command: JudgeCall) -> Decision:
    folder = directory(command.cwd)
    calls = trial.calls_in(command.text)
    lacks_a_subject = command.text.strip().lower().rstrip(":") in ("", *KINDS, "tool")
    if lacks_a_subject or len(calls) > 1:
        raise UsageError("Say what to try as KIND:SUBJECT, such as 'read:.env' or 'bash:git push origin'.")
    policy, _ = planning.with_repository(command.policy, folder)
    judge = PolicyJudge(policy, folder, protected=engine.services.protected_files)
    return judge(calls[0])


@handler
def screen_excerpts(engine: Engine, command: ScreenExcerpts) -> Screened:
    folder = directory(command.cwd)
    policy, _ = planning.with_repository(command.policy, command.home or folder, folder)
    return disclosure.screen(command.excerpts, policy, folder)


@handler
def find_covered(engine: Engine, command: FindCovered) -> Coverage:
    folder = directory(command.cwd)
    if command.from_root:
        folder = project_root(folder)
    return coverage(command.verb, command.rule, folder)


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
    from ..verifying import verify  # It loads the scripted model's server, which no other command needs.

    folder = directory(command.cwd)
    agent = engine.services.roster.agent(command.agent)
    policy, _ = planning.with_repository(command.policy, folder)
    policy = await in_thread(lambda: _as_launched(engine, policy, agent.name, in_worktree=False))
    found = await verify(engine, agent, Request(cwd=folder, policy=policy, check=command.check))
    return replace(found, rows=await in_thread(_with_gaps, engine, found.rows, policy, folder))
