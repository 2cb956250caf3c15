"""From an agent and a request to a launch, refusing first what the agent cannot honour."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import replace

from ..model.agents import ABILITIES, BUILT_IN_CLIS, AgentInfo
from ..model.calls import Call
from ..model.config import Config
from ..model.errors import UsageError, unknown
from ..model.figures import size
from ..model.images import MAX_BYTES, MAX_IMAGES
from ..model.message import Message
from ..model.naming import option
from ..model.options import OPTION_TABLE, Options
from ..model.request import Request
from ..model.rules import Access, Policy, Rule
from ..model.text import fenced
from ..policy import mistakes
from ..policy.judge import PolicyJudge
from ..policy.options import directory, request_with
from ..policy.saved import repository_denies
from ..system.files import MAX_INPUT_BYTES, project_root, write_atomic
from .adapter import Agent, LaunchPlan
from .locating import absence, environment, locate, require
from .rating import allowed_check, enforcement
from .registry import Roster, adapter_named

MAX_ARGUMENT_BYTES = 120_000  # Linux takes 128 KiB in one argument.


def check_instruction(check: str) -> str:
    """Return the words that follow the prompt, and tell the agent how its work will be judged."""
    return (
        "\n\nYour work will be judged by this check, so cover your change with a test that fails without it."
        " You may run the check, exactly as written, from your working directory:"
        f"\n\n{fenced(check, 'sh')}"
    )


def with_repository(policy: Policy, *folders: str) -> tuple[Policy, list[str]]:
    """The policy with the present denies of the repositories at these folders, and warnings about it."""
    found = [repository_denies(folder) for folder in dict.fromkeys(folders) if os.path.isdir(folder)]
    required = tuple(dict.fromkeys(rule for rules, _ in found for rule in rules))
    policy = replace(policy, required=required)
    return policy, (found[0][1] if found else []) + mistakes.warnings(policy)


def require_ability(agent: Agent, ability: str) -> None:
    if ability not in agent.adapter.abilities:
        able = ", ".join(other for other in BUILT_IN_CLIS if ability in adapter_named(other).abilities)
        raise UsageError(f"{agent.name} cannot {ABILITIES[ability]}. These agents can: {able}.")


def options_beyond(agent: Agent, request: Request) -> list[str]:
    """Return the names of the request's options that the agent cannot honour."""
    offered = {*agent.adapter.options, *agent.adapter.abilities}
    needing = [name for name, row in OPTION_TABLE.items() if row.needs and row.needs not in offered]
    return [name for name in needing if request.has(name)]


def check_options(agent: Agent, request: Request) -> None:
    adapter = agent.adapter
    if agent.instructions:
        require_ability(agent, "instructions")
    for name in options_beyond(agent, request):
        needed = OPTION_TABLE[name].needs or ""
        if needed in ABILITIES:
            require_ability(agent, needed)
        able = ", ".join(other for other in BUILT_IN_CLIS if needed in adapter_named(other).options)
        raise UsageError(f"{agent.name} cannot honour {option(name)}. These agents can: {able}.")
    if request.effort and adapter.efforts and request.effort not in adapter.efforts:
        able = ", ".join(other for other in BUILT_IN_CLIS if request.effort in adapter_named(other).efforts)
        error = unknown(f"effort for {agent.name}", request.effort, adapter.efforts)
        if able:
            raise UsageError(f"{error} These agents have it: {able}.")
        if not (adapter.driver.known_efforts and locate(agent, environment(agent, request.env))):
            raise error  # Otherwise the CLI's own list decides, in the handshake.
    if request.fork and not request.resume:
        raise UsageError(f"{option('fork')} needs a session to fork: give {option('resume', 'ID')} too.")
    if request.ephemeral and request.resume and not (request.fork and adapter.forks_ephemerally):
        raise UsageError(
            f"{option('ephemeral')} cannot continue a stored session. Use {option('from_transcript')} with it."
        )


def new_request(config: Config, spec: str, cwd: str, options: Options, access: Access) -> tuple[Agent, Request]:
    """For a new session of `name[:model]`. `access` is the level to use when nothing else gives one."""
    agent, model = Roster(config).resolve(spec)
    options = replace(options, policy=options.policy or config.policy)
    request = request_with(
        Request(cwd=directory(cwd), model=agent.model, policy=Policy(access, sandbox=config.sandbox)), options
    )
    return agent, replace(request, model=model or request.model)


def describe(agent: Agent, model: str | None = None) -> AgentInfo:
    adapter, env = agent.adapter, environment(agent)
    return AgentInfo(
        name=agent.name,
        label=adapter.label,
        protocol=adapter.protocol,
        is_installed=locate(agent, env) is not None,
        fix=absence(agent, env)[1],
        tested_version=adapter.tested_version,
        oldest_version=adapter.oldest_version,
        options=adapter.options,
        efforts=adapter.efforts,
        abilities=adapter.abilities,
        is_scripted=adapter.is_scripted,
        has_mcp=adapter.mcp is not None,
        skills_folder=str(adapter.skills_folder(env)) if adapter.skills_folder else None,
        model=model,
    )


def check_prompt(agent: Agent, prompt: str) -> None:
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    length = len(prompt.encode(errors="replace"))
    if length > MAX_INPUT_BYTES:
        raise UsageError(f"The prompt is larger than the limit of {MAX_INPUT_BYTES >> 20} MiB.")
    if agent.adapter.prompt_via == "argument" and length > MAX_ARGUMENT_BYTES:
        raise UsageError(
            f"{agent.name} takes its prompt as an argument, which holds {MAX_ARGUMENT_BYTES:,} bytes at most."
        )


def check_message(agent: Agent, message: Message, request: Request, home: str | None = None) -> None:
    check_prompt(agent, message.text)
    if message.is_compaction and agent.adapter.protocol in BUILT_IN_CLIS:  # Any other may have a /compact of its own.
        require_ability(agent, "compact")
    if message.images:
        require_ability(agent, "images")
    if len(message.images) > MAX_IMAGES or sum(len(image.data) for image in message.images) > MAX_BYTES:
        raise UsageError(f"A prompt takes {MAX_IMAGES} images at most, and {size(MAX_BYTES)} of them in all.")
    for image in message.images:
        if objection := agent.adapter.image_limits.objection(image):
            adapters = [adapter_named(name) for name in BUILT_IN_CLIS]
            able = [a.protocol for a in adapters if "images" in a.abilities and not a.image_limits.objection(image)]
            advice = f"These agents take it: {', '.join(able)}." if able else "Make it smaller."
            raise UsageError(f"{agent.name} {objection}. {advice}")
    if message.files:
        policy, _ = with_repository(request.policy, home or request.cwd)
        only_denies = PolicyJudge(replace(policy, access="full"), home or request.cwd)
        for path in message.files:
            if (decision := only_denies(Call("read", paths=(path,)))).verdict == "deny":
                raise UsageError(f"{path} cannot go with the prompt: it is refused by {decision.rule}.")


def plan(
    agent: Agent,
    request: Request,
    home: str | None = None,
    relocated: Callable[[Mapping[str, str]], Mapping[str, str]] | None = None,
    grants: tuple[Rule, ...] = (),
) -> LaunchPlan:
    """In a worktree, `home` is the user's own directory, and `relocated` repoints the variables that lead there."""
    check_options(agent, request)
    directory(request.cwd)
    policy, warnings = with_repository(request.policy, home or request.cwd, request.cwd)
    policy = policy.while_planning() if request.plan else policy
    instructions = "\n\n".join(filter(None, [agent.instructions, request.instructions])) or None
    request = replace(request, policy=policy, instructions=instructions, env=environment(agent, request.env))
    request = replace(request, policy=replace(policy, check=allowed_check(agent, request)))
    rows = enforcement(agent, request, grants)
    if not request.best_effort and (dropped := [row for row in rows if row.level == "unenforced"]):
        listed = "; ".join(f"{row.rule} ({row.reason})" for row in dropped)
        raise UsageError(f"{agent.name} cannot enforce {listed}. Give {option('best_effort')} to run it anyway.")
    program = require(agent, request.env)
    launch = agent.adapter.launch(request)
    env = request.env | dict(relocated(request.env) if relocated else {}) | dict(launch.env)
    if not policy.may_edit:  # Or `git status` and `git diff` would rewrite the index.
        settings = f"{env.get('GIT_CONFIG_PARAMETERS', '')} 'diff.autoRefreshIndex=false'".strip()
        env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_CONFIG_PARAMETERS": settings}
    litter = [Path(project_root(request.cwd), name) for name in agent.adapter.litter if not policy.may_edit]
    argv = [*program, *launch.args, *agent.args]
    folders = (request.cwd, *request.add_dirs) if policy.may_edit else ()
    mount_points = [Path(folder, name) for folder in folders for name in agent.adapter.mount_points]
    mount_points = [path for path in mount_points if not (policy.sandbox and path.name == ".git")]  # That one is ours.
    request = replace(request, env=env)
    return LaunchPlan(agent, argv, request, rows, warnings, _absent(litter), _absent(mount_points), launch.files)


def write_files(plan: LaunchPlan) -> None:
    """The settings and plugins that the CLI reads as it starts."""
    for path, text in plan.files.items():
        write_atomic(path, text)


def _absent(paths: list[Path]) -> list[Path]:
    return [path for path in paths if not os.path.lexists(path)]
