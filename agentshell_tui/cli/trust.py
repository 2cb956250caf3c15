"""`agentshell trust`."""

import click

from agentshell_core.model.caller import absolute
from agentshell_core.model.commands.trust import AnswerTrust, InspectTrust, RevokeTrust
from agentshell_core.model.errors import UsageError
from agentshell_core.model.text import tilde
from agentshell_core.model.trust import TrustReport

from . import output
from .calling import call
from .common import options


def _listing(report: TrustReport) -> str:
    """Return each file with what it would run."""
    lines = []
    for file in report.files:
        lines.append(file.heading)
        lines += [f"  {effect}" for effect in file.effect_lines]
        lines.append("")
    return "\n".join(lines)


def _conclude(report: TrustReport, text: str) -> int:
    return output.succeed({"root": report.root, "trusted": report.is_trusted, "files": report.files}, text)


@click.command("trust")
@click.option("--revoke", is_flag=True, help="Take back all trust in this repository.")
@click.option("--dry-run", is_flag=True, help="Only show what would run.")
@options("cwd")
def trust_command(revoke: bool, dry_run: bool, cwd: str | None) -> int:
    """Show what this repository's agent settings would run, and trust them as they are now.

    Until then its hooks, plugins and MCP servers do not start. If one of the files changes, it needs trust again.

    \b
    Example:
      agentshell trust --dry-run
    """
    if revoke and dry_run:
        raise UsageError("Give --revoke or --dry-run, not both.")
    folder = absolute(cwd or ".")
    if revoke:
        report = call(RevokeTrust(folder))
        return _conclude(report, f"Nothing in {tilde(report.root)} is trusted any more.")

    report = call(InspectTrust(folder))
    if not report.files:
        return _conclude(report, f"Nothing in {tilde(folder)} would start a program or redirect an agent.")
    listing = _listing(report)
    if report.is_trusted:
        return _conclude(report, f"{listing}\nThese files are trusted already.")
    if dry_run:
        return _conclude(report, f"{listing}\nTo trust these files, run this command without --dry-run.")
    report = call(AnswerTrust(folder, report.files, trusts=True))
    return _conclude(report, f"{listing}\nThese files are now trusted. To take that back: agentshell trust --revoke")
