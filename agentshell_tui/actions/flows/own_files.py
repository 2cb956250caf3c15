"""Finishing an agent's work in the user's own files: discarding some of it, and committing it."""

from agentshell_core.model.commands.finishing import BringBack, ChooseOwnWork, CommitOwnWork, Discard
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.diffs import Part
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.text import some

from ...screens.base import Page
from ...screens.dialogs import TextDialog, ask


def is_in_own_files(candidate: Candidate) -> bool:
    return candidate.result.workspace.worktree is None


def why_not_in_own_files(page: Page, candidate: Candidate) -> str | None:
    """Say why the user cannot discard or commit this candidate's changes where they are, if they cannot."""
    session = page.bench.session(candidate.result.id)
    if not is_in_own_files(candidate):
        return "This work is in a worktree, and not in your files. Choose the parts that you want, and apply those."
    if session and session.is_busy:
        return f"{page.bench.name_of(session)} is still working."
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
    work = await page.call(ChooseOwnWork(candidate.result.id, bench.cwd, _chosen_parts(page, candidate)))
    message = await ask(page, TextDialog("Commit message", work.title))
    if not message:
        return
    done = await page.call(CommitOwnWork(work, message))
    bench.reading.drop_choices()
    bench.changed()
    outcome = "That is committed already."
    if done.commit:
        outcome = f"Committed as {done.commit}."
    page.notify(" ".join([outcome, *done.warnings]))
