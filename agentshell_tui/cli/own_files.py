"""This module has the commands `agentshell discard` and `commit`, for a session that worked in the user's own files."""

import click

from agentshell_core.model.commands.finishing import BringBack, ChooseOwnWork, CommitOwnWork, Discard
from agentshell_core.model.errors import Conflict, UsageError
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
        on_host = f" --host {host}" if host else ""
        lines.append(f"To bring it back: agentshell discard {done.session} --undo{on_host}")
    return output.succeed({"id": done.session, "files": done.files}, "\n".join(lines))


@click.command("commit")
@click.argument("reference", metavar="ID")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path())
@click.option("-m", "--message", required=True, help="The commit's message.")
@options("cwd host")
def commit_command(reference: str, paths: tuple[str, ...], message: str, cwd: str | None, host: str | None) -> int:
    """Commit an agent's changes in your own files, and none of your other work.

    With paths, only its changes to those files or folders are committed.

    \b
    Example:
      agentshell commit 3f9a -m "Rename the config loader"
    """
    work = call(ChooseOwnWork(reference, folder_on(host, cwd), paths=list(paths)), host=host)
    done = call(CommitOwnWork(work, message), host=host)
    lines = ["These changes are committed already."]
    if done.commit:
        lines = [f"Committed the changes to {plural(len(work.files), 'file')} as {done.commit}.", *work.files]
    lines += [f"warning: {warning}" for warning in done.warnings]
    data = {"id": work.session, "files": work.files, "commit": done.commit, "warnings": done.warnings}
    return output.succeed(data, "\n".join(lines))
