"""This module has the commands `agentshell discard` and `commit`, for a session that worked in the user's own files."""

import sys

import click

from agentshell_core.client import committing, own_commits
from agentshell_core.model.commands.finishing import BringBack, ChooseOwnWork, CommitOwnWork, Discard, DraftOwnMessage
from agentshell_core.model.errors import AgentShellError, Conflict, UsageError
from agentshell_core.model.finishing import OwnWorkToCommit
from agentshell_core.model.text import plural

from . import output
from .calling import call
from .common import folder_on, options


@click.command("discard")
@click.argument("reference", metavar="ID")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path())
@click.option("--undo", is_flag=True, help="Bring back what the session's last discard took out.")
@options("cwd host")
def discard_command(reference: str, paths: tuple[str, ...], undo: bool, cwd: str | None, host: str | None) -> int:
    """Take an agent's changes to some files out of your own files. Your edits stay.

    \b
    Example:
      agentshell discard 3f9a README.md
    """
    if bool(paths) == undo:
        raise UsageError("Give either the files or folders whose changes are to go, or --undo.")
    folder = folder_on(host, cwd)
    try:
        if undo:
            done = call(BringBack(reference, folder), host=host)
        else:
            done = call(Discard(reference, folder, paths=list(paths)), host=host)
    except Conflict as conflict:
        return output.fail(str(conflict), {"conflicts": conflict.files})
    lines = [f"{path}: {what}" for path, what in done.files.items()]
    if not lines:
        lines = [f"No file in {done.root} had to change."]
    elif not undo:
        way_back = f"agentshell discard {done.session} --undo"
        if host:
            way_back += f" --host {host}"
        lines.append(f"To bring it back: {way_back}")
    return output.succeed({"id": done.session, "files": done.files}, "\n".join(lines))


def _edited_draft(work: OwnWorkToCommit, host: str | None) -> str:
    """Have the agent draft the commit's message, and let the user edit that."""
    if output.mode != "plain" or not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("There is no terminal on which to edit the commit's message. Give it with --message.")
    output.note(f"{work.agent} is drafting the message…")
    draft = call(DraftOwnMessage(work), host=host)
    if draft.note:
        output.note(f"warning: {draft.note}")
    folder = work.root
    if host:
        folder = folder_on(None, None)
    return committing.edit_message(folder, draft.message, ["This commits the agent's changes to:", *work.files])


@click.command("commit")
@click.argument("reference", metavar="ID")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path())
@click.option("-m", "--message", help="The commit's message. Default: you edit the agent's draft.")
@options("cwd host")
def commit_command(
    reference: str, paths: tuple[str, ...], message: str | None, cwd: str | None, host: str | None
) -> int:
    """Commit an agent's changes in your own files, and none of your other work.

    With paths, only its changes to those files or folders are committed.

    \b
    Example:
      agentshell commit 3f9a -m "Rename the config loader"
    """
    work = call(ChooseOwnWork(reference, folder_on(host, cwd), paths=list(paths)), host=host)
    is_edited = message is None
    if message is None:
        message = _edited_draft(work, host)
    try:
        if host:
            done = call(CommitOwnWork(work, message), host=host)
        else:
            done = own_commits.commit(work, message, on_terminal=sys.stderr.isatty())
    except AgentShellError:
        if is_edited and message:
            output.note(f"Your message was:\n{message}")
        raise
    lines = ["These changes are committed already."]
    if done.commit:
        lines = [f"Committed the changes to {plural(len(work.files), 'file')} as {done.commit}.", *work.files]
    lines += [f"warning: {warning}" for warning in done.warnings]
    data = {"id": work.session, "files": work.files, "commit": done.commit, "warnings": done.warnings}
    return output.succeed(data, "\n".join(lines))
