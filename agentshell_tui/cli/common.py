"""What commands share: their options."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import click

from agentshell_core.client import local
from agentshell_core.model.caller import absolute
from agentshell_core.model.commands import PlainOptions
from agentshell_core.model.config import Config
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.options import Options, plain_options
from agentshell_core.model.rules import ACCESS_LEVELS

F = TypeVar("F", bound=Callable[..., Any])


def complete_agent(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    try:
        config = local.load_config()
    except AgentShellError:
        return []
    return [name for name in (*local.agent_names(config), *config.lineups) if name.startswith(start)]


def _complete_access(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    return [level for level in ACCESS_LEVELS if level.startswith(start)]


def _flag(name: str, text: str) -> Callable[[F], F]:
    return click.option(name, is_flag=True, default=None, help=text)


_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "agents": click.option(
        "-a",
        "--agent",
        "agents",
        multiple=True,
        metavar="AGENT",
        shell_complete=complete_agent,
        help="name[:model], or a line-up.",
    ),
    "json": click.option("--json", is_flag=True, expose_value=False, help="Print one JSON object."),
    "cwd": click.option("--cwd", type=click.Path(), metavar="DIR", help="Where to work. Default: here."),
    "prompt_file": click.option(
        "--prompt-file", type=click.Path(), metavar="FILE", help="Read the prompt from a file."
    ),
    "model": click.option("--model", metavar="NAME", help="The model, for agents that do not name their own."),
    "effort": click.option("--effort", metavar="LEVEL", help="How hard the model thinks, such as low or high."),
    "access": click.option(
        "--access", metavar="LEVEL", shell_complete=_complete_access, help=", ".join(ACCESS_LEVELS) + "."
    ),
    "allow": click.option("--allow", multiple=True, metavar="RULE", help="Let KIND or KIND:GLOB run unasked."),
    "deny": click.option("--deny", multiple=True, metavar="RULE", help="Refuse KIND or KIND:GLOB. Beats any allow."),
    "exceptions": click.option("--except", "exceptions", multiple=True, metavar="RULE", help="A hole in your denies."),
    "policy": click.option("--policy", metavar="NAME", help="A preset or a saved policy."),
    "sandbox": click.option("--sandbox/--no-sandbox", default=None, help="Confine the agent, and all that it starts."),
    "best_effort": _flag("--best-effort", "Run even if the agent cannot enforce a rule."),
    "resume": click.option("--resume", metavar="ID", help="Continue a session. Another agent takes it over."),
    "fork": _flag("--fork", "With --resume: continue in a copy."),
    "from_transcript": _flag("--from-transcript", "With --resume: retell the conversation in a new CLI session."),
    "ephemeral": _flag("--ephemeral", "Neither agentshell nor the CLI keeps the session."),
    "latest": click.option("--continue", "latest", is_flag=True, help="Resume this project's latest session."),
    "plan": click.option("--plan/--no-plan", default=None, help="Only read, and answer with a plan. Or go ahead."),
    "instructions": click.option("--instructions", metavar="TEXT", help="Add this to the system prompt."),
    "fail_on_refusal": _flag("--fail-on-refusal", "Count a turn in which a rule refused a call as failed."),
    "images": click.option(
        "--image", "images", multiple=True, type=click.Path(), metavar="FILE", help="Send an image with the prompt."
    ),
    "attachments": click.option(
        "--attach",
        "attachments",
        multiple=True,
        type=click.Path(allow_dash=True),
        metavar="FILE",
        help="Put a file's text below the prompt. - is stdin.",
    ),
    "compact": click.option("--compact", is_flag=True, help="Compact the conversation. PROMPT says what to keep."),
    "worktree": _flag("--worktree", "Work in a new git worktree."),
    "shared": _flag("--shared", "Edit your own files even while another task can."),
    "base": click.option("--base", metavar="REF", help="Where worktrees start. Default: your present files."),
    "add_dirs": click.option(
        "--add-dir",
        "add_dirs",
        multiple=True,
        type=click.Path(),
        metavar="DIR",
        help="One more folder of the workspace.",
    ),
    "schema": click.option("--schema", type=click.Path(), metavar="FILE", help="A JSON Schema for the answer."),
    "budget": click.option("--budget", type=float, metavar="USD", help="Stop at this cost."),
    "timeout": click.option("--timeout", type=float, metavar="SECONDS", help="End a turn after this long."),
    "idle_timeout": click.option(
        "--idle-timeout", type=float, metavar="SECONDS", help="End a turn that is silent this long."
    ),
    "trust_workspace": _flag("--trust-workspace", "Let the CLI load the project's own settings."),
    "trace": click.option("--trace", type=click.Path(), metavar="FILE", help="Append every raw line, both ways."),
    "host": click.option("--host", metavar="NAME", help="On another machine, through ssh or the config's command."),
    "detach": click.option("--detach", is_flag=True, help="Leave it to the host, print its id and return."),
    "check": click.option("--check", metavar="CMD", help="A shell command that passes when the task is done."),
    "retries": click.option(
        "--retries", type=int, default=0, metavar="N", help="Send a failed check back to its agent, up to N times."
    ),
}
RULES = "access allow deny exceptions policy sandbox"
REQUEST = (
    f"model effort plan instructions {RULES} best_effort fail_on_refusal ephemeral add_dirs schema budget timeout"
    " idle_timeout trust_workspace trace"
)
MESSAGE = "prompt_file images attachments"


def options(names: str) -> Callable[[F], F]:
    """Add shared options by name, and --json."""

    def decorate(function: F) -> F:
        for name in reversed([*names.split(), "json"]):
            function = _OPTIONS[name](function)
        return function

    return decorate


def given(values: dict[str, Any], host: str | None = None) -> PlainOptions:
    """For another `host`, folders and the trace are its own, and go as typed. A schema is read here."""
    options = plain_options(cast(Options, {name: value for name, value in values.items() if value != ()}))
    if host is not None:
        options |= {name: values[name] for name in options.keys() & {"add_dirs", "trace"}}
        if "schema" in options:
            options["schema"] = local.read_schema(options["schema"])
    return options


def folder_on(host: str | None, cwd: str | None) -> str:
    """A folder of another machine is read there, from the directory in which ssh starts."""
    return absolute(cwd or ".") if host is None else cwd or "."


def one_agent(config: Config, agents: tuple[str, ...], *, resuming: bool = False) -> str | None:
    specs = config.expand(agents)
    if not specs and not resuming:
        specs = config.expand(config.default_agents)[:1]
    if len(specs) > 1:
        raise UsageError("This command takes one agent. For several, use: agentshell compare")
    return specs[0] if specs else None


def with_latest(options: PlainOptions, cwd: str, spec: str | None, host: str | None) -> PlainOptions:
    """What --continue comes to. With an agent, it is the latest session of that agent."""
    from agentshell_core.model.commands.stored import ListSessions

    from .calling import call

    if "resume" in options:
        raise UsageError("Give --continue or --resume, not both.")
    found = call(ListSessions(cwd, spec, limit=1), host=host)
    if not found:
        whose = f" of {spec}" if spec else ""
        raise UsageError(f"This project has no session{whose} to continue. See: agentshell sessions list --all")
    return options | {"resume": found[0].id}
