"""The `agentshell` command. Each subcommand's module is imported only when it is used."""

import gc
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import cast

import click

from agentshell_core.model.errors import AgentShellError, unknown

from . import output

# Each command with its module, in the order of --help. The module holds it as `NAME_command`.
_COMMANDS = {
    "open": "ui",
    "demo": "ui",
    "resume": "ui",
    "attach": "ui",
    "run": "run",
    "compare": "compare",
    "check": "compare",
    "update": "update",
    "ps": "tasks",
    "wait": "waiting",
    "send": "tasks",
    "answer": "tasks",
    "stop": "tasks",
    "host": "host",
    "diff": "applying",
    "apply": "applying",
    "shell": "shell",
    "commit": "own_files",
    "discard": "own_files",
    "land": "land",
    "pr": "pr",
    "undo": "undo",
    "clean": "clean",
    "wins": "applying",
    "review": "review",
    "sessions": "sessions",
    "export": "sessions",
    "policy": "policy",
    "trust": "trust",
    "doctor": "agents",
    "agents": "agents",
    "models": "agents",
    "commands": "agents",
    "mcp": "mcp",
    "guide": "guide",
    "completion": "guide",
    "skill": "skill",
}


_COMMANDS_WITH_A_PROMPT = ("run", "open", "compare", "send")
_FLAGS_OF_THE_GROUP = ("-h", "--help", "--version")


class _LazyGroup(click.Group):
    """Loads a subcommand's module only when that command is run or described."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f".{_COMMANDS[cmd_name]}", __name__)
        command: click.Command = getattr(module, f"{cmd_name}_command")
        # The list of commands shows the whole first line of the help, which click would cut short.
        command.short_help = (command.help or "").partition("\n")[0]
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            raise unknown("command", args[0], _COMMANDS)
        return super().resolve_command(ctx, args)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="agentshell-tui", prog_name="agentshell")
@click.pass_context
def agentshell(context: click.Context) -> None:
    """Give one prompt to several coding agents, watch them live, and keep the best result.

    With no command, it opens the terminal UI.

    \b
    Example:
      agentshell demo
    """
    from agentshell_core.client import local  # `--version` starts faster without it.

    context.obj = {}  # For each repository, a note on what was done about an apply that was cut short.
    if local.has_unfinished_apply(local.data_dir()):
        # These are slow to load, and almost no start needs them.
        from agentshell_core.model.commands.work import RecoverApplies
        from agentshell_core.model.config import Config

        from .calling import call

        context.obj = call(RecoverApplies(), Config())
        for note in context.obj.values():
            output.note(f"warning: {note}")


def _with_command_first(args: list[str]) -> list[str]:
    """Return the arguments with a command in first place. With no command, that is `open`."""
    if not args:
        return ["open"]
    if not args[0].startswith("-") or args[0] in _FLAGS_OF_THE_GROUP:
        return args
    if args[0] == "--json" and len(args) > 1 and args[1] in _COMMANDS:
        return [*args[1:], "--json"]
    return ["open", *args]


def _output_mode(args: list[str]) -> output.OutputMode:
    """Find the kind of output before click parses the arguments, so that its errors have that form too."""
    flags = args
    if "--" in args:
        flags = args[: args.index("--")]
    if "--jsonl" in flags:
        return "jsonl"
    if "--json" in flags:
        return "json"
    return "plain"


def _run_command(args: list[str]) -> int:
    """Run the command, report an error that it raises, and return the exit code."""
    try:
        return agentshell.main(args, "agentshell", standalone_mode=False) or 0
    except click.ClickException as error:
        message = error.format_message()
        if isinstance(error, click.NoSuchOption) and args[0] in _COMMANDS_WITH_A_PROMPT:
            message += " Put -- before a prompt that starts with a dash."
        return output.fail(message)
    except AgentShellError as error:
        return output.fail(str(error))
    except (click.Abort, KeyboardInterrupt):
        return output.fail("Interrupted.", code=130)
    except output.Signalled as signalled:
        return output.fail("Interrupted.", code=signalled.code)


def main() -> None:
    """Run the command that the process's arguments name, and exit with its code."""
    # Imports and transcripts make many objects that live on. Tracing them at Python's default rate costs a tenth
    # of the start-up, and pauses that show while typing.
    gc.set_threshold(100_000, 20, 100)
    for stream in (sys.stdout, sys.stderr):
        cast(TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="replace")
    args = _with_command_first(sys.argv[1:])
    output.mode = _output_mode(args)
    try:
        code = _run_command(args)
        sys.stdout.flush()
    except BrokenPipeError:
        output.discard_stdout()
        code = 1
    except OSError as error:
        code = output.fail(str(error))
    gc.freeze()  # Otherwise the interpreter traces every object once more on its way out.
    sys.exit(code)
