"""This module handles the commands about work whose branch has moved on."""

from ...model.commands.updating import CountNewCommits, UpdateCandidate
from ...model.updating import UpdateReport
from ..comparison import updating
from ..engine import Engine
from . import handler


@handler
async def update_candidate(engine: Engine, command: UpdateCandidate) -> UpdateReport:
    return await updating.update(engine, command)


@handler
async def count_new_commits(engine: Engine, command: CountNewCommits) -> None:
    await engine.task(command.task).count_new_commits()
