"""`agentshell sessions` and `export`."""

import json
import sys
from pathlib import Path
from typing import Literal

import click

from agentshell_core.client import local
from agentshell_core.client.client import Client
from agentshell_core.model import figures
from agentshell_core.model.commands.stored import (
    DeleteSession,
    Export,
    ExportSettings,
    FindSession,
    ListSessions,
    NativeCommand,
    RenameSession,
)
from agentshell_core.model.record import summary
from agentshell_core.model.text import plural, well_formed

from . import output
from .calling import call, with_client
from .common import folder_on, one_agent, options


@click.group("sessions")
def sessions_command() -> None:
    """List and manage sessions, also those started outside agentshell.

    \b
    Example:
      agentshell sessions list --search parser
    """


@sessions_command.command("list")
@click.option("--search", default="", metavar="TEXT", help="Plain text to find in titles and contents.")
@click.option("--all", "everywhere", is_flag=True, help="Every project's sessions.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, metavar="N", help="At most N.")
@options("agents cwd host")
def list_sessions(
    search: str, everywhere: bool, limit: int, agents: tuple[str, ...], cwd: str | None, host: str | None
) -> int:
    """List this project's sessions, newest first.

    \b
    Example:
      agentshell sessions list --all -a codex
    """
    config = local.load_config()
    folder, agent = None if everywhere else folder_on(host, cwd), one_agent(config, agents, resuming=True)
    found = call(ListSessions(folder, agent, well_formed(search), limit + 1), config, host=host)
    damaged = [each.id for each in found if each.status == "damaged"]
    records, more = [each for each in found[:limit] if each.status != "damaged"], len(found) > limit
    for session in damaged:
        output.note(f"warning: session {session} is damaged. Delete it, or see: agentshell doctor")
    rows = [
        [
            r.id,
            r.agent,
            figures.age(r.updated),
            figures.tokens(r.turns),
            figures.dollars(r.cost),
            r.status or "–",
            r.title,
        ]
        for r in records
    ]
    text = output.table([["Id", "Agent", "Age", "Turns", "Cost", "Status", "Title"], *rows])
    if more:
        text += "\nThere are more: raise --limit."
    nothing = "No sessions match." if search else "No sessions yet." if everywhere else "No sessions here. Try --all."
    return output.succeed(
        {"sessions": list(map(summary, records)), "more": more, "damaged": damaged}, text if rows else nothing
    )


@sessions_command.command("show")
@click.argument("reference", metavar="ID")
@options("")
def show(reference: str) -> int:
    """Print a session, and the command that opens it in its own CLI.

    \b
    Example:
      agentshell sessions show 3f9a
    """
    settings = ExportSettings("json" if output.mode == "json" else "markdown", mask=False)

    async def read(client: Client) -> int:
        record = await client.call(FindSession(reference))
        content = (await client.call(Export([record.id], settings))).content
        command = await client.call(NativeCommand(record))
        if isinstance(content, dict):
            return output.succeed(content | {"native_command": command})
        return output.succeed(None, content + (f"\nOpen it in {record.agent}: {command}" if command else ""))

    return with_client(read)


@sessions_command.command("rename")
@click.argument("reference", metavar="ID")
@click.argument("title")
@options("")
def rename(reference: str, title: str) -> int:
    """Give a session a title.

    \b
    Example:
      agentshell sessions rename 3f9a "Parser rewrite"
    """
    record = call(RenameSession(call(FindSession(reference)), title))
    return output.succeed(summary(record), f"Renamed {record.id}.")


@sessions_command.command("delete")
@click.argument("reference", metavar="ID")
@click.option("-y", "--yes", is_flag=True, help="Do not ask at a terminal.")
@options("")
def delete(reference: str, yes: bool) -> int:
    """Delete a session from agentshell. The CLI's own copy stays, but is no longer listed.

    \b
    Example:
      agentshell sessions delete 3f9a
    """
    record = call(FindSession(reference))
    asks = not yes and output.mode == "plain" and sys.stdin.isatty()
    if asks and not click.confirm(f"Delete {record.title!r}?", err=True):
        return output.fail("Nothing was deleted.")
    call(DeleteSession(record))
    return output.succeed({"id": record.id}, f"Deleted {record.id}.")


@click.command("export")
@click.argument("reference", metavar="ID")
@click.option("-o", "--output", "path", type=click.Path(path_type=Path), metavar="FILE", help="Default: stdout.")
@click.option("--format", "form", type=click.Choice(["markdown", "json"], case_sensitive=False), default="markdown")
@click.option("--no-thinking", is_flag=True, help="Leave thinking out.")
@click.option("--no-tool-output", is_flag=True, help="Leave the output of tools out.")
@click.option("--no-mask", is_flag=True, help="Keep what looks like a secret.")
@click.option("--force", is_flag=True, help="Overwrite FILE.")
@options("host")
def export_command(
    reference: str,
    path: Path | None,
    form: Literal["markdown", "json"],
    no_thinking: bool,
    no_tool_output: bool,
    no_mask: bool,
    force: bool,
    host: str | None,
) -> int:
    """Export a session or a comparison, with obvious secrets masked.

    \b
    Example:
      agentshell export 3f9a -o session.md
    """
    exported = call(
        Export([reference], ExportSettings(form, not no_thinking, not no_tool_output, not no_mask)), host=host
    )
    content = exported.content
    text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
    if path:
        local.write_output(path, text.encode(), overwrite=force)
    if exported.masked:
        output.note(f"Masked {plural(exported.masked, 'secret')}.")
    data = {
        "format": form,
        "path": path and str(path),
        "masked": exported.masked,
        "content": None if path else content,
    }
    return output.succeed(data, f"Wrote {path}." if path else text.removesuffix("\n"))
