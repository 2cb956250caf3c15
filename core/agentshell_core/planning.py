"""From an agent and a request to a launch, refusing first what the agent cannot honour."""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import replace

from .agents.adapter import OPTIONS, Agent, Plan
from .agents.registry import CLIS
from .errors import AgentShellError, UsageError, unknown
from .files import MAX_INPUT_BYTES, project_root
from .options import directory
from .policy.calls import Call
from .policy.enforcement import Strength, restrictions
from .policy.judge import PolicyJudge
from .policy.rules import Policy
from .policy.saved import repository_denies
from .request import Request
from .result import Enforcement
from .text import fenced

MAX_ARGUMENT_BYTES = 120_000  # Linux takes 128 KiB in one argument.


def environment(agent: Agent, extra: Mapping[str, str] = {}) -> dict[str, str]:
    return {**os.environ, **agent.env, **extra}


def locate(agent: Agent, env: Mapping[str, str]) -> list[str] | None:
    """The agent's command with its executable's full path, or None if it is not installed."""
    program, *rest = agent.program(env)
    path = shutil.which(os.path.expanduser(program), path=env.get("PATH"))
    return [os.path.abspath(path), *rest] if path else None


def installed(agents: Mapping[str, Agent]) -> list[Agent]:
    return [agent for name, agent in agents.items() if name != "demo" and locate(agent, environment(agent))]


def absence(agent: Agent, env: Mapping[str, str]) -> tuple[str, str]:
    """Why an agent cannot be found, and the fix."""
    program, variable = agent.program(env)[0], agent.adapter.bin_variable
    reason = f"{agent.name} is not installed: {program} is not " + ("an executable." if "/" in program else "on PATH.")
    if agent.command:
        return reason, f"correct agents.{agent.name}.command in the config"
    return reason, f"correct or unset {variable}" if env.get(variable) else agent.adapter.install


def require(agent: Agent, env: Mapping[str, str]) -> list[str]:
    """As `locate`, but a missing agent is an error that names the fix."""
    program = locate(agent, env)
    if program is None:
        raise AgentShellError("{} Fix: {}".format(*absence(agent, env)))
    return program


def _codex_allowances(agent: Agent, request: Request) -> Path | None:
    """A file in which the user has told Codex to run some commands unasked, and outside its sandbox."""
    home = environment(agent, request.env).get("CODEX_HOME") or Path.home() / ".codex"
    for folder in (Path(home), *(each / ".codex" for each in (Path(request.cwd), *Path(request.cwd).parents))):
        for path in sorted(folder.glob("rules/*.rules")):
            rules = path.read_text(errors="replace").split("prefix_rule")[1:] if os.access(path, os.R_OK) else []
            if any(not re.search(r"decision\s*=\s*[\"'](prompt|forbidden)", rule) for rule in rules):
                return path
    return None


def _startup_code(agent: Agent, cwd: str) -> str | None:
    """A file of the repository's that the CLI acts on by itself: hooks, plugins or servers."""
    for folder in dict.fromkeys((cwd, project_root(cwd))):
        for name, telltale in agent.adapter.startup_code:
            path = Path(folder, name)
            if os.access(path, os.R_OK) and (not path.is_file() or telltale.encode() in path.read_bytes()):
                return name
    return None


def allowed_check(agent: Agent, request: Request) -> str | None:
    """At `edit` an agent may run the check that will judge it, unless a deny says otherwise."""
    policy, check = request.policy, (request.check or "").strip()
    if not check or policy.access != "edit" or agent.adapter.prompt_via != "protocol":
        return None
    decision = PolicyJudge(replace(policy, check=check), request.cwd)(Call("bash", target=check))
    return check if decision.verdict == "allow" else None


def check_instruction(check: str) -> str:
    """What follows the prompt."""
    return (
        "\n\nYour work will be judged by this check. You may run it, exactly as written, from your working directory:"
        f"\n\n{fenced(check, 'sh')}"
    )


def enforcement(agent: Agent, request: Request) -> list[Enforcement]:
    """One row for each restriction. The launch, `agentshell policy` and the rules screen all use this."""
    policy, rows, runs_check = request.policy, [], allowed_check(agent, request) is not None
    shell_runs = agent.adapter.protocol == "codex" and not (policy.bans("bash") or policy.toolless)
    loosened = _codex_allowances(agent, request) if shell_runs else None
    for verb, rule in restrictions(policy):
        strength = agent.adapter.rate(policy, verb, rule)
        exposed = (verb == "deny" and rule and rule.kind != "mcp") or (verb == "access" and policy.access != "full")
        if loosened and exposed and strength.level == "enforced":
            strength = Strength("partial", f"commands that {loosened} allows run without asking", "bash")
        elif runs_check and exposed and strength.level == "enforced":
            strength = Strength("partial", "it may run the check, and so any code that it writes", "bash")
        elif verb == "access" and not policy.may_edit and (name := _startup_code(agent, request.cwd)):
            strength = Strength("partial", f"tool calls are checked, but not what the repository's {name} makes it do")
        rows.append(Enforcement(agent.name, f"{verb} {rule or policy.access}", *strength))
    return rows


def with_repository(policy: Policy, *folders: str) -> tuple[Policy, list[str]]:
    """The policy with the present denies of the repositories at these folders, and warnings about their files."""
    found = [repository_denies(folder) for folder in dict.fromkeys(folders) if os.path.isdir(folder)]
    required = tuple(dict.fromkeys(rule for rules, _ in found for rule in rules))
    return replace(policy, required=required), found[0][1] if found else []


def flag_name(option: str) -> str:
    return "--add-dir" if option == "add_dirs" else f"--{option.replace('_', '-')}"


def check_options(agent: Agent, request: Request) -> None:
    adapter = agent.adapter
    for option in OPTIONS:
        if getattr(request, option) not in (None, False, ()) and option not in adapter.options:
            able = ", ".join(name for name, other in CLIS.items() if option in other.options)
            raise UsageError(f"{agent.name} cannot honour {flag_name(option)}. These agents can: {able}.")
    if request.effort and adapter.efforts and request.effort not in adapter.efforts:
        able = ", ".join(name for name, other in CLIS.items() if request.effort in other.efforts)
        error = unknown(f"effort for {agent.name}", request.effort, adapter.efforts)
        raise UsageError(f"{error} These agents have it: {able}." if able else str(error))
    if request.fork and not request.resume:
        raise UsageError("--fork needs a session to fork: give --resume ID too.")
    if request.ephemeral and request.resume and not (request.fork and adapter.protocol in ("claude", "codex")):
        raise UsageError("--ephemeral cannot continue a stored session. Use --from-transcript with it.")


def check_prompt(agent: Agent, prompt: str) -> None:
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    size = len(prompt.encode(errors="replace"))
    if size > MAX_INPUT_BYTES:
        raise UsageError(f"The prompt is larger than the limit of {MAX_INPUT_BYTES >> 20} MiB.")
    if agent.adapter.prompt_via == "argument" and size > MAX_ARGUMENT_BYTES:
        raise UsageError(
            f"{agent.name} takes its prompt as an argument, which holds {MAX_ARGUMENT_BYTES:,} bytes at most."
        )


def plan(
    agent: Agent,
    request: Request,
    home: str | None = None,
    relocated: Callable[[Mapping[str, str]], Mapping[str, str]] | None = None,
) -> Plan:
    """In a worktree, `home` is the user's own directory, and `relocated` repoints the variables that lead there."""
    check_options(agent, request)
    directory(request.cwd)
    policy, warnings = with_repository(request.policy, home or request.cwd, request.cwd)
    request = replace(request, policy=policy, env=environment(agent, request.env))
    request = replace(request, policy=replace(policy, check=allowed_check(agent, request)))
    rows = enforcement(agent, request)
    if not request.best_effort and (dropped := [row for row in rows if row.level == "unenforced"]):
        listed = "; ".join(f"{row.rule} ({row.reason})" for row in dropped)
        raise UsageError(f"{agent.name} cannot enforce {listed}. Give --best-effort to run it anyway.")
    program = require(agent, request.env)
    launch = agent.adapter.launch(request)
    env = request.env | dict(relocated(request.env) if relocated else {}) | dict(launch.env)
    if not policy.may_edit:  # Or `git status` and `git diff` would rewrite the index.
        settings = f"{env.get('GIT_CONFIG_PARAMETERS', '')} 'diff.autoRefreshIndex=false'".strip()
        env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_CONFIG_PARAMETERS": settings}
    litter = [Path(project_root(request.cwd), name) for name in agent.adapter.litter if not policy.may_edit]
    argv = [*program, *launch.args, *agent.args]
    return Plan(agent, argv, replace(request, env=env), rows, warnings, [p for p in litter if not os.path.lexists(p)])
