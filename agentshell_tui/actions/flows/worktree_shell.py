"""Handing the terminal to the user's shell in a candidate's worktree, and taking in what they change there."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from agentshell_core.model.commands.finishing import PrepareShell, TakeInWorktree
from agentshell_core.model.commands.work import CheckAgain
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.text import inert

from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, ask
from .candidates import why_still_working

if TYPE_CHECKING:
    from agentshell_core.client.worktree_shell import WorktreeShell


def why_no_shell(page: Page, candidate: Candidate) -> str | None:
    host = page.bench.client.host
    if candidate.result.workspace.worktree is None:
        return "This agent worked in your own files, so it has no worktree."
    if candidate.is_selection:
        return "A selection has no files of its own. Open a shell in a candidate that it came from."
    if host:
        return f"These files are on {host}. Log in there, and run: agentshell shell {candidate.result.id}"
    return why_still_working(page, candidate)


async def open_shell(page: Page, candidate: Candidate) -> None:
    """Run the user's shell in the candidate's worktree. Afterwards its files are the candidate, and are checked."""
    from agentshell_core.client import worktree_shell  # The window starts faster without the code for worktrees.

    ui = page.ui
    bench = page.bench
    place = await page.call(PrepareShell(candidate.result.id, bench.cwd))
    with worktree_shell.reserved(place) as shell:
        warning = await asyncio.to_thread(shell.warning)
        if warning:
            choices = [("Cancel", False), ("Open the shell anyway", True)]
            if not await ask(page, ChoiceDialog("These files could run", choices, warning)):
                return
        ui.suspended(partial(_greet_and_run, shell, place.notes))

    taken = await bench.client.call(TakeInWorktree(place.session, bench.cwd))
    if not taken.has_changed:
        return
    ui.notify("What you changed is now part of the candidate.")
    if taken.needs_check:
        await bench.client.call(CheckAgain(place.session, bench.cwd))


def _greet_and_run(shell: "WorktreeShell", notes: list[str]) -> None:
    print(inert("\n".join([*notes, shell.greeting()])), flush=True)
    shell.run()
