"""This module finds the agent that did a piece of work, and keeps from it what its rules do not let it read."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...model.disclosure import Excerpt, Screened
from ...model.errors import StoreError
from ...model.request import Request
from ...system.threads import in_thread
from ..comparison.chosen_work import ChosenWork
from ..engine import Engine


class Author(NamedTuple):
    """This is an agent, with the options and rules under which it last ran."""

    agent: str
    request: Request


def plain_message(work: ChosenWork) -> str:
    """Return the commit message to use when no agent has written one."""
    return work.short_title or f"Changes by {work.agent}"


async def author_of(engine: Engine, work: ChosenWork) -> Author | None:
    """Return who did the work, or for a selection its first part. It is None if that session is gone."""
    session_id = work.session
    if work.candidate and work.candidate.sources:
        session_id = work.candidate.sources[0]
    for task in engine.tasks.values():
        if session_id in task.sessions:
            view = task.sessions[session_id].view
            # A view holds no environment.
            return Author(view.agent.name, replace(view.request, env=task.opened_with.options.env))
    try:
        records = await in_thread(engine.services.store.find, session_id)
    except StoreError:
        return None
    for record in records:
        if record.request:
            return Author(record.agent, record.request)
    return None


def screened_for(author: Author, root: str, texts: Sequence[str]) -> Screened:
    """Return the texts without what the author may not read in the checkout at `root`. It blocks."""
    # An apply that sends nothing to an agent starts faster without these.
    from ...agents import planning
    from ...policy import disclosure

    policy, _ = planning.with_repository(author.request.policy, root)
    return disclosure.screen([Excerpt(text) for text in texts], policy, root)
