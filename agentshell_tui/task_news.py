"""Which changes of a host's tasks are worth telling the user about."""

from typing import NamedTuple

from agentshell_core.model.tasks import TaskSummary
from agentshell_core.model.text import one_line

from .render import task_words


class Announcement(NamedTuple):
    """A sentence for the user about one task."""

    task: TaskSummary
    text: str


class TaskNews:
    """Remembers how each task last looked, to tell what has changed."""

    def __init__(self) -> None:
        self._last_seen: dict[tuple[str | None, str], TaskSummary] = {}

    def among(self, host: str | None, changed: list[TaskSummary]) -> list[Announcement]:
        """Announce each task that has a new request or has ended. One seen for the first time cannot have ended."""
        announcements = []
        for task in changed:
            earlier = self._last_seen.get((host, task.id))
            self._last_seen[host, task.id] = task
            title = f"“{one_line(task.title, 40)}”"
            if _requests(task) - _requests(earlier):
                announcements.append(Announcement(task, f"{title} needs you"))
            elif earlier and earlier.is_at_work and not task.is_at_work:
                state, _ = task_words.state(task)
                announcements.append(Announcement(task, f"{title}: {state}"))
            elif earlier and task.pull_request and _has_new_feedback(earlier, task):
                announcements.append(Announcement(task, f"{title}: pull request {task.pull_request.headline}"))
        return announcements

    def with_pull_request(self, host: str | None, removed: list[str]) -> list[TaskSummary]:
        """Return those of the tasks which have left the list that had a pull request. A merge may be the reason."""
        last_seen = [self._last_seen.get((host, task_id)) for task_id in removed]
        return [task for task in last_seen if task and task.pull_request]


def _has_new_feedback(earlier: TaskSummary, task: TaskSummary) -> bool:
    had_feedback = earlier.pull_request is not None and earlier.pull_request.has_feedback
    return task.pull_request is not None and task.pull_request.has_feedback and not had_feedback


def _requests(task: TaskSummary | None) -> set[tuple[str, str]]:
    """Return the session's id and the request's id of each request that waits."""
    if task is None:
        return set()
    return {(session.id, session.asked.id) for session in task.sessions if session.asked}
