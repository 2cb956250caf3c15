"""The `agentshell` command. Each subcommand's module is imported only when it is used."""

import gc
import os
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import cast

import click

from agentshell_core.model.errors import AgentShellError

from . import output

_COMMANDS = {
    "open": "ui",
    "demo": "ui",
    "resume": "ui",
    "attach": "ui",
    "run": "run",
    "compare": "compare",
    "check": "compare",
    "ps": "tasks",
    "wait": "waiting",
    "send": "tasks",
    "answer": "tasks",
    "stop": "tasks",
    "host": "host",
    "diff": "keep",
    "apply": "keep",
    "undo": "undo",
    "clean": "clean",
    "wins": "keep",
    "review": "review",
    "sessions": "sessions",
    "export": "sessions",
    "policy": "policy",
    "doctor": "agents",
    "agents": "agents",
    "models": "agents",
    "commands": "agents",
    "mcp": "mcp",
    "guide": "guide",
    "completion": "guide",
    "skill": "skill",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f".{_COMMANDS[cmd_name]}", __name__), f"{cmd_name}_command")
        command.short_help = (command.help or "").partition("\n")[0]  # Whole, where click would cut it short.
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            from agentshell_core.model.errors import unknown

            raise unknown("command", args[0], _COMMANDS)
        return super().resolve_command(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="agentshell-tui", prog_name="agentshell")
@click.pass_context
def agentshell(context: click.Context) -> None:
    """Give one prompt to several coding agents, watch them live, and keep the best result.

    With no command, it opens the terminal UI.

    \b
    Example:
      agentshell demo
    """
    from agentshell_core.client import local

    context.obj = {}  # What was done about applies that were cut short, by repository.
    if local.has_unfinished_apply(local.data_dir()):
        from agentshell_core.model.commands.work import RecoverApplies
        from agentshell_core.model.config import Config

        from .calling import call

        context.obj = call(RecoverApplies(), Config())
        for note in context.obj.values():
            output.note(f"warning: {note}")


def main() -> None:
    # Imports and transcripts make many objects that live on. Tracing them at Python's default rate costs a tenth
    # of the start-up, and pauses that show while typing.
    gc.set_threshold(100_000, 20, 100)
    for stream in (sys.stdout, sys.stderr):
        cast(TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="replace")
    args = sys.argv[1:]
    if not args or (args[0].startswith("-") and args[0] not in ("-h", "--help", "--version")):
        args = (
            [*args[1:], args[0]] if args[:1] == ["--json"] and args[1:2] and args[1] in _COMMANDS else ["open", *args]
        )
    options = args[: args.index("--")] if "--" in args else args
    output.mode = "jsonl" if "--jsonl" in options else "json" if "--json" in options else "plain"
    try:
        try:
            code = agentshell.main(args, "agentshell", standalone_mode=False)
        except click.ClickException as error:
            dashed = isinstance(error, click.NoSuchOption) and args[0] in ("run", "open", "compare", "send")
            hint = " Put -- before a prompt that starts with a dash." if dashed else ""
            code = output.fail(error.format_message() + hint)
        except AgentShellError as error:
            code = output.fail(str(error))
        except (click.Abort, KeyboardInterrupt):
            code = output.fail("Interrupted.", code=130)
        except output.Signalled as signalled:
            code = output.fail("Interrupted.", code=signalled.code)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    except OSError as error:
        code = output.fail(str(error))
    gc.freeze()  # Or the interpreter traces everything once more on its way out.
    sys.exit(code or 0)
