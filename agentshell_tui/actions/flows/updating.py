"""Bringing a candidate onto the latest commit of its branch."""

from agentshell_core.model.commands.updating import UpdateCandidate
from agentshell_core.model.comparison import Candidate

from ...screens.base import Page
from .candidates import why_still_working


def why_not_updatable(page: Page, candidate: Candidate) -> str | None:
    if candidate.is_selection:
        return "A selection has no worktree. Update the candidates that it came from."
    if not candidate.result.workspace.worktree:
        return "This agent works in your own files, so it is always up to date."
    return why_still_working(page, candidate)


async def update_candidate(page: Page, candidate: Candidate) -> None:
    """Update a candidate, and say what came of it. The user may have left the page by then."""
    bench = page.bench
    ui = page.ui
    bench.reading.candidate = candidate.result.id  # The cursor stays on this candidate, wherever it then ranks.
    report = await bench.client.call(UpdateCandidate(candidate.result.id, bench.cwd))
    sentences = [report.in_words, *report.notes]
    if report.comparison:
        check = report.comparison.shown(report.session).check
        if check:
            sentences.append(f"Check: {check.verdict}.")
    ui.notify(" ".join(sentences), timeout=10)
