"""What a turn has shown about the CLI itself: its version, the model that answered, and its speed."""

import contextlib

from ...agents import versions
from ...agents.turn import Ending
from ...model.errors import AgentShellError, StoreError
from ...model.model_names import is_other_model
from ...model.request import Request
from ...model.transcript import Transcript
from ...store.timings import add_timing
from ...system.threads import in_thread
from ..services import Services
from .turn_account import TurnAccount

_VERSION_PATIENCE = 5.0


async def blame_version_if_too_old(services: Services, turn: TurnAccount, request: Request) -> None:
    """An old CLI may reject our options before it can say which version it is."""
    from ...health.probes import Prober

    agent = turn.plan.agent
    if agent.adapter.oldest_version:
        with contextlib.suppress(AgentShellError):
            prober = Prober(services.executor, agent, request.cwd, request.env)
            if refusal := versions.too_old(agent, await prober.version(_VERSION_PATIENCE)):
                turn.ending = Ending("failed", f"{refusal} Update it: {agent.adapter.install}")


async def note_what_it_showed(services: Services, turn: TurnAccount, transcript: Transcript) -> list[str]:
    """Returns warnings."""
    agent, version, warnings = turn.plan.agent, turn.version, []
    requested, observed = turn.plan.request.model, transcript.usage.model
    if is_other_model(requested, observed):
        warnings.append(f"{requested} was requested, but {observed} answered.")
    with contextlib.suppress(StoreError):
        if turn.ending.status != "cancelled" and services.keeps_timings:
            await in_thread(add_timing, services.store, agent.name, turn.timing(transcript))
        untested = None if versions.too_old(agent, version) else versions.version_note(agent, version)
        is_news = await in_thread(services.store.first_mention, f"{agent.name} {version}") if untested else False
        if untested and is_news:
            warnings.append(untested)
    return warnings
