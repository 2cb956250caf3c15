"""What commands share: their options, their prompt, and running until a signal."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar, cast

import click

from agentshell_core.config import load_config
from agentshell_core.errors import AgentShellError, UsageError
from agentshell_core.files import MAX_INPUT_BYTES, decode, read_text
from agentshell_core.options import Options
from agentshell_core.policy.rules import ACCESS_LEVELS
from agentshell_core.sessions.catalog import Catalog
from agentshell_core.sessions.store import Store

from .output import Signalled

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def complete_agent(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    try:
        config = load_config()
    except AgentShellError:
        return []
    return [name for name in (*config.all_agents(), *config.lineups) if name.startswith(start)]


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
    "best_effort": _flag("--best-effort", "Run even if the agent cannot enforce a rule."),
    "resume": click.option("--resume", metavar="ID", help="Continue a session. Another agent takes it over."),
    "fork": _flag("--fork", "With --resume: continue in a copy."),
    "from_transcript": _flag("--from-transcript", "With --resume: retell the conversation in a new CLI session."),
    "ephemeral": _flag("--ephemeral", "Neither agentshell nor the CLI keeps the session."),
    "worktree": _flag("--worktree", "Work in a new git worktree."),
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
    "check": click.option("--check", metavar="CMD", help="A shell command that passes when the task is done."),
}
RULES = "access allow deny exceptions policy"
REQUEST = (
    f"model effort {RULES} best_effort ephemeral add_dirs schema budget timeout idle_timeout trust_workspace trace"
)


def options(names: str) -> Callable[[F], F]:
    """Add shared options by name, and --json."""

    def decorate(function: F) -> F:
        for name in reversed([*names.split(), "json"]):
            function = _OPTIONS[name](function)
        return function

    return decorate


def given(values: dict[str, Any]) -> Options:
    return cast(Options, {name: value for name, value in values.items() if value not in (None, ())})


def open_catalog() -> Catalog:
    return Catalog(Store(), load_config())


def one_agent(catalog: Catalog, agents: tuple[str, ...], *, resuming: bool = False) -> str | None:
    specs = catalog.config.expand(agents) or (
        [] if resuming else catalog.config.expand(catalog.config.default_agents)[:1]
    )
    if len(specs) > 1:
        raise UsageError("This command takes one agent. For several, use: agentshell compare")
    return specs[0] if specs else None


def read_prompt(prompt: str | None, prompt_file: str | None) -> str:
    if prompt is not None and prompt_file is not None:
        raise UsageError("Give the prompt as an argument or with --prompt-file, not both.")
    if prompt_file not in (None, "-"):
        return read_text(Path(prompt_file).expanduser())
    if prompt is not None:
        return prompt
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("Give a prompt: as an argument, with --prompt-file, or on stdin.")
    return decode(sys.stdin.buffer.read(MAX_INPUT_BYTES + 1), "The prompt on stdin")


def until_signal(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine. A signal cancels it, and raises `Signalled` once it has cleaned up."""

    async def guarded() -> T:
        task, received = asyncio.ensure_future(work), []

        def cancel(number: int) -> None:
            received.append(number)
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                asyncio.get_running_loop().add_signal_handler(number, cancel, number)
        try:
            return await task
        except asyncio.CancelledError:
            raise Signalled(received[0]) from None

    return asyncio.run(guarded())
