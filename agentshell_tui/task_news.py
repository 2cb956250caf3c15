"""Which changes of a host's tasks are worth telling the user about."""

from collections.abc import Iterator
from typing import NamedTuple

from agentshell_core.model.tasks import TaskSummary
from agentshell_core.model.text import one_line

from .render import task_words


class News(NamedTuple):
    task: TaskSummary
    text: str


class TaskNews:
    def __init__(self) -> None:
        self._seen: dict[tuple[str | None, str], TaskSummary] = {}

    def among(self, host: str | None, changed: list[TaskSummary]) -> Iterator[News]:
        """A task that has begun to wait, or has ended. One that is seen for the first time can only be waiting."""
        for task in changed:
            earlier, self._seen[host, task.id] = self._seen.get((host, task.id)), task
            title = f"“{one_line(task.title, 40)}”"
            if _requests(task) - (_requests(earlier) if earlier else set()):
                yield News(task, f"{title} needs you")
            elif earlier and earlier.is_at_work and not task.is_at_work:
                yield News(task, f"{title}: {task_words.state(task)[0]}")


def _requests(task: TaskSummary) -> set[tuple[str, str]]:
    return {(session.id, session.asked.id) for session in task.sessions if session.asked}
