"""This module has the command `agentshell update`."""

import click

from agentshell_core.model.commands.updating import UpdateCandidate

from . import output
from .calling import call
from .common import folder_on, options
from .ranking import print_ranking


@click.command("update")
@click.argument("reference", metavar="ID")
@click.option("--onto", metavar="BRANCH", help="Move it to this branch. Default: the one that it started from.")
@click.option("--with-uncommitted", is_flag=True, help="Also merge in the uncommitted work in your files.")
@options("cwd host")
def update_command(reference: str, onto: str | None, with_uncommitted: bool, cwd: str | None, host: str | None) -> int:
    """Bring a candidate onto its branch's latest commit, and check it again.

    Its own agent resolves any conflicts. A comparison's id means your pick, its winner or its only candidate.
    An update that fails or is stopped leaves the candidate as it was.

    \b
    Example:
      agentshell update 3f9a
    """
    report = call(UpdateCandidate(reference, folder_on(host, cwd), onto, with_uncommitted), host=host)
    for note in report.notes:
        output.note(f"note: {note}")
    facts = {
        "id": report.session,
        "target": report.target or None,
        "commit": report.commit,
        "moved": report.has_moved,
        "gained": report.gained,
        "resolved": report.resolved,
        "warnings": report.notes,
    }
    if report.comparison is None:
        return output.succeed({"update": facts}, f"{report.in_words} No check is set, so none has run.")
    output.note(report.in_words)
    return print_ranking(report.comparison, None, host, more_data={"update": facts})
