"""`agentshell undo`."""

from functools import partial

import click

from agentshell_core.client.client import Client
from agentshell_core.client.conversation import open_task
from agentshell_core.model.commands.host import FindTask, ListTasks, Watch
from agentshell_core.model.commands.live import OpenTask, ResumeSessions, Undo
from agentshell_core.model.commands.stored import FindSession
from agentshell_core.model.undoing import Undoing, turn_numbers

from . import output
from .calling import call, with_client, with_host
from .common import options


async def _undo_and_check(client: Client, command: Undo) -> Undoing:
    """A candidate is checked again, so that no verdict stands for files that are gone."""
    undoing = await client.call(command)
    await client.until(lambda: not client.view.sessions[command.session].is_busy)
    return undoing


async def _in_a_task_of_its_own(command: Undo, client: Client) -> Undoing | None:
    """None if another process has the session open."""
    async with open_task(client, OpenTask(None)) as task:
        await client.call(ResumeSessions(task, command.session))
        if client.view.sessions[command.session].state.is_locked_elsewhere:
            return None
        return await _undo_and_check(client, command)


async def _in_the_host(command: Undo, client: Client) -> Undoing | None:
    if not any(each.id == command.session for task in await client.call(ListTasks()) for each in task.sessions):
        return await _in_a_task_of_its_own(command, client)
    await client.call(Watch((await client.call(FindTask(command.session))).task))
    return await _undo_and_check(client, command)


@click.command("undo")
@click.argument("reference", metavar="ID")
@click.option("--turn", type=click.IntRange(min=1), metavar="N", help="Take back all turns from this one on.")
@click.option("--redo", is_flag=True, help="Take the last undo back.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@options("host")
def undo_command(reference: str, turn: int | None, redo: bool, dry_run: bool, host: str | None) -> int:
    """Take a session's last turn back: its changes to files, and the conversation.

    Your own later edits are kept. Where they cannot be, nothing is changed.

    \b
    Example:
      agentshell undo 3f9a --dry-run
    """
    if redo and turn:
        raise click.UsageError("--redo takes the last undo back, whole, so it has no --turn.")
    command = Undo(call(FindSession(reference), host=host).id, turn, redo, dry_run)
    undoing = with_client(partial(_in_a_task_of_its_own, command)) if host is None else None
    undoing = undoing or with_host(host, partial(_in_the_host, command))
    if undoing is None:
        return output.fail(f"Session {command.session} is in use by another run. Undo it after that.")
    verb = ("Would take" if dry_run else "Took") if undoing.undone else ("Would bring" if dry_run else "Brought")
    lines = [f"{verb} {turn_numbers(undoing.undone or undoing.restored)} back.", *undoing.lines()]
    if undoing.undone and not dry_run:
        lines.append(f"To take this back: agentshell undo {command.session} --redo")
    return output.succeed(undoing, "\n".join(lines))
