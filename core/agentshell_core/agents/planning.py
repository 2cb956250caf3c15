"""Plans the launch of an agent for a request, after refusing whatever the agent cannot honour."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from ..model.agents import ABILITIES, BUILT_IN_CLIS, AgentInfo
from ..model.calls import Call
from ..model.config import Config
from ..model.errors import UsageError, unknown
from ..model.figures import size
from ..model.images import MAX_BYTES, MAX_IMAGES, Image
from ..model.message import Message
from ..model.naming import option
from ..model.options import OPTION_TABLE, Options
from ..model.request import Request
from ..model.rules import Access, Policy, Rule
from ..model.text import fenced
from ..policy import mistakes
from ..policy.options import directory, request_with
from ..policy.saved import default_rules, repository_rules
from ..system.files import MAX_INPUT_BYTES, project_root, write_atomic
from .adapter import Adapter, Agent, LaunchPlan
from .locating import absence, environment, locate, require
from .rating import allowed_check, enforcement
from .registry import Roster, adapter_named
from .trust.launching import apply_trust
from .trust.project_config import untrusted_warnings


def check_instruction(check: str, *, may_run: bool) -> str:
    """Return the words that follow the prompt, and tell the agent how its work will be judged."""
    words = "\n\nYour work will be judged by this check, so cover your change with a test that fails without it."
    if may_run:
        words += " You may run the check, exactly as written, from your working directory:"
    return f"{words}\n\n{fenced(check, 'sh')}"


def with_repository(policy: Policy, *folders: str) -> tuple[Policy, list[str]]:
    """Return the policy with the standing rules as they are now, and warnings about it.

    Those are the rules of the repositories at these folders, and the restrictions of the saved policy `default`.
    Of the repositories' own warnings, only those of the first are returned.
    """
    found = [repository_rules(folder) for folder in dict.fromkeys(folders) if os.path.isdir(folder)]
    denies = dict.fromkeys(rule for each in found for rule in each.deny)
    ask_rules = dict.fromkeys(rule for each in found for rule in each.ask)
    policy = replace(policy, required=tuple(denies), required_ask=tuple(ask_rules), default=default_rules())

    repository_warnings: list[str] = []
    if found:
        repository_warnings = found[0].warnings
    return policy, repository_warnings + mistakes.warnings(policy)


def _built_in_agents_that(can: Callable[[Adapter], bool]) -> str:
    """Return the names of the built-in agents that pass a test, as a list for an error message."""
    return ", ".join(name for name in BUILT_IN_CLIS if can(adapter_named(name)))


def require_ability(agent: Agent, ability: str) -> None:
    """Raise UsageError, naming the agents that have it, if this agent lacks one of `ABILITIES`."""
    if ability not in agent.adapter.abilities:
        able = _built_in_agents_that(lambda adapter: ability in adapter.abilities)
        raise UsageError(f"{agent.name} cannot {ABILITIES[ability]}. These agents can: {able}.")


def options_beyond(agent: Agent, request: Request) -> list[str]:
    """Return the names of the request's options that the agent cannot honour."""
    offered = {*agent.adapter.options, *agent.adapter.abilities}
    needing = [name for name, row in OPTION_TABLE.items() if row.needs and row.needs not in offered]
    return [name for name in needing if request.has(name)]


def check_options(agent: Agent, request: Request) -> None:
    """Raise UsageError if the agent cannot honour an option of the request, or if two options conflict."""
    if agent.instructions:
        require_ability(agent, "instructions")
    beyond = options_beyond(agent, request)
    if beyond:
        _refuse_option(agent, beyond[0])
    _check_effort(agent, request)

    if request.fork and not request.resume:
        raise UsageError(f"{option('fork')} needs a session to fork: give {option('resume', 'ID')} too.")
    if request.ephemeral and request.resume and not (request.fork and agent.adapter.forks_ephemerally):
        raise UsageError(
            f"{option('ephemeral')} cannot continue a stored session. Use {option('from_transcript')} with it."
        )


def _refuse_option(agent: Agent, name: str) -> NoReturn:
    """Raise the UsageError for an option that the agent cannot honour, naming the agents that can."""
    needed = OPTION_TABLE[name].needs or ""
    if needed in ABILITIES:
        require_ability(agent, needed)
    able = _built_in_agents_that(lambda adapter: needed in adapter.options)
    raise UsageError(f"{agent.name} cannot honour {option(name)}. These agents can: {able}.")


def _check_effort(agent: Agent, request: Request) -> None:
    efforts = agent.adapter.efforts
    if not request.effort or not efforts or request.effort in efforts:
        return
    error = unknown(f"effort for {agent.name}", request.effort, efforts)
    able = _built_in_agents_that(lambda adapter: request.effort in adapter.efforts)
    if able:
        raise UsageError(f"{error} These agents have it: {able}.")
    # An effort that no agent has may be new. If the CLI is installed and lists its efforts, its handshake decides.
    handshake_decides = agent.adapter.driver.known_efforts and locate(agent, environment(agent, request.env))
    if not handshake_decides:
        raise error


def new_request(config: Config, spec: str, cwd: str, options: Options, access: Access) -> tuple[Agent, Request]:
    """Return the agent and the request for a new session of `name[:model]`.

    `access` is the level to use when nothing else gives one.
    """
    agent, model = Roster(config).resolve(spec)
    options = replace(options, policy=options.policy or config.policy)
    defaults = Request(cwd=directory(cwd), model=agent.model, policy=config.with_its_sandbox(Policy(access)))
    request = request_with(defaults, options)
    return agent, replace(request, model=model or request.model)


def describe(agent: Agent, model: str | None = None) -> AgentInfo:
    """Return what a client shows of an agent, without starting it."""
    adapter = agent.adapter
    env = environment(agent)
    _, fix = absence(agent, env)
    program = locate(agent, env)
    sign_in_command: tuple[str, ...] = ()
    if program and adapter.sign_in:
        sign_in_command = (*program, *adapter.sign_in_arguments)
    return AgentInfo(
        name=agent.name,
        label=adapter.label,
        protocol=adapter.protocol,
        is_installed=program is not None,
        fix=fix,
        tested_version=adapter.tested_version,
        oldest_version=adapter.oldest_version,
        options=adapter.options,
        efforts=adapter.efforts,
        abilities=adapter.abilities,
        is_scripted=adapter.is_scripted,
        has_mcp=adapter.mcp is not None,
        skills_folder=str(adapter.skills_folder(env)) if adapter.skills_folder else None,
        model=model,
        sign_in_command=sign_in_command,
    )


def check_prompt(prompt: str) -> None:
    """Raise UsageError if the prompt is empty, or too large."""
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    length = len(prompt.encode(errors="replace"))
    if length > MAX_INPUT_BYTES:
        raise UsageError(f"The prompt is larger than the limit of {MAX_INPUT_BYTES >> 20} MiB.")


def check_message(agent: Agent, message: Message, request: Request, home: str | None = None) -> None:
    """Raise UsageError if the agent cannot take the message's text or images, or a deny refuses one of its files."""
    check_prompt(message.text)
    # An agent that is not built in may have a /compact of its own.
    if message.is_compaction and agent.adapter.protocol in BUILT_IN_CLIS:
        require_ability(agent, "compact")
    if message.images:
        _check_images(agent, message.images)
    if message.files:
        _check_files(message.files, request.policy, home or request.cwd)


def _check_images(agent: Agent, images: Sequence[Image]) -> None:
    require_ability(agent, "images")
    total_bytes = sum(len(image.data) for image in images)
    if len(images) > MAX_IMAGES or total_bytes > MAX_BYTES:
        raise UsageError(f"A prompt takes {MAX_IMAGES} images at most, and {size(MAX_BYTES)} of them in all.")
    for image in images:
        objection = agent.adapter.image_limits.objection(image)
        if objection:
            raise UsageError(f"{agent.name} {objection}. {_advice_on(image)}")


def _advice_on(image: Image) -> str:
    """Return what the user can do about an image that one agent has refused."""
    able = _built_in_agents_that(lambda each: "images" in each.abilities and not each.image_limits.objection(image))
    if able:
        return f"These agents take it: {able}."
    return "Make it smaller."


def _check_files(paths: Sequence[str], policy: Policy, folder: str) -> None:
    from ..policy.judge import PolicyJudge  # Most runs have no files, and start their CLI sooner without it.

    policy, _ = with_repository(policy, folder)
    # The user has chosen these files, so only a deny can refuse one, and the access level cannot.
    judge = PolicyJudge(replace(policy, access="full"), folder)
    for path in paths:
        decision = judge(Call("read", paths=(path,)))
        if decision.verdict == "deny":
            raise UsageError(f"{path} cannot go with the prompt: it is refused by {decision.rule}.")


def plan(
    agent: Agent,
    request: Request,
    home: str | None = None,
    relocated: Callable[[Mapping[str, str]], Mapping[str, str]] | None = None,
    grants: tuple[Rule, ...] = (),
) -> LaunchPlan:
    """Return everything needed to start the agent, or raise if it cannot run the request.

    In a worktree, `home` is the user's own directory, and `relocated` repoints the variables that lead there.
    """
    check_options(agent, request)
    directory(request.cwd)  # This raises if the folder cannot be used.

    policy, warnings = with_repository(request.policy, home or request.cwd, request.cwd)
    if request.plan:
        policy = policy.while_planning()
    instructions = "\n\n".join(text for text in (agent.instructions, request.instructions) if text)
    request = replace(request, policy=policy, instructions=instructions or None, env=environment(agent, request.env))
    request = replace(request, policy=replace(policy, check=allowed_check(agent, request)))
    if not request.trust_workspace:
        warnings += untrusted_warnings(home or request.cwd)
    request, trust_warnings = apply_trust(agent, request, home)

    rows = enforcement(agent, request, grants)
    unenforced = [row for row in rows if row.level == "unenforced"]
    if unenforced and not request.best_effort:
        listed = "; ".join(f"{row.rule} ({row.reason})" for row in unenforced)
        raise UsageError(f"{agent.name} cannot enforce {listed}. Give {option('best_effort')} to run it anyway.")

    program = require(agent, request.env)
    launch = agent.adapter.launch(request)
    env = dict(request.env)
    if relocated:
        env.update(relocated(request.env))
    env.update(launch.env)
    if not policy.may_edit:
        env.update(_read_only_git_variables(env))

    return LaunchPlan(
        agent=agent,
        argv=[*program, *launch.args, *agent.args],
        request=replace(request, env=env),
        enforcement=rows,
        warnings=warnings + trust_warnings,
        litter=_expected_litter(agent, request),
        mount_points=_expected_mount_points(agent, request),
        files=launch.files,
    )


def _read_only_git_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep `git status` and `git diff` from rewriting the index."""
    settings = f"{env.get('GIT_CONFIG_PARAMETERS', '')} 'diff.autoRefreshIndex=false'".strip()
    return {"GIT_OPTIONAL_LOCKS": "0", "GIT_CONFIG_PARAMETERS": settings}


def _expected_litter(agent: Agent, request: Request) -> list[Path]:
    """Return the caches that the CLI will add to a project which it should leave unchanged."""
    if request.policy.may_edit:
        return []
    return _absent([Path(project_root(request.cwd), name) for name in agent.adapter.litter])


def _expected_mount_points(agent: Agent, request: Request) -> list[Path]:
    """Return the empty folders that the CLI's own sandbox may leave in the folders that it can write."""
    if not request.policy.may_edit:
        return []
    names = list(agent.adapter.mount_points)
    if request.policy.sandbox:
        # In our sandbox, the mount point for `.git` is ours.
        names = [name for name in names if Path(name).name != ".git"]
    folders = (request.cwd, *request.add_dirs)
    return _absent([Path(folder, name) for folder in folders for name in names])


def write_files(plan: LaunchPlan) -> None:
    """Write the settings and plugins that the CLI reads as it starts."""
    for path, text in plan.files.items():
        write_atomic(path, text)


def _absent(paths: list[Path]) -> list[Path]:
    return [path for path in paths if not os.path.lexists(path)]
