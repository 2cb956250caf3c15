"""Finishing an agent's work in the user's own files: discarding some of it, and committing it."""

from functools import partial

from agentshell_core.model.commands.finishing import BringBack, ChooseOwnWork, CommitOwnWork, Discard, DraftOwnMessage
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.diffs import Part
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.finishing import OwnCommit, OwnWorkToCommit
from agentshell_core.model.text import one_line, some

from ...screens.base import Page
from ...screens.commit_message import CommitMessageDialog
from ...screens.dialogs import ask
from .candidates import why_still_working
from .terminal_git import run_git_work


def is_in_own_files(candidate: Candidate) -> bool:
    return candidate.result.workspace.worktree is None


def why_not_in_own_files(page: Page, candidate: Candidate) -> str | None:
    """Say why the user cannot discard or commit this candidate's changes where they are, if they cannot."""
    if not is_in_own_files(candidate):
        return "This work is in a worktree, and not in your files. Choose the parts that you want, and apply those."
    still_working = why_still_working(page, candidate)
    if still_working:
        return still_working
    if candidate.tree is None:
        return "No changes of its own are known: it wrote nothing, shares its files, or is not in a repository."
    return None


def _chosen_parts(page: Page, candidate: Candidate) -> list[Part]:
    """Return the parts that the user has chosen, which must all be this candidate's."""
    parts = page.bench.reading.parts
    if any(part.candidate != candidate.result.id for part in parts):
        raise UsageError(f"Parts of another candidate are chosen. {page.key('diff.drop_choices')} chooses nothing.")
    return parts


async def discard(page: Page, candidate: Candidate, under_cursor: Part) -> None:
    """Take the chosen parts out of the user's files, or else this one. It asks nothing: one key brings them back."""
    bench = page.bench
    chosen = _chosen_parts(page, candidate)
    bench.reading.drop_choices()  # Otherwise the new diff would arrive with a warning that they are outdated.
    try:
        done = await page.call(Discard(candidate.result.id, bench.cwd, chosen or [under_cursor]))
    except AgentShellError:
        bench.reading.restore_choices(chosen)
        raise
    if done.files:
        page.notify(f"Discarded in {some(list(done.files))}. {page.key('diff.bring_back')} brings it back.")
    else:
        page.notify("That was no longer in your files.")


async def bring_back(page: Page, candidate: Candidate) -> None:
    done = await page.call(BringBack(candidate.result.id, page.bench.cwd))
    happened = some([f"{path} ({what})" for path, what in done.files.items()])
    page.notify(f"The discard is taken back: {happened or 'no file had to change'}.")


async def commit(page: Page, candidate: Candidate) -> None:
    """Commit the parts that the user has chosen, or with none all of the agent's changes."""
    bench = page.bench
    parts = _chosen_parts(page, candidate)
    work = await page.call(ChooseOwnWork(candidate.result.id, bench.cwd, parts))
    done = await _ask_and_commit(page, work, is_all=not parts)
    if done is None:
        return
    bench.reading.drop_choices()
    bench.changed()
    outcome = "That is committed already."
    if done.commit:
        outcome = f"Committed as {done.commit}."
    page.notify(" ".join([outcome, *done.warnings]))


async def _ask_and_commit(page: Page, work: OwnWorkToCommit, *, is_all: bool) -> OwnCommit | None:
    """Ask for the message, and commit. If that is refused, as by a hook, show why above the user's message."""
    from agentshell_core.client import own_commits  # It loads our git code, which would slow a screen's opening.

    client = page.bench.client
    what = "The parts that you chose"
    if is_all:
        what = "All of the agent's changes"
    body = [(f"{what}, in {one_line(some(work.files), 200) or 'what it had committed'}.", "muted")]
    drafting = partial(client.call, DraftOwnMessage(work))
    dialog = CommitMessageDialog("Commit message", work.title, body, drafting=drafting)
    while True:
        choice = await ask(page, dialog)
        if choice is None:
            return None
        try:
            if client.host:
                return await client.call(CommitOwnWork(work, choice.message))
            return await run_git_work(page.ui, work.root, partial(own_commits.commit, work, choice.message))
        except AgentShellError as error:
            dialog = CommitMessageDialog(
                "Nothing was committed", choice.message, [(one_line(str(error), 400), "warning")]
            )
