"""This module keeps the pull requests of a host's tasks current, and hands their feedback to the agents."""

import contextlib
from collections.abc import Iterable

from ..model.commands.host import FindTask, ListTasks
from ..model.commands.pull_requests import NoteFeedbackSent, ReadFeedback, RefreshStalePullRequests
from ..model.errors import AgentShellError, UsageError
from ..model.message import Message
from ..model.pull_requests import Feedback
from ..model.tasks import TaskSummary
from .client import Client
from .task_control import send_follow_up


def reference_of(task: TaskSummary) -> str:
    """Return an id that leads to a task's pull request. The task of a lone `run` has no comparison."""
    if task.comparison or not task.sessions:
        return task.comparison or task.id
    return task.sessions[0].id


async def refresh_stale(client: Client, tasks: Iterable[TaskSummary]) -> bool:
    """Have the host ask the forges about those of these tasks that are due. Return whether any was."""
    due = []
    for task in tasks:
        pull_request = task.pull_request
        if pull_request and pull_request.is_stale:
            due.append(reference_of(task))
    if due:
        with contextlib.suppress(AgentShellError):  # An agent may list the tasks, and may do nothing else.
            await client.call(RefreshStalePullRequests(due))
    return bool(due)


async def list_tasks(client: Client) -> list[TaskSummary]:
    """Return the host's tasks, with what the forges say of their pull requests."""
    tasks = await client.call(ListTasks())
    if await refresh_stale(client, tasks):
        return await client.call(ListTasks())
    return tasks


async def send_feedback(client: Client, reference: str) -> Feedback:
    """Send a pull request's failing logs and new comments to the agent whose work it is."""
    feedback = await client.call(ReadFeedback(reference))
    session = feedback.session
    try:
        await client.call(FindTask(session))
    except UsageError:
        raise UsageError(
            "This work was not done in the host, so it has no task to send to. Run: "
            f"agentshell pr {session} --feedback | agentshell run --resume {session}"
        ) from None
    await send_follow_up(client, session, Message(feedback.prompt))
    await client.call(NoteFeedbackSent(session, feedback.comments))
    return feedback
