"""A turn's progress on stderr, and its verdict as an exit code."""

from agentshell_core.model import figures
from agentshell_core.model.events import Asked, Event, Finished, Notice, Tool
from agentshell_core.model.result import Result
from agentshell_core.model.text import one_line

from . import output

_MARKS = {"completed": "✓", "failed": "✗", "denied": "⊘"}


class Progress:
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._reported: set[str] = set()

    def note(self, text: str) -> None:
        output.note(self._prefix + text)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Tool) and event.status != "running" and event.id not in self._reported:
            self._reported.add(event.id)
            why = f" (refused by {event.rule})" if event.rule else ""
            self.note(f"{_MARKS[event.status]} {event.kind}: {one_line(event.title)}{why}")
        elif isinstance(event, Asked):
            self.note(f"warning: nobody is here to answer the agent's {event.kind}: {one_line(event.title)}")
        elif isinstance(event, Notice):
            self.note(f"{'note' if event.level == 'info' else 'warning'}: {event.text}")
        elif isinstance(event, Finished):
            self._finished(event.result)

    def _finished(self, result: Result) -> None:
        for row in result.enforcement:
            if row.level != "enforced":
                self.note(f"warning: {row.rule} is {row.level}: {row.reason}")
        for line in result.unread_lines:
            self.note(f"could not read: {line}")
        if result.workspace.worktree:
            self.note(f"worktree: {result.workspace.worktree}")
        if result.duration is not None:
            spent = f"{figures.tokens(result.input_tokens)} in, {figures.tokens(result.output_tokens)} out"
            facts = [result.status, figures.seconds(result.duration), spent, figures.dollars(result.cost)]
            self.note(" · ".join([*facts, result.model_observed or figures.UNKNOWN, f"session {result.id}"]))


def conclude(result: Result, data: object) -> int:
    if result.status == "succeeded":
        return output.succeed(data)
    return output.fail(result.reason or result.status, data, 2 if result.status == "unparsed" else 1)
