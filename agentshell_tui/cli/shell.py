"""This module has the command `agentshell shell`."""

import sys

import click

from agentshell_core.client import worktree_shell
from agentshell_core.model.commands.finishing import PrepareShell, TakeInWorktree
from agentshell_core.model.commands.work import CheckAgain
from agentshell_core.model.errors import UsageError

from . import output
from .calling import call
from .common import folder_on, options

_EXIT_CODE_FOR_NO_PASS = 3


def _require_consent(warning: str | None) -> None:
    """If there is a warning, ask whether to open the shell anyway, and raise unless the user says yes."""
    if warning is None:
        return
    if output.mode != "plain" or not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError(f"{warning} To open the shell anyway, give --yes.")
    output.note(warning)
    if not click.confirm("Open the shell anyway?", default=False, err=True):
        raise UsageError("No shell was opened.")


@click.command("shell")
@click.argument("reference", metavar="ID")
@click.option("--yes", is_flag=True, help="Open it although it could run files that an agent has written.")
@options("cwd")
def shell_command(reference: str, yes: bool, cwd: str | None) -> int:
    """Open your shell in a candidate's worktree. What you change becomes part of the candidate.

    When the shell exits, the candidate is checked again. The exit code is 3 if it then does not pass.

    \b
    Example:
      agentshell shell 3f9a
    """
    folder = folder_on(None, cwd)
    place = call(PrepareShell(reference, folder))
    for note in place.notes:
        output.note(f"warning: {note}")
    with worktree_shell.reserved(place) as shell:
        if not yes:
            _require_consent(shell.warning())
        output.note(shell.greeting())
        # With --json, stdout is for the one object alone.
        shell.run(stdout=sys.stderr if output.mode == "json" else None)

    taken = call(TakeInWorktree(place.session, folder))
    data = {"id": place.session, "worktree": place.worktree, "changed": taken.has_changed, "check": None}
    if not taken.has_changed:
        return output.succeed(data, "The candidate is as it was.")
    text = "What you changed is now part of the candidate."
    if not taken.needs_check:
        return output.succeed(data, text)

    output.note("Checking it again…")
    candidate = call(CheckAgain(place.session, folder)).shown(place.session)
    verdict = candidate.check.verdict if candidate.check else "unchecked"
    checked = data | {"check": candidate.check}
    if candidate.good:
        return output.succeed(checked, f"{text} Check: {verdict}.")
    message = f"Check: {verdict}. For more, run: agentshell check {place.session}"
    return output.fail(message, checked, _EXIT_CODE_FOR_NO_PASS, text=text)
