"""What the actions on a candidate share, on the compare screen and in the diff."""

from collections.abc import Awaitable, Callable

from agentshell_core.model.comparison import Candidate

from ...screens.base import Page


def on_candidate(flow: Callable[[Page, Candidate], Awaitable[object]]) -> Callable[[Page], object]:
    """Return a handler that runs `flow` on the candidate that is current when the key is pressed."""

    def run(page: Page) -> object:
        candidate = page.bench.current_candidate
        return candidate and flow(page, candidate)

    return run


def no_candidate(page: Page) -> str | None:
    if page.bench.current_candidate is None:
        return "There is no candidate yet. One is there when an agent has finished a turn."
    return None


def about_candidate(why_not: Callable[[Page, Candidate], str | None]) -> Callable[[Page], str | None]:
    """Return an `unavailable` function that asks `why_not` about the current candidate."""

    def unavailable(page: Page) -> str | None:
        candidate = page.bench.current_candidate
        if candidate is None:
            return no_candidate(page)
        return why_not(page, candidate)

    return unavailable


def why_still_working(page: Page, candidate: Candidate) -> str | None:
    """Say that the candidate's agent is in a turn, if it is. Its files may change until that ends."""
    session = page.bench.session(candidate.result.id)
    if session and session.is_busy:
        return f"{page.bench.name_of(session)} is still working."
    return None
