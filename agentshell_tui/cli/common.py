"""The flags that commands share. Those of the request options are made from the table in `model/options.py`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from agentshell_core.client import local
from agentshell_core.model.caller import absolute
from agentshell_core.model.config import Config
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.options import OPTION_TABLE, CommandName, Option, Options
from agentshell_core.model.rules import ACCESS_LEVELS

F = TypeVar("F", bound=Callable[..., Any])

_TYPES_BY_SHAPE: dict[str, Any] = {"number": float, "path": click.Path(), "paths": click.Path()}


def complete_agent(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    """Return the names of agents and line-ups that a shell offers after `start`."""
    try:
        config = local.load_config()
    except AgentShellError:
        return []
    return [name for name in (*local.agent_names(config), *config.lineups) if name.startswith(start)]


def _complete_access(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    return [level for level in ACCESS_LEVELS if level.startswith(start)]


def _flag_of(name: str, row: Option) -> Callable[[F], F]:
    """Return the decorator that gives a command one request option. One that is not given arrives as None or `()`."""
    shape = row.parser.shape
    if shape == "switch":
        return click.option(row.flag, name, is_flag=True, default=None, help=row.help)
    if shape == "on or off":
        opposite = "--no-" + row.flag.removeprefix("--")
        return click.option(f"{row.flag}/{opposite}", name, default=None, help=row.help)
    completer = None
    if name == "access":
        completer = _complete_access
    return click.option(
        row.flag,
        name,
        type=_TYPES_BY_SHAPE.get(shape, str),
        multiple=shape in ("words", "paths"),
        metavar=row.metavar,
        help=row.help,
        shell_complete=completer,
    )


# The shared flags that are no request options, by the name that `options` takes.
_SHARED_FLAGS: dict[str, Callable[[Any], Any]] = {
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
    "latest": click.option("--continue", "latest", is_flag=True, help="Resume this project's latest session."),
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
    "host": click.option("--host", metavar="NAME", help="On another machine, through ssh or the config's command."),
    "detach": click.option("--detach", is_flag=True, help="Leave it to the host, print its id and return."),
    "check": click.option("--check", metavar="CMD", help="A shell command that passes when the task is done."),
    "retries": click.option(
        "--retries", type=int, default=0, metavar="N", help="Send a failed check back to its agent, up to N times."
    ),
}
MESSAGE = "prompt_file images attachments"  # The flags of a command that takes a prompt.


def options(names: str, request_options_of: CommandName | None = None) -> Callable[[F], F]:
    """Return a decorator that adds the shared flags with these names, a command's request options, and --json."""
    request_options = [name for name, row in OPTION_TABLE.items() if request_options_of in row.commands]

    def decorate(function: F) -> F:
        for name in reversed([*names.split(), *request_options, "json"]):
            if name in OPTION_TABLE:
                add_flag = _flag_of(name, OPTION_TABLE[name])
            else:
                add_flag = _SHARED_FLAGS[name]
            function = add_flag(function)
        return function

    return decorate


def given(values: dict[str, Any], host: str | None = None) -> Options:
    """Return the request options among a command's flags, for this machine or for `host`."""
    return local.read_options({name: value for name, value in values.items() if value != ()}, host)


def folder_on(host: str | None, cwd: str | None) -> str:
    """Return the folder to name in a command for this machine or for `host`.

    A folder of another machine stays relative. It is read there, from the directory in which ssh starts.
    """
    folder = cwd or "."
    if host is None:
        return absolute(folder)
    return folder


def one_agent(config: Config, agents: tuple[str, ...], *, resuming: bool = False) -> str | None:
    """Return the one agent that -a names, or else the default one. When resuming, None means the session's own."""
    specs = config.expand(agents)
    if not specs and not resuming:
        specs = config.expand(config.default_agents)[:1]
    if len(specs) > 1:
        raise UsageError("This command takes one agent. For several, use: agentshell compare")
    if not specs:
        return None
    return specs[0]


def with_latest(options: Options, cwd: str, spec: str | None, host: str | None) -> Options:
    """Return the options with the session that --continue means: the latest, or the latest of the agent `spec`."""
    # These are imported late, because `run` starts its agent before it loads the client.
    from agentshell_core.model.commands.stored import ListSessions

    from .calling import call

    if options.resume is not None:
        raise UsageError("Give --continue or --resume, not both.")
    found = call(ListSessions(cwd, spec, limit=1), host=host)
    if not found:
        whose = ""
        if spec:
            whose = f" of {spec}"
        raise UsageError(f"This project has no session{whose} to continue. See: agentshell sessions list --all")
    return replace(options, resume=found[0].id)
