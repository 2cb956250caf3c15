"""This module handles the commands about pull requests. `model/commands/pull_requests.py` says what each does."""

from ...model.commands.pull_requests import (
    NoteFeedbackSent,
    PickMerged,
    PlaceComments,
    PlanPullRequest,
    PublishPullRequest,
    ReadFeedback,
    RefreshPullRequest,
    RefreshStalePullRequests,
)
from ...model.pull_requests import Feedback, Published, PullRequest, PullRequestPlan
from ...system.threads import task_group
from ..comparison.changing import changing_comparison
from ..engine import Engine
from ..pull_requests import following, planning, publishing
from . import handler


@handler
async def plan_pull_request(engine: Engine, command: PlanPullRequest) -> PullRequestPlan:
    return await planning.plan(engine, command)


@handler
async def publish_pull_request(engine: Engine, command: PublishPullRequest) -> Published:
    return await publishing.publish(engine, command)


@handler
async def refresh_pull_request(engine: Engine, command: RefreshPullRequest) -> PullRequest:
    refreshed = await following.refresh(engine, command.reference)
    return refreshed.pull_request


@handler
async def refresh_stale_pull_requests(engine: Engine, command: RefreshStalePullRequests) -> None:
    async with task_group() as group:
        for reference in command.references:
            group.start_soon(following.refresh_if_stale, engine, reference)


@handler
async def read_feedback(engine: Engine, command: ReadFeedback) -> Feedback:
    return await following.feedback(engine, command.reference)


@handler
async def note_feedback_sent(engine: Engine, command: NoteFeedbackSent) -> None:
    await following.note_sent(engine, command.reference, command.comments)


@handler
async def place_comments(engine: Engine, command: PlaceComments) -> None:
    async with changing_comparison(engine, command.comparison) as runner:
        await runner.change_comments(add=command.add, remove=command.remove)


@handler
async def pick_merged(engine: Engine, command: PickMerged) -> None:
    async with changing_comparison(engine, command.comparison) as runner:
        await runner.pick(command.candidate)
