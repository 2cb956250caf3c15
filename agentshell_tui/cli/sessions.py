"""`agentshell sessions` and `export`."""

import json
import sys
from pathlib import Path

import click

from agentshell_core import figures
from agentshell_core.compare import report
from agentshell_core.compare.storage import find_comparison
from agentshell_core.errors import UsageError
from agentshell_core.files import project_root, write_output
from agentshell_core.options import directory
from agentshell_core.sessions.export import Exporter, summary
from agentshell_core.text import plural
from agentshell_core.transcript import Transcript

from . import output
from .common import one_agent, open_catalog, options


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
@options("agents cwd")
def list_sessions(search: str, everywhere: bool, limit: int, agents: tuple[str, ...], cwd: str | None) -> int:
    """List this project's sessions, newest first.

    \b
    Example:
      agentshell sessions list --all -a codex
    """
    catalog = open_catalog()
    spec = one_agent(catalog, agents, resuming=True)
    found = catalog.sessions(
        project=None if everywhere else project_root(directory(cwd or ".")),
        agent=catalog.config.agent(spec)[0].name if spec else None,
        search=search,
        limit=limit + 1,
    )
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
    text += "\nThere are more: raise --limit." * more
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
    catalog, exporter = open_catalog(), Exporter(mask=False)
    record = catalog.get(reference)
    transcript, command = Transcript.of(catalog.events(record)), catalog.native_command(record)
    if output.mode == "json":
        return output.succeed(exporter.data(record, transcript) | {"native_command": command})
    footer = f"\nOpen it in {record.agent}: {command}" if command else ""
    return output.succeed(None, report.markdown(exporter, [(record, transcript)]) + footer)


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
    catalog = open_catalog()
    catalog.rename(record := catalog.get(reference), title)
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
    catalog = open_catalog()
    record = catalog.get(reference)
    asks = not yes and output.mode == "plain" and sys.stdin.isatty()
    if asks and not click.confirm(f"Delete {record.title!r}?", err=True):
        return output.fail("Nothing was deleted.")
    catalog.delete(record)
    return output.succeed({"id": record.id}, f"Deleted {record.id}.")


@click.command("export")
@click.argument("reference", metavar="ID")
@click.option("-o", "--output", "path", type=click.Path(path_type=Path), metavar="FILE", help="Default: stdout.")
@click.option("--format", "form", type=click.Choice(["markdown", "json"], case_sensitive=False), default="markdown")
@click.option("--no-thinking", is_flag=True, help="Leave thinking out.")
@click.option("--no-tool-output", is_flag=True, help="Leave the output of tools out.")
@click.option("--no-mask", is_flag=True, help="Keep what looks like a secret.")
@click.option("--force", is_flag=True, help="Overwrite FILE.")
@options("")
def export_command(
    reference: str, path: Path | None, form: str, no_thinking: bool, no_tool_output: bool, no_mask: bool, force: bool
) -> int:
    """Export a session or a comparison, with obvious secrets masked.

    \b
    Example:
      agentshell export 3f9a -o session.md
    """
    catalog, exporter = open_catalog(), Exporter(not no_thinking, not no_tool_output, not no_mask)
    comparison = find_comparison(catalog.store, reference)
    if comparison and catalog.store.find(reference.strip()):
        raise UsageError(f"{reference!r} fits both a session and a comparison. Give more of the id.")
    if comparison:
        sessions = report.sessions_of(catalog, comparison)
    else:
        sessions = [(record := catalog.get(reference), Transcript.of(catalog.events(record)))]
    content = (report.data if form == "json" else report.markdown)(exporter, sessions, comparison)
    text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
    if path:
        write_output(path, text.encode(), overwrite=force)
    if exporter.masker.count:
        output.note(f"Masked {plural(exporter.masker.count, 'secret')}.")
    data = {
        "format": form,
        "path": path and str(path),
        "masked": exporter.masker.count,
        "content": None if path else content,
    }
    return output.succeed(data, f"Wrote {path}." if path else text.removesuffix("\n"))
