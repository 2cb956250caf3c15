"""`agentshell undo`."""

import shlex
import sys
from functools import partial

import click
from msgspec.structs import replace

from agentshell_core.client.client import Client
from agentshell_core.client.conversation import open_task
from agentshell_core.model.commands.host import FindTask, ListTasks, Watch
from agentshell_core.model.commands.live import OpenTask, ResumeSessions, Undo
from agentshell_core.model.commands.stored import FindSession
from agentshell_core.model.errors import UsageError
from agentshell_core.model.text import one_line
from agentshell_core.model.undoing import Undoing, no_record_in_words, turn_numbers

from . import output
from .calling import call, with_client, with_host
from .common import options

_ASKED_ONE_BY_ONE = 10


async def _undo_and_check(client: Client, command: Undo) -> Undoing:
    """Undo, and wait until a candidate has been checked again, so that no verdict stands for files that are gone."""
    undoing = await client.call(command)
    await client.until(lambda: not client.view.sessions[command.session].is_busy)
    return undoing


async def _in_a_task_of_its_own(command: Undo, client: Client) -> Undoing | None:
    """Open the session in a new task and undo there. Return None if another process has it open."""
    async with open_task(client, OpenTask(None)) as task:
        await client.call(ResumeSessions(task, command.session))
        if client.view.sessions[command.session].state.is_locked_elsewhere:
            return None
        return await _undo_and_check(client, command)


async def _in_the_host(command: Undo, client: Client) -> Undoing | None:
    """Undo in the host's task that has the session open, or else in a new one."""
    tasks = await client.call(ListTasks())
    open_sessions = [session.id for task in tasks for session in task.sessions]
    if command.session not in open_sessions:
        return await _in_a_task_of_its_own(command, client)
    found = await client.call(FindTask(command.session))
    await client.call(Watch(found.task))
    return await _undo_and_check(client, command)


def _carry_out(command: Undo, host: str | None) -> Undoing:
    """Send the command to whichever process has the session open, or else open it here."""
    undoing = None
    if host is None:
        undoing = with_client(partial(_in_a_task_of_its_own, command))
    if undoing is None:
        undoing = with_host(host, partial(_in_the_host, command))
    if undoing is None:
        raise UsageError(f"Session {command.session} is in use by another run. Undo it after that.")
    return undoing


def _ask_about_doubtful(preview: Undoing) -> tuple[str, ...]:
    """Show the preview, and return the doubtful files that the user wants taken back too."""
    if not preview.doubtful:
        return ()
    output.say("\n".join([_heading(preview, dry_run=True), *preview.file_lines(), *preview.doubt_lines()]))
    if len(preview.doubtful) > _ASKED_ONE_BY_ONE:
        question = f"Take back all {len(preview.doubtful)} files that would stay?"
        if click.confirm(question):
            return tuple(preview.doubtful)
        return ()
    return tuple(path for path in preview.doubtful if click.confirm(f"Take back {one_line(path, 200)} too?"))


def _heading(undoing: Undoing, *, dry_run: bool) -> str:
    if undoing.undone and dry_run:
        return f"Would take {turn_numbers(undoing.undone)} back."
    if undoing.undone:
        return f"Took {turn_numbers(undoing.undone)} back."
    if dry_run:
        return f"Would bring {turn_numbers(undoing.restored)} back."
    return f"Brought {turn_numbers(undoing.restored)} back."


def _next_steps(undoing: Undoing, host: str | None, *, dry_run: bool) -> list[str]:
    """Return the lines that say how to take this undo back, and how to take more back."""
    command = f"agentshell undo {undoing.session}"
    if host is not None:
        command += f" --host {shlex.quote(host)}"
    choosing = "--include PATH or --include-all"
    steps = []
    if undoing.undone and not dry_run:
        steps.append(f"To take this back: {command} --redo")
    if undoing.doubtful and dry_run:
        steps.append(f"To take back what would stay too, give {choosing}.")
    elif undoing.doubtful:
        steps.append(f"To take back what stayed too, redo first, and then undo with {choosing}.")
    return steps


@click.command("undo")
@click.argument("reference", metavar="ID")
@click.option("--turn", type=click.IntRange(min=1), metavar="N", help="Take back all turns from this one on.")
@click.option("--include", multiple=True, metavar="PATH", help="Take back this doubtful file, or folder of them, too.")
@click.option("--include-all", is_flag=True, help="Take back every doubtful file too.")
@click.option("--keep-files", is_flag=True, help="Take back only the conversation.")
@click.option("--redo", is_flag=True, help="Take the last undo back, also after later turns.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@options("host")
def undo_command(
    reference: str,
    turn: int | None,
    include: tuple[str, ...],
    include_all: bool,
    keep_files: bool,
    redo: bool,
    dry_run: bool,
    host: str | None,
) -> int:
    """Take a session's last turn back: the agent's changes to files, and the conversation.

    What you or others have changed is kept. Where it cannot be, nothing is changed. A file that may not be the agent's
    work is doubtful: in a terminal you are asked about it, and otherwise it stays.

    \b
    Example:
      agentshell undo 3f9a --dry-run
    """
    if include_all:
        include = (*include, ".")
    if redo and (turn or include or keep_files):
        raise click.UsageError("--redo takes the last undo back, whole, so it has no --turn and no choice of files.")
    if keep_files and include:
        raise click.UsageError("Give --keep-files or --include, not both.")
    record = call(FindSession(reference), host=host)
    command = Undo(record.id, turn, redo, dry_run, include, keep_files)
    can_ask = output.mode == "plain" and sys.stdin.isatty() and sys.stdout.isatty()
    if can_ask and not (redo or dry_run or include or keep_files):
        preview = _carry_out(replace(command, dry_run=True), host)
        command = replace(command, include=_ask_about_doubtful(preview))
    undoing = _carry_out(command, host)
    if undoing.unrecorded:
        remedy = "To take back only the conversation, give --keep-files."
        return output.fail(f"{no_record_in_words(undoing.unrecorded)} {remedy}")
    lines = [_heading(undoing, dry_run=dry_run), *undoing.lines(), *_next_steps(undoing, host, dry_run=dry_run)]
    return output.succeed(undoing, "\n".join(lines))
