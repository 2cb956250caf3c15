"""Landing a task's best work straight from the main screen."""

from agentshell_core.model.comparison import Candidate
from agentshell_core.model.errors import UsageError

from ...screens.base import Page


def why_not(page: Page) -> str | None:
    """Say why it is not yet clear what to land, if it is not."""
    bench = page.bench
    if bench.task.is_at_work:
        return "The task is still at work."
    if bench.unmeasured_work:
        return bench.unmeasured_work
    if not any(candidate.has_changes for candidate in bench.candidates):
        return "No agent has changed a file yet."
    if _best(page) is None:
        return f"There is no winner. {page.key('app.compare')} compares the work, and lands the one that you choose."
    return None


def _best(page: Page) -> Candidate | None:
    """Return the user's pick, or else the winner, or else the only candidate."""
    comparison = page.bench.comparison
    if comparison.picked in comparison.candidates:
        return comparison.shown(comparison.picked)
    candidates = page.bench.candidates
    if len(candidates) == 1:
        return candidates[0]
    return comparison.winner


async def land(page: Page) -> None:
    """Ask for a message, and commit the best work, from its worktree or where it is in the user's files."""
    from .keeping import LANDING  # The window's start does not pay for this.

    candidate = _best(page)
    if candidate is None:
        return
    reason = LANDING.why_not(page, candidate)
    if reason:
        raise UsageError(reason)
    await LANDING.run(page, candidate)
